"""Which run goes next, and where: long ones first, and no more at once than a machine holds."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import cache, partial
from itertools import groupby
from typing import TYPE_CHECKING

from hpcgnn.cluster.attempts import Attempt, History
from hpcgnn.cluster.events import Ended, Notice, OnEvent, Unwritable
from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer, Resources, find_placement
from hpcgnn.cluster.sharing import SharedWork
from hpcgnn.cluster.workload import Workload
from hpcgnn.errors import CannotWrite, HpcgnnError
from hpcgnn.plan.cost import likely_work
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.spec import RunSpec
from hpcgnn.store.failures import Failure, Outcome

if TYPE_CHECKING:
    from hpcgnn.search.study import Study

_SECONDS_BETWEEN_LOOKS = 1.0


class Schedule:
    """The grid's own runs go before the studies' trials, which may then find them in the store.

    A run is claimed as it starts, so other launches on the store can take any that still wait.

    With a deadline, every study's first result comes before all else, and then they take turns.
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
        deadline: float | None = None,
    ) -> None:
        self.machines = machines
        self.is_stopping, self._deadline = False, deadline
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
        self._studies = sorted(studies, key=lambda study: -typical[study])
        self._workload = Workload(attempts, typical)

    @property
    def is_over(self) -> bool:
        has_work = self._busy or not all(study.is_over for study in self._studies)
        return not self._running and (self.is_stopping or self.is_out_of_time or not has_work)

    @property
    def is_out_of_time(self) -> bool:
        """Not before every study has something to choose from."""
        if self._deadline is None or self._claims.clock() < self._deadline:
            return False
        return not any(study.awaits_first_result for study in self._studies)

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
        has_room = any(self._placer.has_free_slot(*load) for load in loads.items())
        if self.is_stopping or self.is_out_of_time or not has_room:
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
        urgent, rest = self._studies_in_turn()
        while lane := first_to_fit(self._lanes(urgent)) or first_to_fit(self._lanes(rest)):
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

    def advance(self, attempt: Attempt, epoch: int) -> bool:
        """Whether the run should save its state and stop."""
        attempt.epoch = epoch
        self._catch_up()
        self._report()
        return self.is_out_of_time

    def put_back(self, attempt: Attempt, history: History | None = None) -> None:
        self._running.remove(attempt)
        again = self._attempt(attempt.asked, attempt.study, history or attempt.history)
        self._waiting.appendleft(deque([again]))

    def end(self, attempt: Attempt, outcome: Outcome, *, is_gpu_fault: bool = False) -> None:
        if isinstance(outcome, Failure) and outcome.kind == "unwritable":
            self.put_back(attempt)
            self._stop_for(outcome.cause)
            return
        if (history := attempt.history_after(outcome, is_gpu_fault=is_gpu_fault)) is not None:
            self.put_back(attempt, history)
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
        with closing(self._claims):
            self._catch_up()
            for study in self._studies if self._deadline is not None else ():
                if not study.is_over:
                    self._guarded(study, study.conclude_for_now)

    def _attempt(self, request: RunRequest, study: Study | None, history: History) -> Attempt:
        resources = self._placer.resources(request.spec, is_last_try=history.leaves_one_try)
        return Attempt(request, likely_work(request.spec), resources, study, history)

    def _add(self, runs: list[RunSpec]) -> None:
        """They join the grid's own runs."""
        fresh = (run for run in runs if run.run_id not in self._busy)
        attempts = [self._attempt(RunRequest(run), None, History()) for run in fresh]
        self._waiting.extend(deque([attempt]) for attempt in attempts)
        self._busy.update(attempt.asked.spec.run_id for attempt in attempts)
        self._workload.add(attempts)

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
        self._workload.strike_off(attempt)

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

    def _studies_in_turn(self) -> tuple[list[Study], list[Study]]:
        """Those to ask before the waiting runs, and those to ask after them."""
        if self._deadline is None:
            return [], self._studies
        in_turn = sorted(self._studies, key=lambda study: study.trials_begun)
        return [study for study in in_turn if study.awaits_first_result and study.is_idle], in_turn

    def _lanes(self, studies: list[Study]) -> Iterable[deque[Attempt]]:
        """A new trial of one of these, unless an earlier one still waits; or else all lanes."""
        for study in () if any(lane[0].study for lane in self._waiting) else studies:
            if request := self._guarded(study, partial(self._trial_that_fits, study)):
                self._busy.add(request.spec.run_id)
                self._waiting.append(deque([self._attempt(request, study, History())]))
                return [self._waiting[-1]]
        return self._waiting  # a study that has just ended may have added its repeats

    def _trial_that_fits(self, study: Study) -> RunRequest | None:
        """A search passes over large models that cannot fit, as if they had run out of memory."""
        while (request := study.ask(self._busy)) and request.trial:
            if not (cause := self._placer.shortage(request.spec)):
                break
            run_id = request.spec.run_id
            study.tell(
                request, Failure(run_id=run_id, run=str(request), kind="memory", cause=cause)
            )
            self._behind.add(study)
            self.on_event(Notice(f"{request} is passed over. {cause}."))
        return request

    def _guarded[Answer](self, study: Study, step: Callable[[], Answer]) -> Answer | None:
        """A study that cannot go on costs no other work."""
        try:
            answer = step()
            self._add(study.take_repeats())
            return answer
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

    def _report(self) -> None:
        self.on_event(self._workload.progress(self._running))
