"""What a Ray worker runs for each of Tune's trials, and what it asks Ray for."""

from dataclasses import replace
from typing import Any

from ray import tune

from hpcgnn.cluster.distributed import execute_together
from hpcgnn.cluster.nodes import on_machine
from hpcgnn.cluster.worker import execute_here


def trial_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """One group for all workers, which Ray grants whole or not at all, so none can deadlock."""
    demand = config["demand"]
    bundles = [
        {"CPU": demand.threads, "GPU": demand.gpus} | on_machine(machine.address)
        for machine in config["seats"]
    ]
    return tune.PlacementGroupFactory(bundles if demand.workers == 1 else [{}, *bundles])


def run_trial(config: dict[str, Any]) -> dict[str, Any]:
    order, place, demand = config["order"], config["place"], config["demand"]
    if demand.workers > 1:
        return {"outcome": [execute_together(order, place, config["seats"], _report)]}
    place = replace(place, device="cuda:0" if demand.gpus else "cpu")
    return {"outcome": [execute_here(order, place, _report)]}


def _report(epoch: int) -> None:
    tune.report({"epoch": epoch})
