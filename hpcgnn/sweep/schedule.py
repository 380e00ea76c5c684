"""Which run goes next: long ones first, and no more at once than the machine holds."""

from dataclasses import dataclass, replace
from typing import Self

from hpcgnn.cluster.machine import Machine
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.failures import Failure
from hpcgnn.sweep.events import Ended, OnEvent, Progress, Running
from hpcgnn.train.cost import Cost, estimate, graph_bytes
from hpcgnn.train.result import Summary
from hpcgnn.train.spec import RunSpec

ATTEMPTS = 3

_WORKER_BYTES = 600 << 20
_RAY_BYTES = 1 << 30
_MOST_USEFUL_THREADS = 16


@dataclass(eq=False)
class Job:
    spec: RunSpec
    cost: Cost
    threads: int
    attempt: int = 1
    epoch: int = 0

    @classmethod
    def of(cls, spec: RunSpec, machine: Machine, runs_asked: int) -> Self:
        """Threads follow from all the runs asked for, not those left: a resume rounds the same."""
        at_once = min(runs_asked, machine.gpus or machine.cpus)
        share = min(max(1, machine.cpus // at_once), _MOST_USEFUL_THREADS)
        threads = spec.settings.threads or share
        if threads > machine.cpus:
            raise HpcgnnError(f"threads={threads}, but only {machine.cpus} cores can be used here.")
        placed = replace(spec, settings=replace(spec.settings, threads=threads))
        return cls(placed, estimate(spec), threads)


class Schedule:
    def __init__(self, jobs: list[Job], machine: Machine, on_event: OnEvent) -> None:
        self.machine = machine
        self._on_event = on_event
        self._waiting = sorted(jobs, key=lambda job: job.cost.work, reverse=True)
        self._running: list[Job] = []
        self._total, self._total_work = len(jobs), sum(job.cost.work for job in jobs)
        self._ended, self._ended_work = 0, 0.0
        # A worker keeps every graph that it has met.
        graphs = {job.spec.dataset for job in jobs}
        self._worker_bytes = _WORKER_BYTES + sum(graph_bytes(graph.size) for graph in graphs)

    @property
    def is_over(self) -> bool:
        return not self._waiting and not self._running

    def take(self) -> Job | None:
        """The longest waiting run that fits beside the running ones."""
        if len(self._running) == (self.machine.gpus or self.machine.cpus):
            return None
        job = next((job for job in self._waiting if self._fit([*self._running, job])), None)
        if job is not None:
            self._waiting.remove(job)
            self._running.append(job)
            self._report()
        return job

    def advance(self, job: Job, epoch: int) -> None:
        job.epoch = epoch
        self._report()

    def end(self, job: Job, outcome: Summary | Failure) -> None:
        self._running.remove(job)
        if isinstance(outcome, Failure) and outcome.kind == "lost" and job.attempt < ATTEMPTS:
            self._waiting.insert(0, replace(job, attempt=job.attempt + 1, epoch=0))
        else:
            self._ended += 1
            self._ended_work += job.cost.work
        self._report()
        self._on_event(Ended(str(job.spec), outcome))

    def _fit(self, jobs: list[Job]) -> bool:
        """A run on its own always may try, since its estimate could be too high."""
        memory = _RAY_BYTES + sum(self._worker_bytes + job.cost.memory for job in jobs)
        return len(jobs) == 1 or (
            sum(job.threads for job in jobs) <= self.machine.cpus
            and memory <= self.machine.memory
            # A worker is most often lost to the out-of-memory killer: the last try is alone.
            and all(job.attempt < ATTEMPTS for job in jobs)
        )

    def _report(self) -> None:
        running = [Running(str(j.spec), j.epoch, j.spec.settings.epochs) for j in self._running]
        begun = sum(j.cost.work * j.epoch / j.spec.settings.epochs for j in self._running)
        fraction = (self._ended_work + begun) / self._total_work
        self._on_event(Progress(self._ended, self._total, fraction, running))
