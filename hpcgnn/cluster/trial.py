"""What a Ray worker runs for each of Tune's trials, and what it asks Ray for."""

import os
import pickle
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune

from hpcgnn.cluster.distributed import execute_distributed
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.nodes import on_machine
from hpcgnn.cluster.placement import Resources
from hpcgnn.cluster.worker import execute_in_worker
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.store.run_environment import RunEnvironment


@dataclass(frozen=True, kw_only=True)
class TrialConfig:
    request: RunRequest
    env: RunEnvironment
    resources: Resources
    placement: list[Machine]
    fast_path: bool
    gpu_faults: Counter[str] | None
    """If given, the trial reserves all its node's GPUs, and takes the one with the fewest faults.

    That is the only way to avoid a certain GPU, since Ray chooses which one a trial gets.
    """

    def for_tune(self) -> dict[str, Any]:
        """Tune copies and walks a trial's configuration many times, which is quick for bytes."""
        resources, takes_all_gpus = self.resources, self.gpu_faults is not None
        bundles = [
            {"CPU": resources.threads, "GPU": machine.gpus if takes_all_gpus else resources.gpus}
            | on_machine(machine.address)
            for machine in self.placement
        ]
        bundles = bundles if resources.workers == 1 else [{}, *bundles]
        return {"trial": pickle.dumps(self), "bundles": pickle.dumps(bundles)}


@dataclass(frozen=True)
class TrialEnd:
    outcome: Outcome
    faulty_gpu: str | None = None


def trial_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """One group for all workers, which Ray grants whole or not at all, so none can deadlock."""
    return tune.PlacementGroupFactory(pickle.loads(config["bundles"]))


def run_trial(config: dict[str, Any]) -> dict[str, Any]:
    trial: TrialConfig = pickle.loads(config["trial"])
    # Without `done`, Tune would ask the worker once more only to hear that there is nothing else.
    return {"end": _run(trial), "done": True}


def _run(trial: TrialConfig) -> TrialEnd:
    env = replace(trial.env, in_blocks=trial.resources.in_blocks)
    if trial.resources.workers > 1:
        outcome = execute_distributed(trial.request, env, trial.placement, trial.fast_path, _report)
        return TrialEnd(outcome)
    gpus, faults = [str(gpu) for gpu in ray.get_gpu_ids()], trial.gpu_faults or Counter()
    gpu = min(gpus, key=lambda gpu: faults[gpu], default=None)
    env = replace(env, device="cpu" if gpu is None else f"cuda:{gpus.index(gpu)}")
    outcome = execute_in_worker(trial.request, env, trial.fast_path, _report)
    if isinstance(outcome, Failure) and outcome.kind == "lost":
        # Tune would reuse this poisoned process, and an orderly exit could hang in CUDA.
        tune.report({"end": TrialEnd(outcome, gpu)})
        os._exit(1)
    return TrialEnd(outcome)


def _report(epoch: int) -> None:
    tune.report({"epoch": epoch})
