"""A launch's dealings with the other launches that work on its store."""

from collections import defaultdict
from collections.abc import Mapping

from hpcgnn.claims import Claims
from hpcgnn.cluster.events import Notice, OnEvent
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.artifacts import stored_outcome
from hpcgnn.store.failures import Failure, failure_files
from hpcgnn.store.layout import Store
from hpcgnn.words import listed

_SECONDS_BETWEEN_SURVEYS = 1.0
_SECONDS_BETWEEN_NOTICES = 60.0
_MOST_RUNS_NAMED = 3


class SharedWork:
    def __init__(self, store: Store, claims: Claims) -> None:
        self.store, self.claims = store, claims
        self._failures_seen = failure_files(store)
        self._diverged: set[str] = set()
        self._last_survey = self._last_notice = claims.clock()
        self._last_holders: set[str] = set()

    def is_settled(self, request: RunRequest) -> bool:
        """Whether the run has finished or diverged since this launch was planned.

        A run that failed in another way may do better on this launch's machines.
        """
        if (now := self.claims.clock()) - self._last_survey >= _SECONDS_BETWEEN_SURVEYS:
            self._last_survey, names = now, failure_files(self.store)
            for name in names - self._failures_seen:
                failures = self.store.read_records("failures", Failure, name)
                self._diverged.update(f.run_id for f in failures if f.kind == "diverged")
            self._failures_seen = names
        is_stored = stored_outcome(self.store, request) is not None
        return is_stored or request.spec.run_id in self._diverged

    def say_what_is_awaited(self, awaited: Mapping[str, str], on_event: OnEvent) -> None:
        """`awaited` has the key of each claim, and its work in words."""
        work_of: defaultdict[str, list[str]] = defaultdict(list)
        for key, work in awaited.items():
            if not self.claims.holds(key):
                work_of[self.claims.holder(key)].append(work)
        now = self.claims.clock()
        is_due = now - self._last_notice >= _SECONDS_BETWEEN_NOTICES
        if not work_of or (work_of.keys() <= self._last_holders and not is_due):
            return
        self._last_notice = now
        self._last_holders = set(work_of) if is_due else self._last_holders | set(work_of)
        for holder, works in work_of.items():
            named = listed(works, _MOST_RUNS_NAMED)
            on_event(
                Notice(
                    f"Waiting for {holder}, which has claimed {named}. This launch takes over "
                    f"if that one is silent for {self.claims.seconds_to_expire:g} seconds."
                )
            )
