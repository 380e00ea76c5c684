"""The one Ray Tune run of a launch. The schedule decides; Tune places and reuses the workers."""

import os
import time
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial

from hpcgnn.data.cache import DataCache
from hpcgnn.store.failures import Failure
from hpcgnn.store.layout import Store
from hpcgnn.sweep.schedule import Job, Schedule

_SECONDS_BETWEEN_REPORTS = 1.0

# The store is the only state, so Tune's own logs and snapshots would be wasted work.
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


def drive(schedule: Schedule, store: Store, data: DataCache) -> None:
    os.environ.update(_TUNE_ENVIRONMENT)
    gpus = min(schedule.machine.gpus, 1)
    jobs: dict[str, Job] = {}

    def resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
        cpus = config["order"].spec.settings.threads
        return tune.PlacementGroupFactory([{"CPU": cpus, "GPU": gpus}])

    tune.Tuner(
        tune.with_resources(_trial, resources),
        param_space={"store": store, "data": data},
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(schedule, jobs),
            num_samples=-1,
            max_concurrent_trials=schedule.machine.slots,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            storage_path=str(Path.cwd() / "tune"),
            callbacks=[_Reporter(schedule, jobs, store)],
            verbose=0,
        ),
    ).fit()


def _trial(config: dict[str, Any]) -> dict[str, Any]:
    from hpcgnn.execute import execute  # only workers need torch

    last_report = time.monotonic()

    def on_epoch(epoch: int) -> None:
        nonlocal last_report
        if time.monotonic() - last_report >= _SECONDS_BETWEEN_REPORTS:
            tune.report({"epoch": epoch})
            last_report = time.monotonic()

    return {"outcome": [execute(config["order"], config["store"], config["data"], on_epoch)]}


class _Unsaved:
    """Tune pickles its searcher and callbacks to restore them, which hpcgnn never does."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Searcher(_Unsaved, tune.search.Searcher):
    def __init__(self, schedule: Schedule, jobs: dict[str, Job]) -> None:
        super().__init__(metric="epoch", mode="max")
        self._schedule, self._jobs = schedule, jobs

    def suggest(self, trial_id: str) -> Any:
        job = self._schedule.take()
        if job is None:
            return self.FINISHED if self._schedule.is_over else None
        self._jobs[trial_id] = job
        return {"order": job.order}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Reporter` hears of this too, and with the error's cause."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Reporter(_Unsaved, tune.Callback):
    def __init__(self, schedule: Schedule, jobs: dict[str, Job], store: Store) -> None:
        self._schedule, self._jobs, self._store = schedule, jobs, store

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any
    ) -> None:
        if "epoch" in result:
            self._schedule.advance(self._jobs[trial.trial_id], result["epoch"])

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._schedule.end(self._jobs.pop(trial.trial_id), *trial.last_result["outcome"])

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        job, error = self._jobs.pop(trial.trial_id), trial.get_error()
        cause = f"the process died, perhaps for lack of memory ({type(error).__name__})"
        self._schedule.end(job, Failure.record(self._store, job.order, "lost", cause, str(error)))
