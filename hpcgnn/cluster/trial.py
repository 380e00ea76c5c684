"""What a Ray worker runs for each of Tune's trials, and what it asks Ray for."""

from dataclasses import replace
from typing import Any

from ray import tune

from hpcgnn.cluster.distributed import execute_distributed
from hpcgnn.cluster.nodes import on_machine
from hpcgnn.cluster.worker import execute_in_worker


def trial_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """One group for all workers, which Ray grants whole or not at all, so none can deadlock."""
    resources = config["resources"]
    bundles = [
        {"CPU": resources.threads, "GPU": resources.gpus} | on_machine(machine.address)
        for machine in config["placement"]
    ]
    return tune.PlacementGroupFactory(bundles if resources.workers == 1 else [{}, *bundles])


def run_trial(config: dict[str, Any]) -> dict[str, Any]:
    request, env, resources = config["request"], config["env"], config["resources"]
    if resources.workers > 1:
        return {"outcome": [execute_distributed(request, env, config["placement"], _report)]}
    env = replace(env, device="cuda:0" if resources.gpus else "cpu")
    return {"outcome": [execute_in_worker(request, env, _report)]}


def _report(epoch: int) -> None:
    tune.report({"epoch": epoch})
