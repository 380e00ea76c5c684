"""Driving one study, perhaps together with other launches."""

import math
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager

from hpcgnn.claims import Claims
from hpcgnn.data.cache import DataCache
from hpcgnn.plan.request import RunRequest
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.search.stored import repeats_of
from hpcgnn.search.trials import Trials
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.store.layout import Store
from hpcgnn.train.result import Pruned

_SECONDS_BETWEEN_LOOKS = 1.0


class Study:
    """Each launch claims a study for the moment that it takes to read, change and write its
    record, and claims a trial's run for as long as it trains that.
    """

    def __init__(self, spec: StudySpec, store: Store, data: DataCache, claims: Claims) -> None:
        self.spec, self.budget = spec, spec.search.trials
        self.is_over = False
        self.awaited: dict[str, str] = {}
        """The claims that kept `ask` from giving a request, each with its work in words."""
        self.unrecorded: list[tuple[RunRequest, Outcome]] = []
        """The outcomes that came while another launch had the record."""
        self._store, self._claims = store, claims
        self._trials = Trials(spec, store, data)
        self._handed_out: set[str] = set()
        self._next_look = -math.inf
        self._spent = self._trials.spent
        self._repeats_left = len(spec.other_seeds)

    @property
    def runs_left(self) -> int:
        return 0 if self.is_over else self.budget - self._spent + self._repeats_left

    @property
    def trials_begun(self) -> int:
        return self._spent + len(self._handed_out)

    @property
    def awaits_first_result(self) -> bool:
        return not (self.is_over or self._trials.has_result)

    @property
    def is_idle(self) -> bool:
        return not self._handed_out

    def take_repeats(self) -> list[RunSpec]:
        """Once, when the study has ended: its choice with each seed that is to repeat it."""
        if not (self.is_over and self._repeats_left):
            return []
        self._repeats_left = 0
        repeats = repeats_of(self.spec, self._trials.record)
        return [run for run in repeats if run.seed in self.spec.other_seeds]

    def ask(self, busy: Container[str]) -> RunRequest | None:
        """The next request, claimed, or None while it waits for `busy` runs or other launches."""
        if self.is_over or self._claims.clock() < self._next_look:
            return None
        with self._opened() as is_open:
            self.awaited = {} if is_open else {self.spec.study_id: f"the study {self.spec}"}
            if is_open and not self.is_over and (request := self._next_request(busy)):
                return request
        # Only its own trials' outcomes can change a study that no other launch has a hand in.
        is_alone = self.awaited.keys() <= self._handed_out
        self._next_look = math.inf if is_alone else self._claims.clock() + _SECONDS_BETWEEN_LOOKS
        return None

    def tell(self, request: RunRequest, outcome: Outcome) -> None:
        self.unrecorded.append((request, outcome))
        self.catch_up()

    def catch_up(self) -> None:
        """Record what was told, unless another launch has the record just now."""
        self._next_look = -math.inf
        if self.is_over:
            self.close()
        else:
            with self._opened():
                pass

    def conclude_for_now(self) -> None:
        """A launch that has the record just now is still at work, and will conclude it."""
        with self._opened() as is_open:
            if is_open:
                self._trials.conclude_for_now()

    def close(self) -> None:
        self.is_over, self.awaited = True, {}
        while self.unrecorded:
            self._release(self.unrecorded.pop()[0].spec.run_id)

    @contextmanager
    def _opened(self) -> Iterator[bool]:
        """Whether this launch has the record, which is then up to date."""
        if not self._claims.take(self.spec.study_id):
            yield False
            return
        try:
            self._trials.refresh()
            while self.unrecorded:
                request, outcome = self.unrecorded.pop(0)
                try:
                    self._record(request, outcome)
                finally:
                    self._release(request.spec.run_id)
            yield True
        finally:
            self._spent = self._trials.spent
            self._claims.release(self.spec.study_id)

    def _record(self, request: RunRequest, outcome: Outcome) -> None:
        trial = self._trials.record.trial_of(request.spec.run_id)
        if isinstance(outcome, Failure) and (
            outcome.kind in ("error", "unwritable") or not request.trial
        ):
            # A fault such as a full disk says nothing of the trial, and would eat the budget.
            self.close()
        elif trial is None or trial.state != "asked":
            return  # it was trained again for its artifacts, or another launch took it over
        elif isinstance(outcome, Pruned):
            self._trials.settle(trial, *outcome, parameters=None)
        elif not isinstance(outcome, Failure):
            self._trials.settle_from_store(trial)
        elif outcome.kind not in ("error", "unwritable"):
            trial.state = outcome.kind
            self._trials.save()

    def _next_request(self, busy: Container[str]) -> RunRequest | None:
        if self._trials.is_concluded():
            self.close()
            return None
        for trial in self._trials.unfinished():
            name = f"{self.spec} trial {trial.number}"
            if self._claim(trial.run_id, name, busy):
                with ExitStack() as unless_handed_out:
                    unless_handed_out.callback(self._release, trial.run_id)
                    if not self._trials.settle_from_store(trial):
                        request = self._trials.request(trial, name)
                        unless_handed_out.pop_all()
                        return request
        if self._trials.spent < self.budget:
            return None
        if not (lacking := self._trials.conclude()):
            self.close()
        self._store.set_damaged_aside()
        claimed = (run for run in lacking if self._claim(run.run_id, str(run), busy))
        return next((RunRequest(run, self._trials.keep) for run in claimed), None)

    def _claim(self, run_id: str, name: str, busy: Container[str]) -> bool:
        if run_id in busy or not self._claims.take(run_id):
            self.awaited[run_id] = name
            return False
        self._handed_out.add(run_id)
        return True

    def _release(self, run_id: str) -> None:
        self._handed_out.discard(run_id)
        self._claims.release(run_id)
