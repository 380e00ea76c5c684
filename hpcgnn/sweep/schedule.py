"""Which run goes next, and where: long ones first, and no more at once than a machine holds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import TYPE_CHECKING, TypeVar

from hpcgnn.cluster.machine import Machine
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.sweep.events import Ended, Notice, OnEvent, Progress, Running
from hpcgnn.train.cost import Cost, estimate, graph_bytes
from hpcgnn.train.order import Order, Suspended

if TYPE_CHECKING:
    from hpcgnn.sweep.study import Study

ATTEMPTS = 3

_WORKER_BYTES = 600 << 20
_RAY_BYTES = 1 << 30

Answer = TypeVar("Answer")


@dataclass(eq=False)
class Job:
    order: Order
    cost: Cost
    threads: int
    study: "Study | None" = None
    attempt: int = 1
    epoch: int = 0
    machine: Machine | None = None


class Schedule:
    """The grid's own runs go before the studies' trials, which may then find them in the store."""

    def __init__(
        self,
        orders: list[Order],
        studies: list["Study"],
        *,
        machines: list[Machine],
        at_once: int,
        on_event: OnEvent,
    ) -> None:
        """`at_once` counts all that was asked for, not what is left: a resume rounds the same."""
        self.machines = machines
        self.is_stopping = False
        self._on_event = on_event
        self._threads = min(m.threads_for(ceil(at_once / len(machines))) for m in machines)
        runs = [*(order.spec for order in orders), *(study.spec.typical_run for study in studies)]
        cpus = max(machine.cpus for machine in machines)
        if (threads := max((run.settings.threads or 1 for run in runs), default=1)) > cpus:
            raise HpcgnnError(f"threads={threads}, but only {cpus} cores can be used on a machine.")
        self._waiting = sorted(map(self._job, orders), key=lambda job: -job.cost.work)
        self._running: list[Job] = []
        # A study's trials are not known yet, so each counts as a typical one.
        typical = {study: estimate(study.spec.typical_run).work for study in studies}
        self._studies = dict(sorted(typical.items(), key=lambda item: -item[1]))
        self._runs_left, self._work_left = len(orders), sum(j.cost.work for j in self._waiting)
        self._total, self._total_work = self._left()
        # A worker keeps every graph that it has met.
        graphs = {run.dataset for run in runs}
        self._worker_bytes = _WORKER_BYTES + sum(graph_bytes(graph.size) for graph in graphs)

    @property
    def is_over(self) -> bool:
        has_work = self._waiting or not all(study.is_over for study in self._studies)
        return not self._running and (self.is_stopping or not has_work)

    @property
    def is_stranded(self) -> bool:
        """Whether the machines that could do the work have all been lost."""
        cpus = max((machine.cpus for machine in self.machines), default=0)
        return not self._running and cpus < min((job.threads for job in self._waiting), default=1)

    def take(self) -> Job | None:
        """The longest waiting run that fits, on the emptiest machine where it does."""
        loads: dict[Machine, list[Job]] = {machine: [] for machine in self.machines}
        for running in self._running:
            if running.machine in loads:
                loads[running.machine].append(running)
        free = sorted((m for m in loads if len(loads[m]) < m.slots), key=lambda m: len(loads[m]))
        if self.is_stopping or not free:
            return None

        def place(jobs: Iterable[Job]) -> Job | None:
            for job in jobs:
                job.machine = next((m for m in free if self._fit([*loads[m], job], m)), None)
                if job.machine:
                    return job
            return None

        job = place(self._waiting) or place(self._from_a_study())
        if job is not None:
            self._waiting.remove(job)
            self._running.append(job)
            self._report()
        return job

    def advance(self, job: Job, epoch: int) -> None:
        job.epoch = epoch
        self._report()

    def put_back(self, job: Job, attempt: int) -> None:
        self._running.remove(job)
        self._waiting.insert(0, replace(job, attempt=attempt, epoch=0))

    def end(self, job: Job, outcome: Outcome) -> None:
        kind = outcome.kind if isinstance(outcome, Failure) else None
        if kind in ("lost", "memory") and job.attempt < ATTEMPTS:
            self.put_back(job, ATTEMPTS if kind == "memory" else job.attempt + 1)
        elif isinstance(outcome, Suspended):
            self.put_back(job, job.attempt)
        elif study := job.study:
            self._running.remove(job)
            self._guarded(study, lambda: study.tell(job.order, outcome))
        else:
            self._running.remove(job)
            self._runs_left -= 1
            self._work_left -= job.cost.work
        self._report()
        self._on_event(Ended(str(job.order), outcome))

    def _job(self, order: Order, study: "Study | None" = None) -> Job:
        threads = order.spec.settings.threads or self._threads
        spec = replace(order.spec, settings=replace(order.spec.settings, threads=threads))
        return Job(replace(order, spec=spec), estimate(spec), threads, study)

    def _from_a_study(self) -> list[Job]:
        """One new trial, unless an earlier one still waits for room."""
        busy = {job.order.spec.run_id for job in (*self._waiting, *self._running)}
        for study in () if any(job.study for job in self._waiting) else self._studies:
            if order := self._guarded(study, partial(study.ask, busy)):
                self._waiting.append(self._job(order, study))
                return self._waiting[-1:]
        return []

    def _guarded(self, study: "Study", step: Callable[[], Answer]) -> Answer | None:
        """A study that cannot go on, as on a full disk, costs no other work."""
        try:
            return step()
        except (HpcgnnError, OSError) as error:
            study.close()
            self._on_event(Notice(f"The study {study.spec} halted. {error}"))
            return None

    def _fit(self, jobs: list[Job], machine: Machine) -> bool:
        """A run may always try the largest machine on its own: its estimate could be too high."""
        memory = _RAY_BYTES + sum(self._worker_bytes + job.cost.memory for job in jobs)
        roomy = [machine, *(other for other in self.machines if other.cpus >= jobs[-1].threads)]
        is_largest = machine.memory >= 0.9 * max(other.memory for other in roomy)
        return (
            sum(job.threads for job in jobs) <= machine.cpus
            and (memory <= machine.memory or (len(jobs) == 1 and is_largest))
            # Workers are most often lost to the out-of-memory killer, so a last try is alone.
            and (len(jobs) == 1 or all(job.attempt < ATTEMPTS for job in jobs))
        )

    def _left(self) -> tuple[int, float]:
        runs, work = self._runs_left, self._work_left
        for study, typical in self._studies.items():
            runs, work = runs + study.trials_left, work + study.trials_left * typical
        return runs, work

    def _report(self) -> None:
        runs_left, work_left = self._left()
        running = []
        for job in self._running:
            epochs = job.order.spec.settings.epochs
            running.append(Running(str(job.order), job.epoch, epochs))
            work = self._studies[job.study] if job.study else job.cost.work
            work_left -= work * job.epoch / epochs
        fraction = min(1 - work_left / self._total_work, 1) if self._total_work else 0
        self._on_event(Progress(self._total - runs_left, self._total, fraction, running))
