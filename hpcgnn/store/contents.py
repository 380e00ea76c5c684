"""What a store holds of what was asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from hpcgnn.errors import HpcgnnError
from hpcgnn.store.failures import Failure, latest_failures
from hpcgnn.store.layout import Store
from hpcgnn.store.plans import Plan, read_plans
from hpcgnn.store.runs import finished_runs


class Tally(NamedTuple):
    done: int
    failed: int
    missing: int


@dataclass(frozen=True)
class Contents:
    finished: set[str]
    failures: dict[str, Failure]
    """The latest failure of each run that has not finished."""

    @classmethod
    def of(cls, store: Store, run_ids: Iterable[str]) -> Self:
        asked = set(run_ids)
        finished = finished_runs(store, asked)
        failures = {
            run_id: failure
            for run_id, failure in latest_failures(store).items()
            if run_id in asked and run_id not in finished
        }
        return cls(finished, failures)

    def tally(self, run_ids: Iterable[str]) -> Tally:
        asked = set(run_ids)
        done, failed = len(asked & self.finished), len(asked & self.failures.keys())
        return Tally(done, failed, len(asked) - done - failed)

    def needs_training(self, run_id: str, *, retry_failed: bool) -> bool:
        """A diverged run would only diverge again. Other failures may have passed."""
        failure = self.failures.get(run_id)
        is_settled = failure is not None and failure.kind == "diverged" and not retry_failed
        return run_id not in self.finished and not is_settled


def required_plans(store: Store) -> list[Plan]:
    plans = read_plans(store)
    if not plans:
        raise HpcgnnError(
            f"Nothing has been launched into {store.root}. Name another folder, or start with "
            "`hpcgnn launch --grid demo`."
        )
    return plans
