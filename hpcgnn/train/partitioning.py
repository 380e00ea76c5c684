"""Dividing a graph's nodes among workers. It depends on the edges alone."""

import numpy as np
import scipy.sparse as sp
import torch

from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.registry import SPARSE_PENALTY

_SMOOTHING_STEPS = (64, 32, 16, 8, 8, 4, 4, 2, 2)


def agreed_owners(adjacency: sp.csr_array, group: ProcessGroup, width: int) -> np.ndarray:
    """The leader's division, since other processors could round their way to another one."""
    if group.size == 1:
        return np.zeros(adjacency.shape[0], np.int32)
    owners = assign_owners(adjacency, group.size if group.is_main else 1, width)
    return group.sum_(torch.from_numpy(owners).to(group.device)).cpu().numpy()


def assign_owners(adjacency: sp.csr_array, workers: int, width: int) -> np.ndarray:
    """Each node's worker. Each gets an equal part of the work, and at least one node."""
    owners = np.zeros(adjacency.shape[0], np.int32)
    # For each channel, a node costs three dense products and each of its edges two sparse ones.
    work = 3.0 * width + 2.0 * SPARSE_PENALTY * np.diff(adjacency.indptr)
    groups = [(np.arange(len(owners)), 0, workers)]
    while groups:
        nodes, first, count = groups.pop()
        owners[nodes] = first
        if count > 1:
            half = count // 2
            is_low = _bisect(adjacency[nodes][:, nodes], work[nodes], half, count)
            groups += [(nodes[is_low], first, half), (nodes[~is_low], first + half, count - half)]
    return owners


def _bisect(adjacency: sp.csr_array, work: np.ndarray, low: int, total: int) -> np.ndarray:
    """The nodes for `low` of `total` workers, with few edges to the rest.

    Values are averaged over neighbours until a community's agree, and are split where the work is
    even. Averaging the two sides' signs, ever more briefly, then straightens the border.
    """
    nodes = len(work)
    links = adjacency + adjacency.T + sp.eye_array(nodes, dtype=np.float32)
    degrees = links.sum(axis=1)

    def sides(values: np.ndarray) -> np.ndarray:
        for steps in _SMOOTHING_STEPS:
            for _ in range(steps):
                values = links @ values / degrees
            order = np.argsort(values, kind="stable")
            fair = np.searchsorted(np.cumsum(work[order]), work.sum() * low / total, side="right")
            values = np.ones(nodes, np.float32)
            values[order[: np.clip(fair, low, nodes - (total - low))]] = -1
        return values

    # Random values find communities. Averaging is too slow for long, thin graphs such as roads.
    at_random = np.random.default_rng(0).standard_normal(nodes, dtype=np.float32)
    by_distance = np.argsort(sp.csgraph.reverse_cuthill_mckee(links, True)).astype(np.float32)
    divisions = map(sides, (at_random, by_distance))
    return max(divisions, key=lambda signs: signs @ (links @ signs)) < 0
