"""Which labelled nodes train, validate and test."""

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


def random_split(graph: Graph, seed: int) -> Split:
    """⌊0.6N⌋, ⌊0.2N⌋ and the rest of the N labelled nodes, drawn uniformly."""
    labelled = np.flatnonzero(graph.labels != UNLABELLED)
    return _cut(Stream.SPLIT.generator(seed).permutation(labelled))


def stratified_split(graph: Graph, seed: int) -> Split:
    """The same sizes, with each class spread over the parts in proportion, to within a node or two.

    Unlike the other splits, it reads every label in order to draw the parts.
    """
    generator = Stream.SPLIT.generator(seed)
    labelled = generator.permutation(np.flatnonzero(graph.labels != UNLABELLED))
    by_class = labelled[np.argsort(graph.labels[labelled], kind="stable")]
    labels = graph.labels[by_class]
    rank_in_class = np.arange(len(labels)) - np.searchsorted(labels, labels)
    place = (rank_in_class + 0.5) / np.bincount(labels)[labels]
    return _cut(by_class[np.argsort(place, kind="stable")])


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


SPLITS = {"random": random_split, "stratified": stratified_split, "given": given_split}


def rare_classes(labels: np.ndarray, classes: int) -> np.ndarray:
    """[classes], true for each that occurs with under a third of an even share."""
    counts = np.bincount(labels[labels != UNLABELLED], minlength=classes)
    return (counts > 0) & (counts * classes < _RARE_PART_OF_AN_EVEN_SHARE * counts.sum())


def _cut(nodes: np.ndarray) -> Split:
    train, val = len(nodes) * 3 // 5, len(nodes) // 5
    return Split(*(np.sort(part) for part in np.split(nodes, [train, train + val])))
