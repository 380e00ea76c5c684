"""Calibrated probabilities and decision thresholds, both fitted on the validation nodes."""

from typing import NamedTuple, Self

import numpy as np

from hpcgnn.data.node_rows import AnyRows, NodeRows
from hpcgnn.errors import HpcgnnError
from hpcgnn.task.metrics import METRICS
from hpcgnn.task.splits import rare_classes
from hpcgnn.task.task import Task

_SLOPES = (0.01, 100)
_PENALTY_ON_BIASES = 0.05
_MOST_VALUES_FITTED, _FEWEST_NODES_FITTED = 1 << 21, 10_000
"""The slope and the biases are few, so a sample of a large graph's validation nodes will do."""


class Calibration(NamedTuple):
    """softmax(slope · log p + biases): temperature scaling, and with two classes Platt's."""

    slope: float
    biases: np.ndarray
    thresholds: np.ndarray | None = None
    """[classes], the calibrated probability from which a rare class is predicted, or NaN. Without
    them, the model's own most probable class is predicted, as when its epoch was chosen."""

    @classmethod
    def fit(
        cls,
        task: Task,
        probabilities: AnyRows,
        *,
        is_weighted: bool = False,
        thresholds: np.ndarray | None = None,
    ) -> Self:
        """Biases could change which class is most probable, so not every model gets them.

        They are fitted where thresholds decide, and to undo class weights. Thresholds are those
        given, or are chosen if the objective ranks, and so has not judged any decision.
        """
        ranks, (nodes, labels) = METRICS[task.objective].ranks, task.val
        with_biases = ranks or is_weighted or thresholds is not None
        of_val = NodeRows.of(probabilities).pick(nodes)
        fitted = cls(*_slope_and_biases(task, of_val, with_biases), thresholds)
        if thresholds is not None or not ranks:
            return fitted
        rare = np.flatnonzero(rare_classes(task.graph.labels, task.classes))
        calibrated = of_val.map(lambda rows: fitted.apply(rows)[:, rare])
        thresholds = np.full(task.classes, np.nan)
        for label, scores in zip(rare, calibrated.T, strict=True):
            thresholds[label] = _threshold_of_best_f1(scores, labels == label)
        return fitted._replace(thresholds=thresholds)

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        return NodeRows.of(probabilities).map(
            lambda rows: np.exp(_log_softmax(self.slope * log_probabilities(rows) + self.biases))
        )

    def decide(self, probabilities: AnyRows) -> np.ndarray:
        """The rare class that passes its threshold by most, or else the most probable other one."""
        return NodeRows.of(probabilities).map(self._decide)

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self.thresholds is None:
            return probabilities.argmax(axis=1)
        calibrated, has_threshold = self.apply(probabilities), ~np.isnan(self.thresholds)
        margins = np.where(has_threshold, calibrated / self.thresholds, 0)
        others = np.where(has_threshold, -1, calibrated)
        return np.where(margins.max(axis=1) >= 1, margins.argmax(axis=1), others.argmax(axis=1))


def fixed_thresholds(task: Task, threshold: float) -> np.ndarray:
    """One threshold for the rarer of two classes, or for all the rare ones among more."""
    if not 0 < threshold < 1:
        raise HpcgnnError(f"A threshold is a probability above 0 and below 1, not {threshold}.")
    is_rare = rare_classes(task.graph.labels, task.classes)
    applies = is_rare if task.positive is None else np.arange(2) == task.positive
    if not applies.any():
        raise HpcgnnError(
            "A threshold needs two classes or a rare one, and this graph has neither."
        )
    return np.where(applies, threshold, np.nan)


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """Finite, and the same for probabilities that underflow when they are stored in float32."""
    return np.log(probabilities.astype(np.float64).clip(min=1e-37))


def _slope_and_biases(task: Task, of_val: NodeRows, with_biases: bool) -> tuple[float, np.ndarray]:
    from scipy.optimize import minimize  # slow to import, and most runs are never calibrated

    most = max(_MOST_VALUES_FITTED // task.classes, _FEWEST_NODES_FITTED)
    sample = np.sort(np.random.default_rng(0).permutation(len(task.split.val))[:most])
    labels, logs = task.val.labels[sample], log_probabilities(of_val[sample])
    if not len(labels):
        return 1.0, np.zeros(task.classes)
    # One node's worth of doubt keeps the slope finite where validation has no mistake.
    doubt = 1 / (len(labels) + 1)
    targets = np.tile(doubt * task.class_shares, (len(labels), 1))
    targets[np.arange(len(labels)), labels] += 1 - doubt

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        slope, biases = point[0], point[1:]
        predicted = _log_softmax(slope * logs + biases)
        errors = np.exp(predicted) - targets
        loss = _PENALTY_ON_BIASES * biases @ biases - (targets * predicted).sum()
        return loss, np.r_[(errors * logs).sum(), errors.sum(0) + 2 * _PENALTY_ON_BIASES * biases]

    bounds = [_SLOPES, *[(None, None) if with_biases else (0, 0)] * task.classes]
    start = np.r_[1, np.zeros(task.classes)]
    slope, *biases = minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-12).x
    return float(slope), np.array(biases)


def _threshold_of_best_f1(scores: np.ndarray, is_member: np.ndarray) -> float:
    """Half of the best F1 that any cut reaches. NaN without a member, or if all scores are equal.

    For calibrated probabilities that is the threshold which maximises F1. With few members it
    varies much less than the place of the best cut does.
    """
    order = np.argsort(-scores, kind="stable")
    scores, found = scores[order], np.cumsum(is_member[order])
    cuts = np.flatnonzero(scores[:-1] > scores[1:])
    if not found[cuts].any():
        return np.nan
    return float(np.max(found[cuts] / (cuts + 1 + found[-1])))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
