"""From probabilities to predictions and scores. Every run and ensemble is scored here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hpcgnn.task.calibration import Calibration
from hpcgnn.task.diagnostics import diagnose
from hpcgnn.task.metrics import METRICS, Predicted
from hpcgnn.task.task import Labelled, Task


class Scores(dict[str, float]):
    """Each metric by its name, as a key or as an attribute."""

    def __getattr__(self, name: str) -> float:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclass(frozen=True, kw_only=True, eq=False)
class Evaluation:
    objective: str
    train: Scores
    val: Scores
    test: Scores
    val_baseline: float
    """The objective's score for always guessing the commonest training class."""
    test_baseline: float
    predictions: np.ndarray
    diagnose: Callable[[bool], dict[str, Any]] | None = None
    """Gives the counts of `task.diagnostics`, and if asked its curves, which take longer."""


def evaluate(
    task: Task, test: Labelled, probabilities: np.ndarray, calibration: Calibration | None = None
) -> Evaluation:
    """`calibration` decides on classes. It is fitted here if the objective leaves that open."""
    if calibration is None and METRICS[task.objective].ranks:
        calibration = Calibration.fit(task, probabilities)
    predictions = calibration.decide(probabilities) if calibration else probabilities.argmax(axis=1)

    def scores(part: Labelled) -> Scores:
        nodes = part.nodes
        predicted = Predicted(part.labels, probabilities[nodes], predictions[nodes], task.positive)
        return Scores({name: float(metric.compute(predicted)) for name, metric in METRICS.items()})

    def baseline(part: Labelled) -> float:
        shape = (len(part.labels), task.classes)
        return task.score(part.labels, np.broadcast_to(task.class_shares, shape))

    return Evaluation(
        objective=task.objective,
        train=scores(task.train),
        val=scores(task.val),
        test=scores(test),
        val_baseline=baseline(task.val),
        test_baseline=baseline(test),
        predictions=predictions,
        diagnose=partial(diagnose, task, test, probabilities, predictions, calibration),
    )
