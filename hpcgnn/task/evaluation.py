"""From probabilities to predictions and scores. Every run and ensemble is scored here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hpcgnn.data.node_rows import AnyRows, NodeRows
from hpcgnn.steps import STEPS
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
    task: Task, test: Labelled, probabilities: AnyRows, calibration: Calibration | None = None
) -> Evaluation:
    """`calibration` decides on classes. It is fitted here if the objective leaves that open."""
    STEPS.info("computing the scores")
    rows = NodeRows.of(probabilities)
    if calibration is None and METRICS[task.objective].ranks:
        calibration = Calibration.fit(task, rows)
    predictions = calibration.decide(rows) if calibration else rows.map(lambda p: p.argmax(axis=1))

    def scores(part: Labelled) -> Scores:
        nodes = part.nodes
        predicted = Predicted(part.labels, rows.pick(nodes), predictions[nodes], task.positive)
        return Scores({name: float(metric.compute(predicted)) for name, metric in METRICS.items()})

    def baseline(part: Labelled) -> float:
        shares = np.broadcast_to(task.class_shares, (len(part.labels), task.classes))
        guesses = np.full(len(part.labels), task.class_shares.argmax())
        predicted = Predicted(part.labels, shares, guesses, task.positive)
        return float(METRICS[task.objective].compute(predicted))

    return Evaluation(
        objective=task.objective,
        train=scores(task.train),
        val=scores(task.val),
        test=scores(test),
        val_baseline=baseline(task.val),
        test_baseline=baseline(test),
        predictions=predictions,
        diagnose=partial(diagnose, task, test, rows, predictions, calibration),
    )
