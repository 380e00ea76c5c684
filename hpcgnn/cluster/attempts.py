"""One try at a run, and when a run gets another."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Resources
from hpcgnn.plan.request import RunRequest
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.train.result import Suspended

if TYPE_CHECKING:
    from hpcgnn.search.study import Study

ATTEMPTS = 3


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

    def history_after(self, outcome: Outcome, *, is_gpu_fault: bool) -> History | None:
        """What the run's next attempt starts from, or None if this outcome is final."""
        history = self.history
        match outcome:
            case Suspended():
                return history
            case Failure(kind="memory") if not history.leaves_one_try:
                return history._replace(attempts_spent=ATTEMPTS - 1)
            case Failure(kind="lost") if not history.leaves_one_try:
                spent, lost_on = history.attempts_spent + 1, history.lost_on.union(self.placement)
                return History(spent, lost_on, history.had_gpu_fault or is_gpu_fault)
        return None

    def may_block(self, other: Attempt) -> bool:
        """Workers that share GPUs can leave a GPU's worth free on a node, and yet no whole one."""
        is_near = not set(self.placement).isdisjoint(other.placement)
        return is_near and 0 < self.resources.gpus < other.resources.gpus
