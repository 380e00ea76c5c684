"""A trial with several workers: one Ray actor on each bundle of the trial's placement group.

The trial's own process holds no core. It partitions the graph if nobody has yet, and then watches,
so that it can end all workers when one fails.
"""

import os
import shutil
import socket
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import psutil
import ray
from ray.experimental import internal_kv
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.signals import SECONDS_BETWEEN_REPORTS
from hpcgnn.cluster.worker import execute_in_worker
from hpcgnn.environment import seconds_to_start
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.store.run_environment import Rendezvous, RunEnvironment

_SECONDS_FOR_LAST_WORDS = 1.0


class _Worker:
    def gpu(self) -> str:
        """The one that Ray gave it, as CUDA_VISIBLE_DEVICES names it."""
        return ",".join(map(str, ray.get_gpu_ids()))

    def run(
        self,
        request: RunRequest,
        env: RunEnvironment,
        address: str,
        gpus: list[str],
        fast_path: bool,
    ) -> Outcome:
        # NCCL takes the fast paths between the GPUs of a node only if each worker sees them all.
        for name in {"CUDA_VISIBLE_DEVICES", *({"HIP_VISIBLE_DEVICES"} & os.environ.keys())}:
            os.environ[name] = ",".join(gpus)
        for interface, bindings in psutil.net_if_addrs().items():
            if any(b.family == socket.AF_INET and b.address == address for b in bindings):
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")

        def publish(epoch: int) -> None:
            internal_kv._internal_kv_put(_epoch_key(env), str(epoch))

        return execute_in_worker(request, env, fast_path, publish)


def execute_distributed(
    request: RunRequest,
    env: RunEnvironment,
    placement: list[Machine],
    fast_path: bool,
    report: Callable[[int], None],
) -> Outcome:
    """Raises if a worker is lost, which Tune then reports as it does any lost trial."""
    group, rendezvous = (
        ray.util.get_current_placement_group(),
        env.store.scratch / uuid.uuid4().hex,
    )
    try:
        owners = env.data.owners(request.spec.dataset, len(placement))
    except HpcgnnError as error:
        return Failure.record(env.store, request, "error", str(error))
    env = replace(env, rendezvous=Rendezvous(0, rendezvous))
    workers: list[Any] = [
        ray.remote(_Worker)
        .options(
            num_cpus=request.spec.settings.threads,
            num_gpus=min(machine.gpus, 1),
            scheduling_strategy=PlacementGroupSchedulingStrategy(group, rank),  # type: ignore[arg-type]
        )
        .remote()
        for rank, machine in enumerate(placement)
    ]
    try:
        gpus = ray.get([worker.gpu.remote() for worker in workers], timeout=seconds_to_start())
        answers = []
        for rank, (worker, machine) in enumerate(zip(workers, placement, strict=True)):
            local = [
                gpu for gpu, other in zip(gpus, placement, strict=True) if gpu and other == machine
            ]
            device = f"cuda:{local.index(gpus[rank])}" if local else "cpu"
            own = replace(env, device=device, rendezvous=Rendezvous(rank, rendezvous, owners))
            answers.append(worker.run.remote(request, own, machine.address, local, fast_path))
        return _outcome(answers, lambda: report(_published_epoch(env)))
    finally:
        for worker in workers:
            ray.kill(worker)
        internal_kv._internal_kv_del(_epoch_key(env))
        shutil.rmtree(rendezvous, ignore_errors=True)


def _outcome(answers: list[Any], on_wait: Callable[[], None]) -> Outcome:
    pending = answers
    while pending:
        ready, pending = ray.wait(pending, timeout=SECONDS_BETWEEN_REPORTS)
        if not ready:
            on_wait()
        elif _has_failed(ready[0]):
            # A worker's own failure says more than the broken connections of the others.
            ended, _ = ray.wait(answers, num_returns=len(answers), timeout=_SECONDS_FOR_LAST_WORDS)
            causes = (answer for answer in map(_answer, ended) if isinstance(answer, Failure))
            return next(causes, None) or ray.get(ready[0])
    return ray.get(answers[0])


def _has_failed(reference: Any) -> bool:
    return isinstance(_answer(reference), Failure | None)


def _answer(reference: Any) -> Outcome | None:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError:
        return None


def _published_epoch(env: RunEnvironment) -> int:
    return int(internal_kv._internal_kv_get(_epoch_key(env)) or 0)


def _epoch_key(env: RunEnvironment) -> str:
    assert env.rendezvous
    return f"hpcgnn/epoch/{env.rendezvous.path.name}"
