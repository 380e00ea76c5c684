"""Which labelled nodes train, validate and test."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hpcgnn.data.graph import TEST, TRAIN, UNLABELLED, VAL, Graph
from hpcgnn.errors import HpcgnnError
from hpcgnn.task.streams import Stream

FOLDS = 5
_RARE_PART_OF_AN_EVEN_SHARE = 1 / 3


class Split(NamedTuple):
    """Sorted node numbers."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


def random_split(graph: Graph, seed: int, train: float = 0.6, val: float = 0.2) -> Split:
    """⌊train·N⌋, ⌊val·N⌋ and the rest of the N labelled nodes, drawn uniformly."""
    labelled = np.flatnonzero(graph.labels != UNLABELLED)
    return _cut(Stream.SPLIT.generator(seed).permutation(labelled), train, val)


def stratified_split(graph: Graph, seed: int, train: float = 0.6, val: float = 0.2) -> Split:
    """The same sizes, with each class spread over the parts in proportion, to within a node or two.

    Like `per_class_split`, it reads every label in order to draw the parts.
    """
    by_class, rank_in_class = _shuffled_by_class(graph, seed)
    labels = graph.labels[by_class]
    place = (rank_in_class + 0.5) / np.bincount(labels)[labels]
    return _cut(by_class[np.argsort(place, kind="stable")], train, val)


def per_class_split(graph: Graph, seed: int, train: int = 20, val: int = 30) -> Split:
    """So many nodes of each class train and validate, and all other labelled nodes test."""
    by_class, rank_in_class = _shuffled_by_class(graph, seed)
    classes, counts = np.unique(graph.labels[by_class], return_counts=True)
    if counts.min() <= train + val:
        raise HpcgnnError(
            f"The class {graph.class_names[classes[counts.argmin()]]!r} has {counts.min()} labels, "
            f"too few for train_per_class={train}, val_per_class={val} and a test node. "
            "Lower them, or use split=stratified."
        )
    parts = np.digitize(rank_in_class, [train, train + val])
    return Split(*(np.sort(by_class[parts == part]) for part in range(3)))


def given_split(graph: Graph, seed: int) -> Split:
    """The dataset's own split; where it has several, the seed picks one in rotation."""
    if not len(graph.given_splits):
        raise HpcgnnError("This graph has no split of its own. Use split=random.")
    codes = graph.given_splits[seed % len(graph.given_splits)]
    labelled = graph.labels != UNLABELLED
    return Split(*(np.flatnonzero((codes == code) & labelled) for code in (TRAIN, VAL, TEST)))


def fold_split(graph: Graph, seed: int, fold: int | None) -> Split:
    """One of `FOLDS` parts of the labelled nodes is held out, or none, and all others train."""
    labelled = Stream.FOLDS.generator(seed).permutation(np.flatnonzero(graph.labels != UNLABELLED))
    is_held_out = np.arange(len(labelled)) % FOLDS == fold
    return Split(np.sort(labelled[~is_held_out]), labelled[:0], np.sort(labelled[is_held_out]))


class SplitKind(NamedTuple):
    draw: Callable[..., Split]
    sizes: tuple[str, ...] = ()
    """The settings that `draw` takes after the graph and the seed."""


SPLITS = {
    "random": SplitKind(random_split, ("train_fraction", "val_fraction")),
    "stratified": SplitKind(stratified_split, ("train_fraction", "val_fraction")),
    "per_class": SplitKind(per_class_split, ("train_per_class", "val_per_class")),
    "given": SplitKind(given_split),
}
SPLIT_SIZES = tuple(dict.fromkeys(name for kind in SPLITS.values() for name in kind.sizes))


def rare_classes(labels: np.ndarray, classes: int) -> np.ndarray:
    """[classes], true for each that occurs with under a third of an even share."""
    counts = np.bincount(labels[labels != UNLABELLED], minlength=classes)
    return (counts > 0) & (counts * classes < _RARE_PART_OF_AN_EVEN_SHARE * counts.sum())


def _shuffled_by_class(graph: Graph, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labelled nodes class by class, and each one's place within its class."""
    labelled = Stream.SPLIT.generator(seed).permutation(np.flatnonzero(graph.labels != UNLABELLED))
    by_class = labelled[np.argsort(graph.labels[labelled], kind="stable")]
    labels = graph.labels[by_class]
    return by_class, np.arange(len(labels)) - np.searchsorted(labels, labels)


def _cut(nodes: np.ndarray, train_fraction: float, val_fraction: float) -> Split:
    # In floating point, 0.29 of 100 would be 28.
    train, val = (int(Fraction(str(f)) * len(nodes)) for f in (train_fraction, val_fraction))
    if not (train and val):
        name, fraction = (
            ("val_fraction", val_fraction) if train else ("train_fraction", train_fraction)
        )
        raise HpcgnnError(f"{name}={fraction} of {len(nodes):,} labelled nodes is less than one.")
    return Split(*(np.sort(part) for part in np.split(nodes, [train, train + val])))
