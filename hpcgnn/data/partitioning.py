"""Dividing a graph's nodes among workers with METIS. It depends on the edges alone."""

import numpy as np
import pymetis
import scipy.sparse as sp

from hpcgnn.data.rows import release, row_blocks

_EDGES_WORTH_A_NODE = 128
"""A node's dense products and activations cost about as much as this many of its edges."""
_FEWEST_NODES_A_WORKER = 8
_MOST_EDGES_SEEN, _FEWEST_SEEN_A_NODE = 1 << 22, 3
"""METIS needs some 100 bytes an edge, so it sees a sample of a large graph's."""


def assign_owners(adjacency: sp.csr_array, workers: int) -> np.ndarray:
    """Each node's worker. They get equal work, with few edges between them, and none is idle."""
    nodes = adjacency.shape[0]
    if nodes >= _FEWEST_NODES_A_WORKER * workers:
        links = _sampled_links(adjacency)
        _, parts = pymetis.part_graph(
            workers,
            pymetis.CSRAdjacency(links.indptr.astype(np.int64), links.indices.astype(np.int64)),
            vweights=_EDGES_WORTH_A_NODE + np.diff(adjacency.indptr).astype(np.int64),
            recursive=True,
            options=pymetis.Options(seed=0),
        )
        owners = np.asarray(parts).astype(np.int16)
        if np.bincount(owners, minlength=workers).all():
            return owners
    return (np.arange(nodes) * workers // nodes).astype(np.int16)


def _sampled_links(adjacency: sp.csr_array) -> sp.csr_array:
    """Both ways, as METIS requires. A sample has about as many edges into each node."""
    nodes, generator = adjacency.shape[0], np.random.default_rng(0)
    is_whole = adjacency.nnz <= _MOST_EDGES_SEEN
    quota = nodes if is_whole else max(_MOST_EDGES_SEEN / nodes, _FEWEST_SEEN_A_NODE)
    pairs = []
    for block in row_blocks(adjacency):
        offsets = adjacency.indptr[block.start : block.stop + 1]
        lengths = np.diff(offsets)
        is_kept = generator.random(lengths.sum()) * lengths.repeat(lengths) < quota
        targets = np.arange(block.start, block.stop, dtype=np.int32).repeat(lengths)
        pairs.append([targets[is_kept], adjacency.indices[offsets[0] : offsets[-1]][is_kept]])
        release(adjacency.indices)
    ends = np.hstack(pairs)
    links = sp.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(nodes, nodes))
    return links + links.T
