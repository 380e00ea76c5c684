"""How a run ends."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from hpcgnn.errors import HpcgnnError
from hpcgnn.task.evaluation import Evaluation

if TYPE_CHECKING:
    from hpcgnn.learners.base import Trained

Artifact = Literal["probabilities", "model", "embeddings", "state"]
"""`embeddings` are a reduced sample for the report, and `state` is a checkpoint."""

Steps = list[tuple[int, float]]
"""A score that never falls, as the epochs at which it rises and its new values."""


def score_at(steps: Steps, epoch: int) -> float:
    return max((score for since, score in steps if since <= epoch), default=0.0)


def rises(curve: list[float]) -> Steps:
    """The steps of a curve's running maximum."""
    steps: Steps = []
    for epoch, score in enumerate(curve, start=1):
        if score > (steps[-1][1] if steps else -math.inf):
            steps.append((epoch, score))
    return steps


class Diverged(HpcgnnError):
    """A loss stopped being finite. The same settings would do the same again."""


class Pruned(NamedTuple):
    steps: Steps
    epochs_run: int
    train_seconds: float


class Suspended(NamedTuple):
    """Its state is saved, and the next launch goes on from there."""

    epochs_run: int


class Summary(NamedTuple):
    """The columns of a finished run that progress reports show."""

    objective: str
    val_score: float
    test_score: float
    val_baseline: float
    test_baseline: float
    epochs_run: int
    train_seconds: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Training:
    """How a model was trained. It has the weights of `best_epoch`, which counts from 1."""

    curves: dict[str, list[float]]
    best_epoch: int
    train_seconds: float
    parameters: int
    device: str
    precision: str
    threads: int


@dataclass(frozen=True, kw_only=True, eq=False)
class History:
    """What a learner knows of the model that it has just fitted."""

    training: Training
    probabilities: np.ndarray
    last_test_predictions: np.ndarray
    """Of the last epoch, where all else is of the best."""
    embeddings: np.ndarray | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Result(Evaluation, Training):
    last_test_accuracy: float
    epochs_run: int
    artifacts: dict[Artifact, dict[str, np.ndarray]]
    fitted: "Trained | None" = field(default=None, repr=False)

    @property
    def summary(self) -> Summary:
        scores = self.val[self.objective], self.test[self.objective]
        baselines = self.val_baseline, self.test_baseline
        return Summary(self.objective, *scores, *baselines, self.epochs_run, self.train_seconds)
