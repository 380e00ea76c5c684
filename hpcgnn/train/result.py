"""How a run ends."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import Artifact
from hpcgnn.task.evaluation import Evaluation


class Diverged(HpcgnnError):
    """A loss stopped being finite. The same settings would do the same again."""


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
class Result(Evaluation):
    """The scores and predictions are those of `best_epoch`, which counts from 1."""

    last_test_accuracy: float
    curves: dict[str, list[float]]
    artifacts: dict[Artifact, dict[str, np.ndarray]]
    best_epoch: int
    epochs_run: int
    train_seconds: float
    parameters: int
    device: str
    precision: str
    threads: int

    @property
    def summary(self) -> Summary:
        scores = self.val[self.objective], self.test[self.objective]
        baselines = self.val_baseline, self.test_baseline
        return Summary(self.objective, *scores, *baselines, self.epochs_run, self.train_seconds)
