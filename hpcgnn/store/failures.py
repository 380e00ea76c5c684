"""Attempts that gave no result, and why."""

import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Literal, Self

from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.layout import Store
from hpcgnn.train.result import Pruned, Summary, Suspended

Kind = Literal["diverged", "error", "lost", "memory", "unwritable"]


@dataclass(frozen=True, kw_only=True)
class Failure:
    run_id: str
    run: str
    """The run in words."""
    kind: Kind
    cause: str
    traceback: str = ""
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat())

    @classmethod
    def record(
        cls, store: Store, request: RunRequest, kind: Kind, cause: str, traceback: str = ""
    ) -> Self:
        run_id = request.spec.run_id
        failure = cls(run_id=run_id, run=str(request), kind=kind, cause=cause, traceback=traceback)
        if request.trial and kind == "diverged":
            return failure
        # The cause may be a full disk. The caller still gets the failure to report.
        with suppress(HpcgnnError):
            store.write_record("failures", f"{run_id}-{uuid.uuid4().hex[:8]}", asdict(failure))
        return failure

    def __str__(self) -> str:
        verbs = {
            "error": "failed",
            "lost": "lost its worker",
            "memory": "ran out of memory",
            "unwritable": "was not stored",
        }
        return f"{self.run} {verbs.get(self.kind, self.kind)}: {self.cause}"


Outcome = Summary | Pruned | Suspended | Failure


def failure_files(store: Store) -> set[str]:
    return store.names_in("failures", ".json")


def latest_failures(store: Store) -> dict[str, Failure]:
    """The last failed attempt of each run by its id. The run may have finished since."""
    attempts = sorted(store.read_records("failures", Failure), key=lambda failure: failure.time)
    return {failure.run_id: failure for failure in attempts}
