"""Bringing a column of numbers to a scale near 1. No label is involved."""

import numpy as np
from scipy.special import ndtri

_HEAVY_KURTOSIS = 10
"""A normal column has 3 and an exponential one 9."""


def rescaled(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Finite values on their new scale, and what was done to them."""
    is_set = values != 0
    if (values[is_set] == 1).all():
        return values, "0 or 1"
    if 2 * is_set.sum() >= len(values):
        if _has_heavy_tails(values):
            normal_scores = ndtri(_quantiles(values))
            return _standardised(normal_scores), "heavy-tailed, so ranked and standardised"
        return _standardised(values), "standardised"
    sizes, how = np.abs(values[is_set]), "mostly 0, scaled"
    if _has_heavy_tails(sizes):
        sizes, how = _quantiles(sizes), "mostly 0 and heavy-tailed, so ranked and scaled"
    sizes /= sizes.max()
    scaled = np.sign(values)
    scaled[is_set] *= sizes / np.sqrt(np.mean(sizes**2))
    return scaled, how


def _standardised(values: np.ndarray) -> np.ndarray:
    if values.min() == values.max():
        return np.zeros_like(values)
    # Squares of very large or small values leave float64's range.
    values = values / np.abs(values).max()
    return (values - values.mean()) / values.std()


def _has_heavy_tails(values: np.ndarray) -> bool:
    return bool(np.square(np.square(_standardised(values))).mean() > _HEAVY_KURTOSIS)


def _quantiles(values: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(values))[places]
