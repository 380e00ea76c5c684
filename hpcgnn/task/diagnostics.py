"""Counts on the test nodes from which the report draws per-class scores and curves.

They take a few kilobytes however large the graph is, and name no node.
"""

from typing import Any

import numpy as np

from hpcgnn.data.node_rows import AnyRows, NodeRows, Rowwise
from hpcgnn.task.calibration import Calibration
from hpcgnn.task.task import Labelled, Task

RECALLS = np.linspace(0.01, 1, 100)
"""The points at which a precision-recall curve is stored."""

_MOST_CURVES, _BINS = 8, 10


def diagnose(
    task: Task,
    test: Labelled,
    probabilities: NodeRows,
    predictions: np.ndarray,
    calibration: Calibration | None,
    with_curves: bool,
) -> dict[str, Any]:
    """`confusion` lists [true class, predicted class, nodes] wherever there are any."""
    pairs = test.labels.astype(np.int64) * task.classes + predictions[test.nodes]
    codes, counts = np.unique(pairs, return_counts=True)
    return {
        "classes": list(task.graph.class_names),
        "confusion": np.column_stack([*np.divmod(codes, task.classes), counts]).tolist(),
        **(_curves(task, test, probabilities, calibration) if with_curves else {}),
    }


def _curves(
    task: Task, test: Labelled, probabilities: NodeRows, calibration: Calibration | None
) -> dict[str, Any]:
    """`precision` has a curve for each of the rarest classes, and `reliability` has two sets of
    bins: of the `positive` class's probability, or without one, of the most probable class's.
    """
    calibration = calibration or Calibration.fit(task, probabilities)
    raw, positive = probabilities.pick(test.nodes), task.positive
    rarest = np.argsort(task.class_shares, kind="stable")[:_MOST_CURVES].tolist()
    return {
        "positive": positive,
        "precision": [
            [label, precision_by_recall(raw[:, label], test.labels == label).round(3).tolist()]
            for label in (sorted(rarest) if positive is None else [positive])
            if (test.labels == label).any()
        ],
        "reliability": {
            "raw": reliability(raw, test.labels, positive),
            "calibrated": reliability(raw, test.labels, positive, calibration.apply),
        },
    }


def precision_by_recall(scores: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    """The precision at the highest threshold that reaches each of `RECALLS`."""
    members = np.sort(scores[is_member])
    needed = np.ceil(RECALLS * len(members) - 1e-9).astype(int)
    thresholds = members[len(members) - needed]
    found, called = (len(s) - np.searchsorted(s, thresholds) for s in (members, np.sort(scores)))
    return found / called


def reliability(
    probabilities: AnyRows, labels: np.ndarray, positive: int | None, adjust: Rowwise = np.asarray
) -> list[list[float]]:
    """For each tenth of the probabilities: its nodes, their summed probability, and their hits."""

    def claim(rows: np.ndarray) -> np.ndarray:
        rows = adjust(rows)
        claimed = rows.argmax(axis=1) if positive is None else np.full(len(rows), positive)
        return np.column_stack([claimed, rows[np.arange(len(rows)), claimed]])

    claimed, stated = NodeRows.of(probabilities).map(claim).T
    bins = (stated * _BINS).astype(int).clip(max=_BINS - 1)
    sums = [np.bincount(bins, weights, _BINS) for weights in (None, stated, claimed == labels)]
    return np.column_stack(sums).astype(float).round(3).tolist()
