"""How a run ends."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.request import Artifact


class Diverged(HpcgnnError):
    """A loss stopped being finite. The same settings would do the same again."""


class Summary(NamedTuple):
    """The columns of a finished run that progress reports show."""

    val_accuracy: float
    test_accuracy: float
    epochs_run: int
    train_seconds: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """The scores and predictions are those of `best_epoch`, which counts from 1."""

    train: SimpleNamespace
    val: SimpleNamespace
    test: SimpleNamespace
    last_test_accuracy: float
    predictions: np.ndarray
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
        return Summary(self.val.accuracy, self.test.accuracy, self.epochs_run, self.train_seconds)
