"""What a run needs of a cluster, and the machines on which its workers can be placed."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

from hpcgnn.cluster.machine import RUNS_A_GPU, Machine
from hpcgnn.environment import always_in_blocks, may_share_gpus
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.cost import Cost, estimate, graph_bytes, most_fits
from hpcgnn.plan.spec import RunSpec
from hpcgnn.words import counted

_WORKER_BYTES = 600 << 20
_RAY_BYTES = 1 << 30
_CUDA_BYTES = 1 << 30
"""A process's context and workspaces on its GPU."""
_SMALL_EPOCH = 1e11
"""Multiply-adds that take a data-centre GPU about as long as launching an epoch's kernels does."""
_LARGEST_OVERESTIMATE = 3
_ALWAYS_TRIED_BYTES = 2 << 30


class Resources(NamedTuple):
    """The threads, GPUs and memory are for each worker."""

    workers: int
    threads: int
    gpus: float
    memory: int
    """Of the machine, not of the GPU."""
    is_exclusive: bool
    in_blocks: bool = False
    """Whether it recomputes its activations, since they would not fit."""

    def __str__(self) -> str:
        cores, how = counted(self.threads, "core"), ", in blocks" if self.in_blocks else ""
        if self.gpus:
            return counted(self.workers, "GPU") + how if self.gpus == 1 else f"1/{RUNS_A_GPU} GPU"
        return (cores if self.workers == 1 else f"{self.workers} × {cores}") + how


Loads = Mapping[Machine, Sequence[Resources]]
"""The resources of each worker on each machine."""


class Placer:
    def __init__(
        self,
        machines: list[Machine],
        runs: Sequence[RunSpec],
        at_once: int,
        typical_trials: Sequence[RunSpec] = (),
    ) -> None:
        """Refuses runs that these machines could never hold. A search may find smaller models.

        `at_once` counts the workers of all that was asked for, not of what is left, so that a
        resumed launch gets the same threads.
        """
        self._machines, self._at_once = machines, at_once
        self._gpus = sum(machine.gpus for machine in machines)
        self._gpu_bytes = min(machine.gpu_memory for machine in machines)
        self._may_share = may_share_gpus() and not any(m.has_exclusive_gpus for m in machines)
        everything = [*runs, *typical_trials]
        self._all_use_gpus = all(run.record.uses_gpu for run in everything)
        # A worker keeps every graph that it has met.
        graphs = {run.dataset for run in everything}
        self._worker_bytes = _WORKER_BYTES + sum(graph_bytes(graph.size) for graph in graphs)
        self._known: dict[tuple[Hashable, ...], Resources] = {}
        for run in {_kind(run): run for run in everything}.values():
            self._check_processors(run)
        for run in {_kind(run): run for run in runs}.values():
            self._check_memory(run)

    def resources(self, run: RunSpec, *, is_last_try: bool = False) -> Resources:
        """Workers are most often lost for lack of memory, so a last try shares nothing."""
        key = (*_kind(run), is_last_try)
        if key not in self._known:
            self._known[key] = self._resources(run, is_last_try)
        return self._known[key]

    def training_bytes(self, run: RunSpec) -> int:
        """The estimate for each worker, as the run is placed."""
        resources = self.resources(run)
        return estimate(run).memory_of_each(resources.workers, in_blocks=resources.in_blocks)

    def shortage(self, run: RunSpec) -> str | None:
        """Why the run is not worth trying, if by its estimate it is both large and too large."""
        resources = self.resources(run)
        needed = max(resources.memory, self.training_bytes(run))
        if needed < _ALWAYS_TRIED_BYTES or self._holds(resources, estimate(run)):
            return None
        return f"It would need about {needed / 1e9:,.0f} GB on each worker"

    def has_free_slot(self, machine: Machine, load: Sequence[Resources]) -> bool:
        """Whether the least of runs would fit."""
        gpus = 1 / RUNS_A_GPU if machine.gpus and self._all_use_gpus else 0
        return _room(Resources(1, 1, gpus, 0, False), machine, load) > 0

    def _check_processors(self, run: RunSpec) -> None:
        resources = self.resources(run)
        cores = max(machine.cpus for machine in self._machines)
        if resources.threads > cores:
            raise HpcgnnError(
                f"threads={resources.threads}, but only {cores} cores can be used on a machine."
            )
        if not self._has_room(resources):
            total = sum(machine.cpus for machine in self._machines)
            has = f"{self._gpus} GPUs and {total} cores" if self._gpus else f"{total} cores"
            needs = "GPU and cores" if self._gpus else "cores"
            raise HpcgnnError(
                f"workers={resources.workers} with threads={resources.threads} cannot be placed on "
                f"{has}. Each worker needs its own {needs}."
            )

    def _check_memory(self, run: RunSpec) -> None:
        resources = self.resources(run)
        needed = estimate(run).least_of_each(resources.workers)
        if resources.gpus and 0 < self._gpu_bytes < needed / _LARGEST_OVERESTIMATE:
            raise HpcgnnError(
                f"{run} needs about {needed / 1e9:,.0f} GB on each of {resources.workers} GPUs, "
                f"which have {self._gpu_bytes / 1e9:.0f} GB. "
                "Ask for more GPUs or a narrower model."
            )

    def _resources(self, run: RunSpec, is_last_try: bool) -> Resources:
        cost, asked = estimate(run), run.settings
        workers = self._workers(run, cost)
        is_small = (
            workers == 1
            and _CUDA_BYTES + cost.memory <= self._gpu_bytes / RUNS_A_GPU
            and cost.work <= _SMALL_EPOCH * asked.epochs * most_fits(asked)
        )
        shares_gpu = self._may_share and is_small and self._at_once > self._gpus and not is_last_try
        share = 1 / RUNS_A_GPU if shares_gpu else 1
        gpus = share if self._gpus and run.record.uses_gpu else 0
        at_once = ceil(max(self._at_once, workers) / len(self._machines))
        resources = Resources(
            workers=workers,
            threads=asked.threads or min(m.threads_for(at_once) for m in self._machines),
            gpus=gpus,
            memory=self._host_bytes(cost, workers, bool(gpus), in_blocks=False),
            is_exclusive=is_last_try,
        )
        saves_memory = cost.least_of_each(workers) < cost.memory_of_each(workers)
        if saves_memory and (is_last_try or always_in_blocks() or not self._holds(resources, cost)):
            memory = self._host_bytes(cost, workers, bool(gpus), in_blocks=True)
            resources = resources._replace(memory=memory, in_blocks=True)
        while not asked.threads and resources.threads > 1 and not self._has_room(resources):
            resources = resources._replace(threads=resources.threads - 1)
        return resources

    def _host_bytes(self, cost: Cost, workers: int, is_on_gpu: bool, *, in_blocks: bool) -> int:
        """A run prepares its input, trains, and then scores, while it still holds its input."""
        inputs = cost.input_memory // workers
        training = 0 if is_on_gpu else cost.memory_of_each(workers, in_blocks=in_blocks)
        return self._worker_bytes + max(training, inputs + cost.result_memory)

    def _holds(self, resources: Resources, cost: Cost) -> bool:
        """Whether the estimates fit the memory of the GPUs, or else of the machines."""
        on_device = cost.memory_of_each(resources.workers, in_blocks=resources.in_blocks)
        if resources.gpus and 0 < self._gpu_bytes < _CUDA_BYTES + on_device:
            return False
        rooms = (_room(resources._replace(threads=1), m, ()) for m in self._machines)
        return sum(rooms) >= resources.workers

    def _workers(self, run: RunSpec, cost: Cost) -> int:
        """Those asked for, or the fewest GPUs that hold the run, if need be in blocks."""
        workers = run.settings.workers
        gpus = sum(min(m.gpus, m.cpus // (run.settings.threads or 1)) for m in self._machines)
        most = min(gpus, run.most_workers)
        while workers < most and 0 < self._gpu_bytes < _CUDA_BYTES + cost.least_of_each(workers):
            workers += 1
        return workers

    def _has_room(self, resources: Resources) -> bool:
        return bool(find_placement(resources, dict.fromkeys(self._machines, ())))


def find_placement(resources: Resources, loads: Loads) -> list[Machine]:
    """A machine for each worker, or none: the emptiest that holds all, or else as few as can."""
    if sum(_room(resources, machine, ()) for machine in loads) < resources.workers:
        # The estimate could be too high, so the run may try the largest machines on its own.
        resources = resources._replace(memory=0, is_exclusive=True)
        able = [machine for machine in loads if _room(resources, machine, ())]
        largest = max((machine.memory for machine in able), default=0)
        least = 0.9 * largest if resources.workers == 1 else 0
        loads = {machine: loads[machine] for machine in able if machine.memory >= least}
    rooms = Counter({machine: _room(resources, machine, load) for machine, load in loads.items()})
    if holding_all := [machine for machine in rooms if rooms[machine] >= resources.workers]:
        return [min(holding_all, key=lambda machine: len(loads[machine]))] * resources.workers
    placement = [machine for machine, room in rooms.most_common() for _ in range(room)]
    return placement[: resources.workers] if len(placement) >= resources.workers else []


def _kind(run: RunSpec) -> tuple[Hashable, ...]:
    """All but the seed."""
    return run.dataset, run.model, run.settings


def _room(resources: Resources, machine: Machine, load: Sequence[Resources]) -> int:
    """How many workers with these resources the machine can add."""
    if load and any(other.is_exclusive for other in (resources, *load)):
        return 0
    free_and_needed = (
        (machine.cpus - sum(other.threads for other in load), resources.threads),
        (machine.gpus - sum(other.gpus for other in load), resources.gpus),
        (machine.memory - _RAY_BYTES - sum(other.memory for other in load), resources.memory),
    )
    return max(0, min(int(free // needed) for free, needed in free_and_needed if needed))
