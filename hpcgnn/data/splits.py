"""Which labelled nodes train, validate and test."""

from typing import NamedTuple

import numpy as np

from hpcgnn.data.graph import TEST, TRAIN, UNLABELLED, VAL, Graph
from hpcgnn.data.streams import Stream
from hpcgnn.errors import HpcgnnError

FEWEST_LABELS = 5
"""Below this, a fifth of the labelled nodes is no node."""


class Split(NamedTuple):
    """Sorted node numbers."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray


def random_split(graph: Graph, seed: int) -> Split:
    """⌊0.6N⌋, ⌊0.2N⌋ and the rest of the N labelled nodes, drawn uniformly."""
    labelled = Stream.SPLIT.generator(seed).permutation(np.flatnonzero(graph.labels != UNLABELLED))
    train, val = len(labelled) * 3 // 5, len(labelled) // 5
    return Split(*(np.sort(part) for part in np.split(labelled, [train, train + val])))


def given_split(graph: Graph, seed: int) -> Split:
    """The dataset's own split; where it has several, the seed picks one in rotation."""
    if not len(graph.given_splits):
        raise HpcgnnError("This graph has no split of its own. Use split=random.")
    codes = graph.given_splits[seed % len(graph.given_splits)]
    labelled = graph.labels != UNLABELLED
    return Split(*(np.flatnonzero((codes == code) & labelled) for code in (TRAIN, VAL, TEST)))
