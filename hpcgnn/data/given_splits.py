"""A split that comes with the data, as masks, columns or lists of nodes."""

import re
from collections.abc import Mapping

import numpy as np

from hpcgnn.data.graph import TEST, TRAIN, UNLABELLED, UNUSED, VAL
from hpcgnn.errors import HpcgnnError

PART_NAMES = {TRAIN: "train", VAL: "val", TEST: "test"}
PART_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}

_PART = re.compile(r"(?:is|in|mask|idx)?(.*?)(?:masks?|idx|index|indices|ids?|nodes|set)?")
_TRAINING_NODES_FOR_EACH_DRAWN = 5


def part_named(name: str) -> int | None:
    """The part of a split that a name such as `train_mask`, `is_test` or `idx_val` stands for."""
    match = _PART.fullmatch(re.sub(r"[\W_]", "", name).lower())
    return PART_WORDS.get(match[1]) if match else None


def codes_from_masks(masks: Mapping[str, np.ndarray]) -> np.ndarray:
    """`Graph.given_splits` from named masks of [splits, nodes]. One of a single row serves all."""
    names = ", ".join(masks)
    if len({len(mask) for mask in masks.values()} - {1}) > 1:
        raise HpcgnnError(f"{names} hold different numbers of splits.")
    alike = np.broadcast_arrays(*masks.values())
    codes = np.full(alike[0].shape, UNUSED, np.int8)
    for name, mask in zip(masks, alike, strict=True):
        part = part_named(name)
        if len(shared := np.argwhere(mask & (codes != UNUSED) & (codes != part))):
            raise HpcgnnError(f"Node {shared[0, 1]} is in more than one of {names}.")
        codes[mask] = part
    return codes


def completed(codes: np.ndarray, labels: np.ndarray, origin: str) -> list[str]:
    """Check a split, and draw validation nodes into it if it has none. Returns a note if so."""
    is_labelled, notes = labels != UNLABELLED, []
    if not (codes == VAL).any():
        for split in codes:
            split[_held_out(np.flatnonzero((split == TRAIN) & is_labelled), labels)] = VAL
        notes.append("The split has no validation nodes, so a fifth of train was drawn for them.")
    for code in (TEST, TRAIN, VAL):
        if not ((codes == code) & is_labelled).any(axis=1).all():
            raise HpcgnnError(
                f"{origin} puts no labelled node in {PART_NAMES[code]}. "
                "To do without this split, use --ignore."
            )
    return notes


def _held_out(training: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Every fifth node in the order of classes, so that a rare class is validated too."""
    shuffled = np.random.default_rng(0).permutation(training)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    return by_class[1::_TRAINING_NODES_FOR_EACH_DRAWN]


def codes_by_time(times: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The earliest 60% of the labelled nodes, the next 20% and the rest, never parting a tie."""
    is_labelled = labels != UNLABELLED
    moments, counts = np.unique(times[is_labelled], return_counts=True)
    if len(moments) < 3:
        raise HpcgnnError(
            f"A split by time needs labelled nodes at three times, and they are at {len(moments)}."
        )
    shares = counts.cumsum() / counts.sum()
    last_train = int(np.abs(shares[:-2] - 0.6).argmin())
    halfway = (1 + shares[last_train]) / 2
    last_val = last_train + 1 + int(np.abs(shares[last_train + 1 : -1] - halfway).argmin())
    parts = [~is_labelled, times <= moments[last_train], times <= moments[last_val]]
    return np.select(parts, [UNUSED, TRAIN, VAL], TEST)[None]
