"""Dividing a graph's nodes among workers. It depends on the edges alone."""

import numpy as np
import scipy.sparse as sp

from hpcgnn.train.cost import SPARSE_PENALTY


def assign_owners(adjacency: sp.csr_array, workers: int, width: int) -> np.ndarray:
    """Each node's worker. Each gets an equal part of the work, and at least one node.

    The parts are runs of the reverse Cuthill-McKee order, in which neighbours lie close together.
    """
    nodes = adjacency.shape[0]
    owners = np.zeros(nodes, np.int32)
    if workers == 1:
        return owners
    order = sp.csgraph.reverse_cuthill_mckee(adjacency)
    # For each channel, a node costs three dense products and each of its edges two sparse ones.
    work = np.cumsum(3 * width + 2 * SPARSE_PENALTY * np.diff(adjacency.indptr)[order].astype(int))
    start = 0
    for worker in range(1, workers):
        fair = np.searchsorted(work, work[-1] * worker / workers, side="right")
        start = int(np.clip(fair, start + 1, nodes - workers + worker))
        owners[order[start:]] = worker
    return owners
