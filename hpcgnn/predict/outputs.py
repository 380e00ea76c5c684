"""What the chosen models say of every node: from the store, or by training them again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpcgnn.cluster.events import Ended, Event, OnEvent
from hpcgnn.cluster.executor import Executor
from hpcgnn.cluster.machine import Machine
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import Artifact, RunRequest
from hpcgnn.plan.spec import Rerun, RunSpec
from hpcgnn.predict.choice import Member
from hpcgnn.store.artifacts import artifact_path, read_artifact
from hpcgnn.store.failures import Failure
from hpcgnn.store.run_environment import RunEnvironment

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Outputs:
    env: RunEnvironment
    on_event: OnEvent

    def probabilities(self, members: Sequence[Member], labels: Rerun) -> np.ndarray:
        """[nodes, classes], the members' mean."""
        runs = [self._source(member, labels, "probabilities") for member in members]
        self.secure([RunRequest(run, frozenset(["probabilities"])) for run in runs])
        each = (self.read(run, "probabilities")["probabilities"].astype(float) for run in runs)
        return sum(each, np.zeros(1)) / len(runs)

    def secure(self, requests: Sequence[RunRequest]) -> None:
        """Train those whose artifacts the store lacks."""
        store = self.env.store
        lacking = [
            request
            for request in requests
            if not all(read_artifact(store, request.spec.run_id, kind) for kind in request.keep)
        ]
        store.set_damaged_aside()
        failures = []

        def listen(event: Event) -> None:
            if isinstance(event, Ended) and isinstance(event.outcome, Failure):
                failures.append(event.outcome)
            self.on_event(event)

        if lacking:
            machine = Machine.detect()
            fitted = [_within(request, machine.cpus) for request in lacking]
            Executor(requests=fitted, studies=[], at_once=1, env=self.env).run_locally(
                machine, listen
            )
        for request in lacking:
            if not all(artifact_path(store, request.spec.run_id, k).exists() for k in request.keep):
                causes = (f for f in reversed(failures) if f.run_id == request.spec.run_id)
                raise HpcgnnError(f"{next(causes, f'{request} was not trained to its end')}.")

    def read(self, run: RunSpec, kind: Artifact) -> Arrays:
        if (arrays := read_artifact(self.env.store, run.run_id, kind)) is None:
            raise HpcgnnError(f"The {kind} of {run} were removed meanwhile. Run this again.")
        return arrays

    def _source(self, member: Member, labels: Rerun, kind: Artifact) -> RunSpec:
        has_own = artifact_path(self.env.store, member.run.run_id, kind).exists()
        return member.run if labels == "split" and has_own else rerun(member, labels)


def _within(request: RunRequest, cores: int) -> RunRequest:
    settings = request.spec.settings
    settings = replace(settings, threads=settings.threads and min(settings.threads, cores))
    return replace(request, spec=replace(request.spec, settings=settings))


def rerun(member: Member, labels: Rerun) -> RunSpec:
    """It stops at the epoch that validation chose, so it needs no validation nodes."""
    # On the same labels, the same number of threads gives the very model that was scored.
    threads = member.run.settings.threads if labels == "split" else None
    settings = replace(
        member.run.settings, epochs=member.best_epoch, patience=None, threads=threads
    )
    return replace(member.run, settings=settings, rerun=labels)
