"""What a long launch needs of Tune, and Tune has no options for. All of it is private API."""

import os
import shutil
from functools import cache
from typing import Any

from ray.tune.execution import class_cache
from ray.tune.experiment import Trial
from ray.tune.experiment import trial as tune_trial

_ENDED_TRIALS_KEPT = 50
"""Tune may still hear from the worker of a trial that has just ended."""

# The store is the only state, so Tune's own logs and snapshots would be wasted work.
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


def spare_tune_work() -> None:
    """For the rest of this process, which runs one Tuner and ends."""
    os.environ.update(_TUNE_ENVIRONMENT)
    # With a variable of Tune's own, Ray could not use the workers that it has already started.
    class_cache.DEFAULT_ENV_VARS.clear()
    # Tune would fetch the one function that all trials run from Ray's head, several times a trial.
    for name in ("get_trainable_cls", "validate_trainable"):
        setattr(tune_trial, name, cache(getattr(tune_trial, name)))


def forget_old_trials(controller: Any) -> None:
    """Tune scans all its past trials at each step, and writes them all out at the end."""
    stopped, failed = controller._stopped_trials, controller._failed_trials
    if len(stopped) + len(failed) < 2 * _ENDED_TRIALS_KEPT:
        return
    by_end = sorted(stopped | failed, key=lambda trial: trial.run_metadata.last_result_time)
    old, trials = set(by_end[:-_ENDED_TRIALS_KEPT]), controller.get_trials()
    trials[:] = [trial for trial in trials if trial not in old]
    for kept in (stopped, failed, controller.get_live_trials(), controller._trials_to_cache):
        kept.difference_update(old)
    for trial in old:
        controller._trial_metadata.pop(trial.trial_id, None)
        if trial.local_path:
            shutil.rmtree(trial.local_path, ignore_errors=True)


class IdleWorkers:
    """Tune ends a trial's worker unless another trial already waits for the same resources, or none
    waits at all. But a launch makes the next trial only once the last has ended, and on several
    nodes some trial nearly always waits for another node.
    """

    def __init__(self) -> None:
        self._kept: list[Any] = []

    def keep(self, controller: Any, trial: Trial) -> None:
        """As the trial ends."""
        controller._actor_cache.increase_max(trial.placement_group_factory)
        self._kept.append(trial.placement_group_factory)

    def release(self, controller: Any) -> None:
        """Once the next trials are made. A worker that none takes then frees its resources."""
        while self._kept:
            controller._actor_cache.decrease_max(self._kept.pop())
