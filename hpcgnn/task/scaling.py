"""Putting features on a common scale. No label is involved."""

from typing import Literal

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import FeatureMatrix, as_dense

Scaling = Literal["none", "max", "row", "standard"]


def scale_features(features: FeatureMatrix, scaling: Scaling) -> FeatureMatrix:
    """`max` and `row` keep sparse features sparse; `standard` makes them dense."""
    match scaling:
        case "max":
            largest = max(features.max(), -features.min()) or 1
            return (features / largest).astype(np.float32, copy=False)
        case "row":
            wide = features.astype(np.float64)
            factors = _inverse(np.sqrt((wide * wide).sum(axis=1)))
            return (sp.diags_array(factors, format="csr") @ wide).astype(np.float32)
        case "standard":
            centred = as_dense(features).astype(np.float64)
            centred -= centred.mean(axis=0)
            centred *= _inverse(centred.std(axis=0))
            return centred.astype(np.float32)
    return features


def _inverse(scales: np.ndarray) -> np.ndarray:
    return 1 / np.where(scales > 0, scales, 1)
