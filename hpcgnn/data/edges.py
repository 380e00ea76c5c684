"""From a list of edges, as users give it, to the one form in which a graph holds them."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.rows import index_type
from hpcgnn.errors import HpcgnnError

MOST_EDGE_TYPES = 1000


class Edges(NamedTuple):
    """The fields of `Graph` that describe its edges."""

    adjacency: sp.csr_array
    edge_weight: np.ndarray | None = None
    edge_type: np.ndarray | None = None
    parallel_edges: np.ndarray | None = None


def adjacency_matrix(edge_index: np.ndarray, nodes: int, *, directed: bool) -> sp.csr_array:
    sources, targets = edge_index[:, edge_index[0] != edge_index[1]].astype(np.int32)
    matrix = sp.csr_array((np.ones(len(sources), bool), (targets, sources)), shape=(nodes, nodes))
    if not directed:
        matrix = matrix + matrix.T
    matrix.sum_duplicates()
    return matrix.astype(np.float32)


def merge_edges(
    edge_index: np.ndarray,
    nodes: int,
    *,
    directed: bool,
    weights: np.ndarray | None,
    types: np.ndarray | None,
    type_count: int,
) -> Edges:
    """Drop self-loops, and leave one edge for each source, target and type.

    An edge of weight w stands for w parallel edges, so repeats add up and a weight of 0 is no edge.
    Undirected edges are mirrored, unless all are listed both ways with equal weights already.
    """
    if weights is None and types is None:
        return Edges(adjacency_matrix(edge_index, nodes, directed=directed))
    if type_count > MOST_EDGE_TYPES:
        raise HpcgnnError(f"The edges have {type_count:,} types; the limit is {MOST_EDGE_TYPES:,}.")
    is_kept, stride = edge_index[0] != edge_index[1], max(type_count, 1)
    values = np.ones(is_kept.sum()) if weights is None else weights[is_kept].astype(np.float64)
    codes = 0 if types is None else types[is_kept].astype(np.int64)

    def summed(sources: np.ndarray, targets: np.ndarray) -> sp.csr_array:
        columns = sources.astype(np.int64) * stride + codes
        return sp.csr_array((values, (targets, columns)), shape=(nodes, nodes * stride))

    matrix = summed(*edge_index[:, is_kept])
    if not directed:
        mirror = summed(*edge_index[::-1, is_kept])
        matrix = (matrix + mirror) / (2 if _are_close(matrix, mirror) else 1)
    with np.errstate(over="ignore"):
        matrix = matrix.astype(np.float32)
    if not np.isfinite(matrix.data).all():
        raise HpcgnnError("An edge's weight is missing, infinite or too large for float32.")
    matrix.eliminate_zeros()

    sources, codes = np.divmod(matrix.indices, stride)
    index = index_type(matrix.nnz)
    pairs = (np.ones(matrix.nnz, np.int16), sources.astype(index), matrix.indptr.astype(index))
    parallel = sp.csr_array(pairs, shape=(nodes, nodes))
    parallel.sum_duplicates()
    return Edges(
        adjacency=parallel.astype(bool).astype(np.float32),
        edge_weight=None if weights is None else matrix.data,
        edge_type=None if types is None else codes.astype(np.int16),
        parallel_edges=None if parallel.nnz == matrix.nnz else parallel.data,
    )


def _are_close(first: sp.csr_array, second: sp.csr_array) -> bool:
    return (
        np.array_equal(first.indptr, second.indptr)
        and np.array_equal(first.indices, second.indices)
        and np.allclose(first.data, second.data, rtol=1e-4, atol=0)
    )
