"""How often an edge joins two nodes of one class."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import UNLABELLED


class Agreement(NamedTuple):
    edges: int
    """Those with a label at both ends."""
    share: float
    chance: float
    """The share if each node kept its degree, and the edges' ends were joined at random."""


def agreement(edges: sp.csr_array, of_rows: np.ndarray, of_columns: np.ndarray) -> Agreement:
    """From the labels of the rows' and the columns' nodes."""
    sources = of_columns.astype(np.int16)[edges.indices]
    targets = np.repeat(of_rows.astype(np.int16), np.diff(edges.indptr))
    is_known = (sources != UNLABELLED) & (targets != UNLABELLED)
    if not is_known.any():
        return Agreement(0, np.nan, np.nan)
    sources, targets = sources[is_known], targets[is_known]
    classes = int(max(sources.max(), targets.max())) + 1
    starts, ends = (np.bincount(side, minlength=classes) / len(side) for side in (sources, targets))
    return Agreement(len(sources), float(np.mean(sources == targets)), float(starts @ ends))
