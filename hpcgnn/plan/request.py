"""What a worker is told to do."""

from dataclasses import dataclass

from hpcgnn.plan.spec import RunSpec
from hpcgnn.train.result import Artifact


@dataclass(frozen=True)
class RunRequest:
    spec: RunSpec
    keep: frozenset[Artifact] = frozenset()
    thresholds: tuple[tuple[int, float], ...] = ()
    """Epochs, and the best validation score that the run must have by each in order to go on."""
    trial: str = ""
    """For a search trial, its name. A trial that diverges is a finding, and not a failure."""

    def __str__(self) -> str:
        return self.trial or str(self.spec)
