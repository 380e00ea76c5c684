"""Which run goes next, and where: long ones first, and no more at once than a machine holds."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

from hpcgnn.cluster.events import Ended, Notice, OnEvent, Progress, Running
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Demand, Placer, find_seats, has_a_seat
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.cost import likely_epochs, likely_work
from hpcgnn.plan.job import Order, Suspended
from hpcgnn.store.failures import Failure, Outcome

if TYPE_CHECKING:
    from hpcgnn.search.study import Study

ATTEMPTS = 3


@dataclass(eq=False)
class Job:
    asked: Order
    work: float
    demand: Demand
    study: Study | None = None
    attempt: int = 1
    epoch: int = 0
    seats: list[Machine] = field(default_factory=list)
    """The machine of each worker."""

    @cached_property
    def order(self) -> Order:
        """With the workers and threads that it is given."""
        spec, (workers, threads, *_) = self.asked.spec, self.demand
        settings = replace(spec.settings, workers=workers, threads=threads)
        return replace(self.asked, spec=replace(spec, settings=settings))


class Schedule:
    """The grid's own runs go before the studies' trials, which may then find them in the store."""

    def __init__(
        self,
        orders: list[Order],
        studies: list[Study],
        *,
        machines: list[Machine],
        placer: Placer,
        on_event: OnEvent,
    ) -> None:
        self.machines = machines
        self.is_stopping = False
        self._placer, self._on_event = placer, on_event
        self._waiting = sorted(map(self._job, orders), key=lambda job: -job.work)
        self._running: list[Job] = []
        # A study's trials are not known yet, so each counts as a typical one.
        typical = {study: likely_work(study.spec.typical_run) for study in studies}
        self._studies = dict(sorted(typical.items(), key=lambda item: -item[1]))
        self._runs_left, self._work_left = len(orders), sum(j.work for j in self._waiting)
        self._total, self._total_work = self._left()

    @property
    def is_over(self) -> bool:
        has_work = self._waiting or not all(study.is_over for study in self._studies)
        return not self._running and (self.is_stopping or not has_work)

    @property
    def is_stranded(self) -> bool:
        """Whether the machines that could do the work have all been lost."""
        if self._running or not self._waiting:
            return not self.machines
        idle = dict.fromkeys(self.machines, ())
        return not any(find_seats(job.demand, idle) for job in self._waiting)

    def take(self) -> Job | None:
        """The longest waiting run that fits."""
        loads: dict[Machine, list[Demand]] = {machine: [] for machine in self.machines}
        for running in self._running:
            for machine in running.seats:
                loads.get(machine, []).append(running.demand)
        if self.is_stopping or not any(has_a_seat(*load) for load in loads.items()):
            return None
        seats = cache(partial(find_seats, loads=loads))

        def first_to_fit(jobs: Iterable[Job]) -> Job | None:
            return next((job for job in jobs if seats(job.demand)), None)

        job = first_to_fit(self._waiting) or first_to_fit(self._from_a_study())
        if job is not None:
            job.seats = seats(job.demand)
            self._waiting.remove(job)
            self._running.append(job)
            self._report()
        return job

    def advance(self, job: Job, epoch: int) -> None:
        job.epoch = epoch
        self._report()

    def put_back(self, job: Job, attempt: int) -> None:
        self._running.remove(job)
        self._waiting.insert(0, self._job(job.asked, job.study, attempt))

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
            self._work_left -= job.work
        self._report()
        self._on_event(Ended(str(job.order), outcome))

    def _job(self, order: Order, study: Study | None = None, attempt: int = 1) -> Job:
        demand = self._placer.demand(order.spec, is_last_try=attempt == ATTEMPTS)
        return Job(order, likely_work(order.spec), demand, study, attempt)

    def _from_a_study(self) -> list[Job]:
        """One new trial, unless an earlier one still waits for room."""
        busy = {job.asked.spec.run_id for job in (*self._waiting, *self._running)}
        for study in () if any(job.study for job in self._waiting) else self._studies:
            if order := self._guarded(study, partial(study.ask, busy)):
                self._waiting.append(self._job(order, study))
                return self._waiting[-1:]
        return []

    def _guarded[Answer](self, study: Study, step: Callable[[], Answer]) -> Answer | None:
        """A study that cannot go on, as on a full disk, costs no other work."""
        try:
            return step()
        except (HpcgnnError, OSError) as error:
            study.close()
            self._on_event(Notice(f"The study {study.spec} halted. {error}"))
            return None

    def _left(self) -> tuple[int, float]:
        runs, work = self._runs_left, self._work_left
        for study, typical in self._studies.items():
            runs, work = runs + study.trials_left, work + study.trials_left * typical
        return runs, work

    def _report(self) -> None:
        runs_left, work_left = self._left()
        running = []
        for job in self._running:
            settings = job.order.spec.settings
            running.append(Running(str(job.order), job.epoch, settings.epochs))
            work = self._studies[job.study] if job.study else job.work
            work_left -= work * job.epoch / likely_epochs(settings, job.epoch)
        fraction = min(1 - work_left / self._total_work, 1) if self._total_work else 0
        self._on_event(Progress(self._total - runs_left, self._total, fraction, running))
