"""What a worker is told to do, and what it answers."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from hpcgnn.plan.spec import RunSpec

Artifact = Literal["probabilities", "embeddings", "node_embeddings", "weights", "state"]
"""`embeddings` are a reduced sample for the report, and `node_embeddings` are all of them."""

Steps = list[tuple[int, float]]
"""A score that never falls, as the epochs at which it rises and its new values."""


def score_at(steps: Steps, epoch: int) -> float:
    return max((score for since, score in steps if since <= epoch), default=0.0)


def rises(curve: list[float]) -> Steps:
    """The steps of a curve's running maximum."""
    steps: Steps = []
    for epoch, score in enumerate(curve, start=1):
        if not steps or score > steps[-1][1]:
            steps.append((epoch, score))
    return steps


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


class Pruned(NamedTuple):
    steps: Steps
    epochs_run: int
    train_seconds: float


class Suspended(NamedTuple):
    """Its state is saved, and the next launch goes on from there."""

    epochs_run: int
