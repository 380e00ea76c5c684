"""A graph as a table: each node's features beside summaries of its neighbourhood."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from hpcgnn.data.graph import FeatureMatrix, Graph, as_dense
from hpcgnn.nn.relations import Relations
from hpcgnn.registry import TreeCost
from hpcgnn.task.streams import Stream
from hpcgnn.task.task import Task
from hpcgnn.train.settings import Settings

_ROUNDING = 1e-12
"""A variance below this share of the squared mean is what rounding left of 0."""


class Aggregates(NamedTuple):
    """Wide features are narrowed first, so the table's width has a bound whatever theirs is."""

    hops: int
    own: np.ndarray
    """The features that the table has as they are."""
    spread: np.ndarray
    """The features that are summarised over neighbours."""
    components: np.ndarray
    """[features, components]. Where not all features are spread, these stand for the others."""
    relations: Relations = Relations()

    @classmethod
    def fit(cls, task: Task, features: FeatureMatrix, settings: Settings) -> Self:
        width, hops = features.shape[1], settings.hops
        relations = Relations.fit(task.graph, settings.direction) if hops else Relations()
        if width <= TreeCost.SPREAD:
            every = np.arange(width)
            return cls(hops, every, every, np.zeros((width, 0), np.float32), relations)
        ranked = np.argsort(-_separation(features[task.train.nodes], task), kind="stable")
        half = TreeCost.SPREAD // 2
        seed = Stream.INITIALISATION.key(task.seed) % 2**32
        # Rounding depends on the number of threads, and a split between two values could follow it.
        with threadpool_limits(1, user_api="blas"):
            components = randomized_svd(features, half, random_state=seed)[2].T
        return cls(hops, ranked[: TreeCost.OWN], ranked[:half], components, relations)

    def table(self, graph: Graph, features: FeatureMatrix) -> np.ndarray:
        """Own features; with hops, also degrees, neighbours' deviations, and each hop's means.

        Those take all edges alike. Where they differ, each relation gets columns of its own too.
        """
        with threadpool_limits(1, user_api="blas"):
            projected = features @ self.components
        parts = [as_dense(features[:, self.own]), projected]
        if self.hops:
            graph = self.relations.aligned(graph)
            adjacency = self.relations.links(graph)
            degrees = adjacency.sum(axis=1)
            values = np.column_stack([as_dense(features[:, self.spread]), projected, degrees])
            means = _means(adjacency, values)
            variances = _means(adjacency, np.square(values, dtype=np.float64)) - means**2
            deviations = np.sqrt(np.where(variances > _ROUNDING * means**2, variances, 0))
            parts += [degrees, adjacency.sum(axis=0), deviations, means.astype(np.float32)]
            for _ in range(1, self.hops):
                parts.append(_means(adjacency, parts[-1]).astype(np.float32))
            if not self.relations.is_plain:
                parts += [self._of_relation(m, values) for m in self.relations.matrices(graph)]
        return _in_float32(parts)

    def _of_relation(self, matrix: sp.csr_array, values: np.ndarray) -> np.ndarray:
        """The number of edges, their total and largest weight, and neighbours' weighted means."""
        parts = [np.diff(matrix.indptr)]
        if self.relations.is_weighted:
            parts += [_totals(matrix), matrix.max(axis=1).toarray()]
        return _in_float32([*parts, _means(matrix, values)])


def _means(matrix: sp.csr_array, values: np.ndarray) -> np.ndarray:
    """Summed in float64. In float32, the order of the nodes would decide between equal means."""
    totals = _totals(matrix)
    return matrix @ values.astype(np.float64) / np.where(totals > 0, totals, 1)[:, None]


def _totals(matrix: sp.csr_array) -> np.ndarray:
    return matrix @ np.ones(matrix.shape[1])


def _in_float32(columns: list[np.ndarray]) -> np.ndarray:
    return np.hstack([part.reshape(len(part), -1) for part in columns], dtype=np.float32)


def _separation(rows: FeatureMatrix, task: Task) -> np.ndarray:
    """The share of each feature's variance that lies between the classes of the training nodes."""
    nodes, labels = len(task.train.labels), task.train.labels
    rows = rows.astype(np.float64)
    members = sp.csr_array((np.ones(nodes), (labels, np.arange(nodes))), (task.classes, nodes))
    sums = sp.csr_array(members @ rows)
    of_mean = sums.sum(axis=0) ** 2 / nodes
    between = (sums * sums).T @ (1 / members.sum(axis=1).clip(min=1)) - of_mean
    total = (rows * rows).sum(axis=0) - of_mean
    return np.divide(between, total, out=np.zeros_like(total), where=total > 1e-9 * of_mean)
