"""Numeric columns as ramps between their quantiles, which a first layer then embeds.

Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep Learning",
2022, call it piecewise linear encoding.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import FeatureMatrix, as_dense

BINS, MOST_COLUMNS = 16, 32
_LEAST_FILLED = 0.1
"""A column with a smaller share of non-zeros is taken for a word's or a category's."""

Gather = Callable[[np.ndarray], np.ndarray]
"""Stacks the array that each worker gives it."""


class Bins(NamedTuple):
    """Each ramp rises from 0 to 1 as its column goes from its low to its high."""

    columns: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    @classmethod
    def fit(cls, features: FeatureMatrix, gather: Gather) -> Self:
        """The fullest columns that have more than two values get ramps."""
        nodes = gather(np.array(features.shape[:1])).sum()
        filled = gather(np.asarray((features != 0).sum(axis=0))).sum(axis=0)
        ramps: list[np.ndarray] = []
        for column in np.argsort(-filled, kind="stable")[: 2 * MOST_COLUMNS]:
            if filled[column] < _LEAST_FILLED * nodes or len(ramps) == MOST_COLUMNS:
                break
            knots = _quantiles(as_dense(features[:, [column]])[:, 0], nodes, gather)
            if len(knots) > 2:
                ramps.append(np.stack([np.full(len(knots) - 1, column), knots[:-1], knots[1:]]))
        columns, lows, highs = np.hstack([np.empty((3, 0)), *ramps])
        return cls(columns.astype(np.int64), lows, highs)

    def apply(self, features: FeatureMatrix) -> FeatureMatrix:
        """The other columns come first, as they are."""
        if not len(self.columns):
            return features
        others = features[:, np.setdiff1d(np.arange(features.shape[1]), self.columns)]
        ramps = np.empty((features.shape[0], len(self.columns)), np.float32)
        for column in np.unique(self.columns):
            own = self.columns == column
            rises = as_dense(features[:, [column]]) - self.lows[own]
            ramps[:, own] = np.clip(rises / (self.highs - self.lows)[own], 0, 1)
        if isinstance(others, np.ndarray):
            return np.hstack([others, ramps])
        return sp.hstack([others, sp.csr_array(ramps)], format="csr")


def _quantiles(values: np.ndarray, nodes: int, gather: Gather) -> np.ndarray:
    """The distinct ones, found by bisection, so that workers exchange counts and no values."""
    keys = np.sort(_in_order(values.astype(np.float32).view(np.int32))).astype(np.int64)
    ranks = np.arange(BINS + 1) * (nodes - 1) // BINS
    low, high = np.full(BINS + 1, -(2**31)), np.full(BINS + 1, 2**31 - 1)
    for _ in range(32):
        middle = (low + high) // 2
        is_enough = gather(np.searchsorted(keys, middle, side="right")).sum(axis=0) > ranks
        low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
    return np.unique(_in_order(low.astype(np.int32)).view(np.float32))


def _in_order(bits: np.ndarray) -> np.ndarray:
    """Floats' bits as integers that sort as the floats do, and back again."""
    return np.where(bits < 0, bits ^ np.int32(2**31 - 1), bits)
