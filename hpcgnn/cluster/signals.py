"""What passes between the driver and a run in progress: its epoch, and the request to stop."""

import time
from collections.abc import Callable

import ray
from ray.experimental import internal_kv

SECONDS_BETWEEN_REPORTS = 1.0


def reporting(report: Callable[[int], None]) -> Callable[[int], bool]:
    """A function for each epoch's end, which now and then reports and says whether to stop."""
    last_report = time.monotonic()

    def on_epoch(epoch: int) -> bool:
        nonlocal last_report
        if time.monotonic() - last_report < SECONDS_BETWEEN_REPORTS:
            return False
        report(epoch)
        last_report = time.monotonic()
        return internal_kv._internal_kv_exists(_stop_key())

    return on_epoch


def ask_trials_to_stop() -> None:
    """Tune's own stop gives a trial no time to save, and a file could lag on a network disk."""
    internal_kv._internal_kv_put(_stop_key(), b"")


def _stop_key() -> str:
    return f"hpcgnn/stop/{ray.get_runtime_context().get_job_id()}"
