"""A graph's edges, divided into the sets that a model treats apart. It needs no torch."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import Graph
from hpcgnn.data.info import GraphSize
from hpcgnn.data.rows import offsets_of, release, row_blocks

MOST_RELATIONS = 8
"""In one direction. Each costs a whole layer, so beyond this the rarest share the last one."""


class Relations(NamedTuple):
    """What a model learnt of its training graph's edges, so that it reads any other graph alike.

    Each edge type is a relation, and so are its negative weights and, if asked for, its reverse.
    The defaults stand for a graph with none of these.
    """

    is_weighted: bool = False
    type_names: tuple[str, ...] = ()
    of_kinds: tuple[int, ...] = (0, -1)
    """The relation of each type's positive and then negative edges, or -1 if there were none."""
    reverses: bool = False

    @classmethod
    def fit(cls, graph: Graph, direction: str = "forward") -> Self:
        names = graph.edge_type_names
        relations = cls(graph.edge_weight is not None, names)
        if _has_values(graph) and graph.adjacency.nnz:
            counts = _count_kinds(graph)
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            of_kinds = np.where(counts > 0, ranks.clip(max=MOST_RELATIONS - 1), -1)
            relations = relations._replace(of_kinds=tuple(of_kinds.tolist()))
        return relations._replace(reverses=direction == "both" and relations.is_one_way(graph))

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> Self:
        return (
            cls._make(tuple(f) if isinstance(f, list) else f for f in fields) if fields else cls()
        )

    @property
    def size(self) -> int:
        return (max(self.of_kinds) + 1) * (2 if self.reverses else 1)

    @property
    def is_plain(self) -> bool:
        """Whether all edges are alike."""
        return not (self.is_weighted or self.type_names or self.reverses)

    def aligned(self, graph: Graph) -> Graph:
        """The graph with the edge values that the model knows, and its types in their order."""
        return graph.with_edges_like(is_weighted=self.is_weighted, type_names=self.type_names)

    def is_one_way(self, graph: Graph) -> bool:
        """Whether some edge lacks an equal one in the other direction."""
        return any((matrix != matrix.T).nnz for matrix in self.matrices(graph))

    def links(self, graph: Graph) -> sp.csr_array:
        """[nodes, nodes], with 1 at (target, source) for each edge and each reverse in use."""
        adjacency = self.aligned(graph).adjacency
        return adjacency.maximum(adjacency.T) if self.reverses else adjacency

    def matrices(self, graph: Graph) -> list[sp.csr_array]:
        """Each relation's [nodes, nodes] matrix, with a positive weight at (target, source)."""
        graph = self.aligned(graph)
        forward = [graph.adjacency]
        if _has_values(graph):
            relation = self._of_edges(graph)
            forward = [
                _matrix_of(graph, np.flatnonzero(relation == number))
                for number in range(max(self.of_kinds) + 1)
            ]
        return forward + [matrix.T.tocsr() for matrix in forward if self.reverses]

    def count_unknown(self, graph: Graph) -> int:
        """Edges whose weight has a sign that none of their type had in training."""
        return int((self._of_edges(self.aligned(graph)) < 0).sum()) if self.is_weighted else 0

    def _of_edges(self, graph: Graph) -> np.ndarray:
        of_kinds = np.full(2 * max(len(self.type_names), 1), -1, np.int8)
        of_kinds[: len(self.of_kinds)] = self.of_kinds
        return of_kinds[_kinds(graph)]


def most_relations(size: GraphSize, direction: str) -> int:
    """For the estimates of time and memory."""
    kinds = max(size.edge_types, 1) * (2 if size.is_signed else 1)
    return min(kinds, MOST_RELATIONS) * (2 if direction == "both" else 1)


def _has_values(graph: Graph) -> bool:
    return graph.edge_weight is not None or graph.edge_type is not None


def _matrix_of(graph: Graph, edges: np.ndarray) -> sp.csr_array:
    """Of the edges at these places in `edge_index`, which has the order of a matrix already."""
    sources, offsets = graph.adjacency.indices, graph.adjacency.indptr
    if (counts := graph.parallel_edges) is not None:
        sources, offsets = sources.repeat(counts), offsets_of(counts)[offsets]
    weights = np.ones(len(edges), "f4") if graph.edge_weight is None else graph.edge_weight[edges]
    parts = np.abs(weights), sources[edges], edges.searchsorted(offsets).astype(offsets.dtype)
    matrix = sp.csr_array(parts, graph.adjacency.shape)
    matrix.sum_duplicates()
    return matrix


def _kinds(graph: Graph, edges: slice = slice(None)) -> np.ndarray:
    types = 0 if graph.edge_type is None else graph.edge_type[edges]
    is_negative = 0 if graph.edge_weight is None else graph.edge_weight[edges] < 0
    return np.asarray(2 * types + is_negative)


def _count_kinds(graph: Graph) -> np.ndarray:
    arrays = [array for array in (graph.edge_type, graph.edge_weight) if array is not None]
    counts = np.zeros(2 * max(len(graph.edge_type_names), 1), np.int64)
    for block in row_blocks(arrays[0]):
        counts += np.bincount(_kinds(graph, block), minlength=len(counts))
        for array in arrays:
            release(array)
    return counts
