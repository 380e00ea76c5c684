"""A graph as a table: each node's features beside summaries of its neighbourhood."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from hpcgnn.data.graph import FeatureMatrix, Graph, as_dense
from hpcgnn.nn.operators import neighbour_mean
from hpcgnn.nn.relations import Relations
from hpcgnn.registry import TreeCost
from hpcgnn.task.streams import Stream
from hpcgnn.task.task import Task
from hpcgnn.train.settings import Settings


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
            averaging = sp.diags_array(1 / degrees.clip(min=1)) @ adjacency
            values = np.column_stack([as_dense(features[:, self.spread]), projected, degrees])
            means = averaging @ values
            deviations = np.sqrt((averaging @ values**2 - means**2).clip(min=0))
            parts += [degrees, adjacency.sum(axis=0), deviations, means]
            for _ in range(1, self.hops):
                parts.append(averaging @ parts[-1])
            if not self.relations.is_plain:
                parts += [self._of_relation(m, values) for m in self.relations.matrices(graph)]
        return np.column_stack(parts).astype(np.float32, copy=False)

    def _of_relation(self, matrix: sp.csr_array, values: np.ndarray) -> np.ndarray:
        """The number of edges, their total and largest weight, and neighbours' weighted means."""
        parts = [np.diff(matrix.indptr)]
        if self.relations.is_weighted:
            parts += [matrix.sum(axis=1), matrix.max(axis=1).toarray()]
        return np.column_stack([*parts, neighbour_mean(matrix) @ values]).astype(np.float32)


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
