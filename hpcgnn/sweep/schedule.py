"""Which run goes next: long ones first, and no more at once than the machine holds."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hpcgnn.cluster.machine import Machine
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.sweep.events import Ended, OnEvent, Progress, Running
from hpcgnn.train.cost import Cost, estimate, graph_bytes
from hpcgnn.train.order import Order

if TYPE_CHECKING:
    from hpcgnn.sweep.study import Study

ATTEMPTS = 3

_WORKER_BYTES = 600 << 20
_RAY_BYTES = 1 << 30


@dataclass(eq=False)
class Job:
    order: Order
    cost: Cost
    threads: int
    study: "Study | None" = None
    attempt: int = 1
    epoch: int = 0


class Schedule:
    """The grid's own runs go before the studies' trials, which may then find them in the store."""

    def __init__(
        self,
        orders: list[Order],
        studies: list["Study"],
        *,
        machine: Machine,
        threads: int,
        on_event: OnEvent,
    ) -> None:
        self.machine = machine
        self._threads, self._on_event = threads, on_event
        self._waiting = sorted(map(self._job, orders), key=lambda job: -job.cost.work)
        self._running: list[Job] = []
        # A study's trials are not known yet, so each counts as a typical one.
        typical = {study: estimate(study.spec.typical_run).work for study in studies}
        self._studies = dict(sorted(typical.items(), key=lambda item: -item[1]))
        self._runs_left, self._work_left = len(orders), sum(j.cost.work for j in self._waiting)
        self._total, self._total_work = self._left()
        # A worker keeps every graph that it has met.
        graphs = {order.spec.dataset for order in orders} | {s.spec.dataset for s in studies}
        self._worker_bytes = _WORKER_BYTES + sum(graph_bytes(graph.size) for graph in graphs)

    @property
    def is_over(self) -> bool:
        return not (self._waiting or self._running) and all(s.is_over for s in self._studies)

    def take(self) -> Job | None:
        """The longest waiting run that fits beside the running ones."""
        if len(self._running) == self.machine.slots:
            return None
        job = self._first_that_fits()
        if job is None and not any(waiting.study for waiting in self._waiting):
            self._ask_a_study()
            job = self._first_that_fits()
        if job is not None:
            self._waiting.remove(job)
            self._running.append(job)
            self._report()
        return job

    def advance(self, job: Job, epoch: int) -> None:
        job.epoch = epoch
        self._report()

    def end(self, job: Job, outcome: Outcome) -> None:
        self._running.remove(job)
        if isinstance(outcome, Failure) and outcome.kind == "lost" and job.attempt < ATTEMPTS:
            self._waiting.insert(0, replace(job, attempt=job.attempt + 1, epoch=0))
        elif job.study:
            job.study.tell(job.order, outcome)
        else:
            self._runs_left -= 1
            self._work_left -= job.cost.work
        self._report()
        self._on_event(Ended(str(job.order), outcome))

    def _job(self, order: Order, study: "Study | None" = None) -> Job:
        threads = order.spec.settings.threads or self._threads
        spec = replace(order.spec, settings=replace(order.spec.settings, threads=threads))
        return Job(replace(order, spec=spec), estimate(spec), threads, study)

    def _ask_a_study(self) -> None:
        busy = {job.order.spec.run_id for job in (*self._waiting, *self._running)}
        for study in self._studies:
            if order := study.ask(busy):
                self._waiting.append(self._job(order, study))
                return

    def _first_that_fits(self) -> Job | None:
        return next((job for job in self._waiting if self._fit([*self._running, job])), None)

    def _fit(self, jobs: list[Job]) -> bool:
        """A run on its own always may try, since its estimate could be too high."""
        memory = _RAY_BYTES + sum(self._worker_bytes + job.cost.memory for job in jobs)
        return len(jobs) == 1 or (
            sum(job.threads for job in jobs) <= self.machine.cpus
            and memory <= self.machine.memory
            # A worker is most often lost to the out-of-memory killer: the last try is alone.
            and all(job.attempt < ATTEMPTS for job in jobs)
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
