"""The chosen runs' fitted models: those that the store kept, and the others trained again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hpcgnn.cluster.events import Ended, Event, OnEvent
from hpcgnn.cluster.executor import Executor
from hpcgnn.cluster.machine import Machine
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.spec import RunSpec
from hpcgnn.predict.choice import FinishedRun
from hpcgnn.store.failures import Failure
from hpcgnn.store.models import StoredModel
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.task.task import Rerun, stops_at_best_epoch
from hpcgnn.train.result import Artifact


@dataclass(frozen=True)
class ModelSource:
    env: RunEnvironment
    on_event: OnEvent

    def obtain(
        self, runs: Sequence[FinishedRun], labels: Rerun, *, with_weights: bool = False
    ) -> list[StoredModel]:
        """Each run's model on these labels. What has to be trained is kept for the next time."""
        store = self.env.store
        kinds: list[Artifact] = ["probabilities", "model"] if with_weights else ["probabilities"]

        def model_of(finished: FinishedRun) -> StoredModel:
            own = StoredModel(store, finished.run)
            is_kept = labels == "split" and own.has(*kinds)
            return own if is_kept else StoredModel(store, _rerun(finished, labels))

        models = [model_of(finished) for finished in runs]
        lacking = [model for model in models if not model.has(*kinds)]
        store.set_damaged_aside()
        # A fold's model serves once, for its probabilities.
        keep = frozenset[Artifact](kinds if isinstance(labels, int) else ["probabilities", "model"])
        failures = self._train([model.run for model in lacking], keep) if lacking else {}
        for model in lacking:
            if not model.has(*kinds):
                cause = failures.get(model.run.run_id, f"{model.run} was not trained to its end")
                raise HpcgnnError(f"{cause}.")
        return models

    def _train(self, runs: list[RunSpec], keep: frozenset[Artifact]) -> dict[str, Failure]:
        failures, machine = {}, Machine.detect()

        def listen(event: Event) -> None:
            if isinstance(event, Ended) and isinstance(event.outcome, Failure):
                failures[event.outcome.run_id] = event.outcome
            self.on_event(event)

        requests = [RunRequest(_within(run, machine.cpus), keep) for run in runs]
        executor = Executor(requests=requests, studies=[], at_once=1, env=self.env)
        executor.run_locally(machine, listen)
        return failures


def _within(run: RunSpec, cores: int) -> RunSpec:
    threads = run.settings.threads and min(run.settings.threads, cores)
    return replace(run, settings=replace(run.settings, threads=threads))


def _rerun(finished: FinishedRun, labels: Rerun) -> RunSpec:
    run = finished.run
    # On the same labels, the same number of threads gives the very model that was scored.
    settings = replace(run.settings, threads=run.settings.threads if labels == "split" else None)
    if stops_at_best_epoch(settings, labels):
        settings = replace(settings, epochs=finished.best_epoch, patience=None)
    return replace(run, settings=settings, rerun=labels)
