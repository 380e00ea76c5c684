"""Putting features on a common scale. No label is involved."""

from typing import Literal, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import FeatureMatrix, as_dense
from hpcgnn.task.bins import Bins, Gather

Scaling = Literal["none", "max", "row", "standard", "bins"]


class Scaler(NamedTuple):
    """A scaling with what it measured on one graph, so that it treats any other graph alike.

    `max` divides by the largest magnitude, `row` gives each node length 1, `standard` standardises
    each feature, and `bins` encodes numeric columns as `Bins` says.
    """

    scaling: Scaling
    statistics: tuple[np.ndarray, ...] = ()

    @classmethod
    def fit(cls, features: FeatureMatrix, scaling: Scaling, gather: Gather = np.atleast_2d) -> Self:
        """With `gather`, `features` are one worker's rows, and all workers' are measured."""
        match scaling:
            case "max":
                largest = gather(np.array([features.max(), -features.min()])).max() or 1
                return cls(scaling, (np.array(largest, np.float32),))
            case "standard":
                nodes = gather(np.array(features.shape[:1])).sum()

                def mean(values: np.ndarray) -> np.ndarray:
                    return gather(values.sum(axis=0)).sum(axis=0) / nodes

                centred = as_dense(features).astype(np.float64)
                centred -= (means := mean(centred))
                centred -= mean(centred)
                variances = mean(np.square(centred, out=centred))
                return cls(scaling, (means, _inverse(np.sqrt(variances))))
            case "bins":
                return cls(scaling, tuple(Bins.fit(features, gather)))
        return cls(scaling)

    def apply(self, features: FeatureMatrix) -> FeatureMatrix:
        """Sparse features stay sparse, except under `standard`."""
        match self.scaling:
            case "max":
                return (features / self.statistics[0][()]).astype(np.float32, copy=False)
            case "row":
                wide = features.astype(np.float64)
                factors = _inverse(np.sqrt((wide * wide).sum(axis=1)))
                return (sp.diags_array(factors, format="csr") @ wide).astype(np.float32)
            case "standard":
                means, factors = self.statistics
                centred = as_dense(features) - means
                centred *= factors
                return centred.astype(np.float32)
            case "bins":
                return Bins(*self.statistics).apply(features)
        return features


def scale_features(features: FeatureMatrix, scaling: Scaling) -> FeatureMatrix:
    return Scaler.fit(features, scaling).apply(features)


def _inverse(scales: np.ndarray) -> np.ndarray:
    return 1 / np.where(scales > 0, scales, 1)
