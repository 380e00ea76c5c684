"""Bringing a column of numbers to a scale near 1. No label is involved."""

from typing import Self

import numpy as np
import scipy

from hpcgnn.data.records import Array, Record

_HEAVY_KURTOSIS = 10
"""A normal column has 3 and an exponential one 9."""
_FARTHEST = 1e4
"""No value that a column was fitted on lies further out than the root of their number."""


class Ranks(Record):
    values: Array
    counts: Array

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        distinct, counts = np.unique(values, return_counts=True)
        with np.errstate(over="ignore"):
            narrow = distinct.astype(np.float32)
        return cls(
            values=narrow if (narrow == distinct).all() else distinct,
            counts=counts.astype(np.min_scalar_type(counts.max())),
        )

    def quantiles(self, values: np.ndarray) -> np.ndarray:
        counts = self.counts.astype(np.int64)
        known = (counts.cumsum() - counts / 2) / counts.sum()
        # Sorted values are looked up many times faster.
        order, quantiles = values.argsort(), np.empty_like(values)
        quantiles[order] = np.interp(values[order], self.values, known)
        return quantiles


class Rescaler(Record):
    """(x / largest - mean) / deviation, where x is the value, or comes from its rank."""

    how: str
    keeps_zeros: bool = False
    ranks: Ranks | None = None
    largest: float = 1
    mean: float = 0
    deviation: float = 1
    constant: float | None = None
    """What a column that never varied becomes, whatever it holds later."""

    @classmethod
    def fit(cls, values: np.ndarray) -> Rescaler:
        """From finite values in float64."""
        is_set = values != 0
        if (values[is_set] == 1).all():
            return cls(how="0 or 1", constant=values[0] if np.ptp(values) == 0 else None)
        if 2 * is_set.sum() >= len(values):
            if not _has_heavy_tails(values):
                return _standardiser(values, "standardised")
            ranks = Ranks.fit(values)
            scores = scipy.special.ndtri(ranks.quantiles(values))
            return _standardiser(scores, "heavy-tailed, so ranked and standardised", ranks)
        sizes, how, size_ranks = np.abs(values[is_set]), "mostly 0, scaled", None
        if _has_heavy_tails(sizes):
            size_ranks, how = Ranks.fit(sizes), "mostly 0 and heavy-tailed, so ranked and scaled"
            sizes = size_ranks.quantiles(sizes)
        largest = sizes.max()
        deviation = np.sqrt(np.mean((sizes / largest) ** 2))
        return cls(
            how=how, keeps_zeros=True, ranks=size_ranks, largest=largest, deviation=deviation
        )

    def transform(self, values: np.ndarray) -> np.ndarray:
        if self.constant is not None:
            return np.full_like(values, self.constant)
        if self.ranks is not None and self.keeps_zeros:
            values = np.sign(values) * self.ranks.quantiles(np.abs(values))
        elif self.ranks is not None:
            values = scipy.special.ndtri(self.ranks.quantiles(values))
        with np.errstate(over="ignore"):
            scaled = (values / self.largest - self.mean) / self.deviation
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)


def _standardiser(values: np.ndarray, how: str, ranks: Ranks | None = None) -> Rescaler:
    if values.min() == values.max():
        return Rescaler(how=how, constant=0)
    # Squares of very large or small values leave float64's range.
    largest = np.abs(values).max()
    values = values / largest
    return Rescaler(
        how=how, ranks=ranks, largest=largest, mean=values.mean(), deviation=values.std()
    )


def _has_heavy_tails(values: np.ndarray) -> bool:
    scores = _standardiser(values, "").transform(values)
    return bool(np.square(np.square(scores)).mean() > _HEAVY_KURTOSIS)
