"""Scores as scikit-learn defines them, without its second of import time in every worker."""

from typing import NamedTuple

import numpy as np


class Scores(NamedTuple):
    accuracy: float
    macro_f1: float
    macro_precision: float
    macro_recall: float

    @property
    def micro_f1(self) -> float:
        """With one class a node, every false positive is also a false negative."""
        return self.accuracy


def score(labels: np.ndarray, predictions: np.ndarray) -> Scores:
    """Macro scores average over the classes that are present or predicted; 0/0 counts as 0."""
    if not len(labels):
        return Scores(*[np.nan] * 4)
    classes = int(max(labels.max(), predictions.max())) + 1
    hits, actual, predicted = (
        np.bincount(values, minlength=classes)
        for values in (labels[labels == predictions], labels, predictions)
    )
    seen = actual + predicted > 0

    def macro(counts: np.ndarray, totals: np.ndarray) -> float:
        return float(np.mean(counts[seen] / np.maximum(totals[seen], 1)))

    return Scores(
        accuracy=float(hits.sum() / len(labels)),
        macro_f1=macro(2 * hits, actual + predicted),
        macro_precision=macro(hits, predicted),
        macro_recall=macro(hits, actual),
    )
