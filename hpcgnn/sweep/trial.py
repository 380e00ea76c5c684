"""What a Ray worker runs for each of Tune's trials."""

import time
from dataclasses import replace
from typing import Any

import ray
from ray import tune
from ray.experimental import internal_kv

_SECONDS_BETWEEN_REPORTS = 1.0


def run_trial(config: dict[str, Any]) -> dict[str, Any]:
    from hpcgnn.execute import execute  # only workers need torch

    last_report = time.monotonic()

    def on_epoch(epoch: int) -> bool:
        nonlocal last_report
        if time.monotonic() - last_report < _SECONDS_BETWEEN_REPORTS:
            return False
        tune.report({"epoch": epoch})
        last_report = time.monotonic()
        return internal_kv._internal_kv_exists(_stop_key())

    place = replace(config["place"], has_gpu=config["machine"].gpus > 0)
    return {"outcome": [execute(config["order"], place, on_epoch)]}


def ask_trials_to_stop() -> None:
    """Tune's own stop gives a trial no time to save, and a file could lag on a network disk."""
    internal_kv._internal_kv_put(_stop_key(), b"")


def _stop_key() -> str:
    return f"hpcgnn/stop/{ray.get_runtime_context().get_job_id()}"
