"""Which run goes next, and where: long ones first, and no more at once than a machine holds."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from hpcgnn.cluster.events import Ended, Notice, OnEvent, Progress, Running, Unwritable
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer, Resources, find_placement
from hpcgnn.cluster.sharing import SharedWork
from hpcgnn.errors import CannotWrite, HpcgnnError
from hpcgnn.plan.cost import likely_epochs, likely_work
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.train.result import Suspended

if TYPE_CHECKING:
    from hpcgnn.search.study import Study

ATTEMPTS = 3

_SECONDS_BETWEEN_LOOKS = 1.0


class History(NamedTuple):
    """What befell a run's earlier attempts."""

    attempts_spent: int = 0
    lost_on: frozenset[Machine] = frozenset()
    had_gpu_fault: bool = False

    @property
    def leaves_one_try(self) -> bool:
        return self.attempts_spent == ATTEMPTS - 1


@dataclass(eq=False)
class Attempt:
    """One try at a run, from the queue to its outcome."""

    asked: RunRequest
    work: float
    resources: Resources
    study: Study | None
    history: History
    epoch: int = 0
    placement: list[Machine] = field(default_factory=list)
    """The machine of each worker."""

    @cached_property
    def request(self) -> RunRequest:
        """With the workers and threads that it is given."""
        spec, (workers, threads, *_) = self.asked.spec, self.resources
        settings = replace(spec.settings, workers=workers, threads=threads)
        return replace(self.asked, spec=replace(spec, settings=settings))


class Schedule:
    """The grid's own runs go before the studies' trials, which may then find them in the store.

    A run is claimed as it starts, so other launches on the store can take any that still wait.
    """

    def __init__(
        self,
        requests: list[RunRequest],
        studies: list[Study],
        *,
        machines: list[Machine],
        placer: Placer,
        shared: SharedWork,
        on_event: OnEvent,
    ) -> None:
        self.machines = machines
        self.is_stopping = False
        self._placer, self.on_event = placer, on_event
        self._shared, self._claims = shared, shared.claims
        attempts = [self._attempt(request, None, History()) for request in requests]
        attempts.sort(key=lambda attempt: -attempt.work)
        # In lanes of runs with the same needs, so that a run that does not fit speaks for its lane.
        self._waiting = deque(deque(lane) for _, lane in groupby(attempts, lambda a: a.resources))
        self._running: list[Attempt] = []
        self._elsewhere: list[Attempt] = []
        """The grid's runs that other launches have claimed."""
        self._busy = {request.spec.run_id for request in requests}
        """The ids of the runs in all three."""
        self._behind: set[Study] = set()
        self._last_look = self._last_wait = self._claims.clock()
        # A study's trials are not known yet, so each counts as a typical one.
        typical = {study: likely_work(study.spec.typical_run) for study in studies}
        self._studies = dict(sorted(typical.items(), key=lambda item: -item[1]))
        self._runs_left, self._work_left = len(requests), sum(a.work for a in attempts)
        self._total, self._total_work = self._left()

    @property
    def is_over(self) -> bool:
        has_work = self._busy or not all(study.is_over for study in self._studies)
        return not self._running and (self.is_stopping or not has_work)

    @property
    def is_stranded(self) -> bool:
        """Whether the machines that could do the work have all been lost."""
        if self._running or not self._waiting:
            return not self.machines
        idle = dict.fromkeys(self.machines, ())
        return not any(find_placement(lane[0].resources, idle) for lane in self._waiting)

    def take(self) -> Attempt | None:
        """The longest waiting run that fits and that no other launch has claimed."""
        self._catch_up()
        loads: dict[Machine, list[Resources]] = {machine: [] for machine in self.machines}
        for running in self._running:
            for machine in running.placement:
                loads.get(machine, []).append(running.resources)
        if self.is_stopping or not any(self._placer.has_free_slot(*load) for load in loads.items()):
            return None

        @cache
        def placement(resources: Resources, lost_on: frozenset[Machine]) -> list[Machine]:
            """A run waits for other machines than those that lost it, if they could hold it."""
            others = {machine: load for machine, load in loads.items() if machine not in lost_on}
            can_avoid = lost_on and find_placement(resources, dict.fromkeys(others, ()))
            return find_placement(resources, others if can_avoid else loads)

        def first_to_fit(lanes: Iterable[deque[Attempt]]) -> deque[Attempt] | None:
            return next((q for q in lanes if placement(q[0].resources, q[0].history.lost_on)), None)

        self._look_elsewhere()
        while lane := first_to_fit(self._waiting) or first_to_fit(self._from_a_study()):
            attempt = lane[0]
            if len(lane) == 1:
                self._waiting.remove(lane)
            lane.popleft()
            if self._claim(attempt):
                attempt.placement = placement(attempt.resources, attempt.history.lost_on)
                self._running.append(attempt)
                self._report()
                return attempt
        self._say_what_is_awaited()
        return None

    def advance(self, attempt: Attempt, epoch: int) -> None:
        attempt.epoch = epoch
        self._catch_up()
        self._report()

    def put_back(self, attempt: Attempt, history: History | None = None) -> None:
        self._running.remove(attempt)
        again = self._attempt(attempt.asked, attempt.study, history or attempt.history)
        self._waiting.appendleft(deque([again]))

    def end(self, attempt: Attempt, outcome: Outcome, *, is_gpu_fault: bool = False) -> None:
        kind, history = outcome.kind if isinstance(outcome, Failure) else None, attempt.history
        if isinstance(outcome, Failure) and kind == "unwritable":
            self.put_back(attempt)
            self._stop_for(outcome.cause)
            return
        if kind == "memory" and not history.leaves_one_try:
            self.put_back(attempt, history._replace(attempts_spent=ATTEMPTS - 1))
        elif kind == "lost" and not history.leaves_one_try:
            spent, lost_on = history.attempts_spent + 1, history.lost_on.union(attempt.placement)
            self.put_back(attempt, History(spent, lost_on, history.had_gpu_fault or is_gpu_fault))
        elif isinstance(outcome, Suspended):
            self.put_back(attempt)
        elif study := attempt.study:
            self._running.remove(attempt)
            self._busy.discard(attempt.asked.spec.run_id)
            self._guarded(study, lambda: study.tell(attempt.request, outcome))
            self._behind.add(study)
        else:
            self._running.remove(attempt)
            self._strike_off(attempt)
        self._report()
        self.on_event(Ended(str(attempt.request), outcome, attempt.study is not None))

    def close(self) -> None:
        """Let other launches take over what is left."""
        self._catch_up()
        self._claims.close()

    def _attempt(self, request: RunRequest, study: Study | None, history: History) -> Attempt:
        resources = self._placer.resources(request.spec, is_last_try=history.leaves_one_try)
        return Attempt(request, likely_work(request.spec), resources, study, history)

    def _claim(self, attempt: Attempt) -> bool:
        """A trial comes claimed from its study, and a run keeps its claim between attempts."""
        run_id = attempt.asked.spec.run_id
        if self._claims.holds(run_id):
            return True
        if not self._claims.take(run_id):
            self._elsewhere.append(attempt)
            return False
        if self._shared.is_settled(attempt.asked):
            self._strike_off(attempt)
            return False
        return True

    def _strike_off(self, attempt: Attempt) -> None:
        self._claims.release(attempt.asked.spec.run_id)
        self._busy.discard(attempt.asked.spec.run_id)
        self._runs_left -= 1
        self._work_left -= attempt.work

    def _look_elsewhere(self) -> None:
        """Now and then, the runs that others had claimed go to the front to be tried again."""
        if (now := self._claims.clock()) - self._last_look >= _SECONDS_BETWEEN_LOOKS:
            self._waiting.extendleft(deque([attempt]) for attempt in reversed(self._elsewhere))
            self._last_look, self._elsewhere = now, []

    def _say_what_is_awaited(self) -> None:
        now = self._claims.clock()
        if self._running or now - self._last_wait < _SECONDS_BETWEEN_LOOKS:
            return
        self._last_wait = now
        awaited = {attempt.asked.spec.run_id: str(attempt.asked) for attempt in self._elsewhere}
        for study in self._studies:
            awaited = study.awaited | awaited
        self._report()
        self._shared.say_what_is_awaited(awaited, self.on_event)

    def _catch_up(self) -> None:
        self._behind = {study for study in self._behind if study.unrecorded}
        for study in self._behind:
            self._guarded(study, study.catch_up)

    def _from_a_study(self) -> list[deque[Attempt]]:
        """One new trial, unless an earlier one still waits for room."""
        for study in () if any(lane[0].study for lane in self._waiting) else self._studies:
            if request := self._guarded(study, partial(study.ask, self._busy)):
                self._busy.add(request.spec.run_id)
                self._waiting.append(deque([self._attempt(request, study, History())]))
                return [self._waiting[-1]]
        return []

    def _guarded[Answer](self, study: Study, step: Callable[[], Answer]) -> Answer | None:
        """A study that cannot go on costs no other work."""
        try:
            return step()
        except CannotWrite as error:
            study.close()
            self._stop_for(str(error))
            return None
        except (HpcgnnError, OSError) as error:
            study.close()
            self.on_event(Notice(f"The study {study.spec} halted. {error}"))
            return None

    def _stop_for(self, cause: str) -> None:
        """Whatever else was trained would be thrown away too."""
        self.is_stopping = True
        self.on_event(Unwritable(cause))

    def _left(self) -> tuple[int, float]:
        runs, work = self._runs_left, self._work_left
        for study, typical in self._studies.items():
            runs, work = runs + study.trials_left, work + study.trials_left * typical
        return runs, work

    def _report(self) -> None:
        runs_left, work_left = self._left()
        running = []
        for attempt in self._running:
            settings = attempt.request.spec.settings
            running.append(Running(str(attempt.request), attempt.epoch, settings.epochs))
            work = self._studies[attempt.study] if attempt.study else attempt.work
            work_left -= work * attempt.epoch / likely_epochs(settings, attempt.epoch)
        fraction = min(1 - work_left / self._total_work, 1) if self._total_work else 0
        self.on_event(Progress(self._total - runs_left, self._total, fraction, running))
