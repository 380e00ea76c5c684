"""Nodes' degrees as features. Layers that normalise over neighbours cannot see them otherwise."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from hpcgnn.data.graph import Graph
from hpcgnn.nn.relations import Relations


class DegreeFeatures(NamedTuple):
    """For each relation, a node's number of edges and their total weight, as standardised logs."""

    units: np.ndarray
    """Each relation's mean weight, so that the weights' own unit does not matter."""
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def fit(cls, graph: Graph, relations: Relations) -> Self:
        matrices = relations.matrices(graph)
        units = np.array([m.data.mean(dtype=np.float64) if m.nnz else 1 for m in matrices])
        logs = _logs(matrices, units, relations.is_weighted)
        deviations = logs.std(axis=0)
        return cls(units, logs.mean(axis=0), np.where(deviations > 1e-6, deviations, 1))

    def added_to(self, graph: Graph, relations: Relations) -> Graph:
        logs = _logs(relations.matrices(graph), self.units, relations.is_weighted)
        columns = ((logs - self.means) / self.deviations).astype(np.float32)
        if isinstance(graph.features, np.ndarray):
            return replace(graph, features=np.hstack([graph.features, columns]))
        return replace(graph, features=sp.hstack([graph.features, columns], format="csr"))


def _logs(matrices: list[sp.csr_array], units: np.ndarray, is_weighted: bool) -> np.ndarray:
    degrees = [np.diff(matrix.indptr) for matrix in matrices]
    if is_weighted:
        degrees += [m.sum(axis=1) / unit for m, unit in zip(matrices, units, strict=True)]
    return np.log1p(np.column_stack(degrees))
