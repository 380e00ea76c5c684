"""Metrics as scikit-learn defines them, written once for numpy's arrays and torch's tensors.

None of them reads a value back to the host or has a shape that depends on one, so each can choose
the best epoch inside a CUDA graph.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

type Array = Any
"""A numpy array or a torch tensor."""


class Predicted(NamedTuple):
    """What a model says of some nodes, beside their labels."""

    labels: Array
    probabilities: Array
    """[nodes, classes]"""
    predictions: Array
    """The most probable classes, unless a decision threshold says otherwise."""
    positive: int | None = None
    """With two classes, the one that is ranked. Without it, every class is ranked in turn."""


class Metric(NamedTuple):
    title: str
    compute: Callable[[Predicted], Array]
    """Gives a float64 scalar of the input's library, which is NaN where it is not defined."""
    ranks: bool = False
    """Whether it judges the order of the probabilities, and ignores which class is predicted."""


def standard_error(score: float, nodes: int) -> float:
    """Roughly how far a score on so many nodes is from that on others: a proportion's error."""
    share = (score * nodes + 1) / (nodes + 2)
    return float((share * (1 - share) / (nodes + 2)) ** 0.5)


def _accuracy(predicted: Predicted) -> Array:
    return _mean(predicted.labels == predicted.predictions, predicted.labels >= 0)


def _macro(ratio: Callable[[Array, Array, Array], tuple[Array, Array]]) -> Callable[..., Array]:
    """The mean over the classes that are present or predicted, where 0/0 counts as 0."""

    def compute(predicted: Predicted) -> Array:
        labels, xp = predicted.labels, _library(predicted.labels)
        classes, predictions = predicted.probabilities.shape[1], predicted.predictions
        hits, actual, called = (
            _tally(given, classes)
            for given in (xp.where(labels == predictions, labels, -1), labels, predictions)
        )
        part, whole = ratio(hits, actual, called)
        return _mean(part / whole.clip(min=1), actual + called > 0)

    return compute


def _ranking(credit: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    """The mean over the classes that have both members and others among the nodes.

    `credit` takes a class's probabilities and its members, and gives what each member earns.
    """

    def compute(predicted: Predicted) -> Array:
        labels, probabilities, _, positive = predicted
        scores, is_defined, xp = [], [], _library(labels)
        for label in range(probabilities.shape[1]) if positive is None else [positive]:
            is_member = labels == label
            earned = credit(probabilities[:, label] + 0, is_member)  # + 0 makes it contiguous
            scores.append(_mean(earned, is_member))
            is_defined.append(is_member.any() & ~is_member.all())
        return _mean(xp.stack(scores), xp.stack(is_defined))

    return compute


def _share_outranked(scores: Array, is_member: Array) -> Array:
    """The share of the other nodes that score lower, with a tie as a half."""
    lower, tied_or_lower = _below(scores, ~is_member, is_member, "left", "right")
    return (lower + tied_or_lower) / (2 * _count(~is_member).clip(min=1))


def _precision_at(scores: Array, is_member: Array) -> Array:
    """The precision with each node's own score as the threshold."""
    found, wrong = (
        _count(among) - _below(scores, among, is_member, "left")[0]
        for among in (is_member, ~is_member)
    )
    return found / (found + wrong).clip(min=1)


def _below(scores: Array, among: Array, is_asked: Array, *sides: Any) -> list[Array]:
    """For the nodes that are asked about, how many of those `among` score lower."""
    if isinstance(scores, np.ndarray):  # whose shapes may follow the values, which is far faster
        counts, others = np.zeros((len(sides), len(scores))), np.sort(scores[among])
        counts[:, is_asked] = [np.searchsorted(others, scores[is_asked], side) for side in sides]
        return list(counts)
    xp = _library(scores)
    ranked = xp.where(among, scores, xp.inf).sort().values
    return [xp.searchsorted(ranked, scores, side=side).double() for side in sides]


def _tally(labels: Array, classes: int) -> Array:
    """How often each class occurs."""
    if isinstance(labels, np.ndarray):
        return np.bincount(labels[labels >= 0], minlength=classes).astype(np.float64)
    return _count(labels[:, None] == _library(labels).arange(classes, device=labels.device))


def _mean(values: Array, counts: Array) -> Array:
    """The mean of the values that count, or NaN if none does."""
    xp, count = _library(values), _count(counts)
    total = _count(xp.where(counts, values, 0))
    return xp.where(count > 0, total / count.clip(min=1), xp.nan)


def _count(values: Array) -> Array:
    return values.sum(0, dtype=_library(values).float64)


def _library(array: Array) -> Any:
    return sys.modules[type(array).__module__]


METRICS = {
    "accuracy": Metric("accuracy", _accuracy),
    "macro_f1": Metric(
        "macro F1", _macro(lambda hits, actual, called: (2 * hits, actual + called))
    ),
    # With one class a node, every false positive is also a false negative.
    "micro_f1": Metric("micro F1", _accuracy),
    "macro_precision": Metric("macro precision", _macro(lambda hits, _, called: (hits, called))),
    "macro_recall": Metric("macro recall", _macro(lambda hits, actual, _: (hits, actual))),
    "roc_auc": Metric("ROC-AUC", _ranking(_share_outranked), ranks=True),
    "average_precision": Metric("average precision", _ranking(_precision_at), ranks=True),
}
