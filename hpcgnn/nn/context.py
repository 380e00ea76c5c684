"""The graph context: all that a layer may know about the graph, the device and the precision."""

from typing import TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from hpcgnn.data.graph import FeatureMatrix, as_dense, density
from hpcgnn.nn.dropout import dense_mask, sparse_mask
from hpcgnn.nn.linear import Rows
from hpcgnn.nn.operators import Operator, neighbours
from hpcgnn.nn.softmax_aggregation import softmax_aggregate
from hpcgnn.nn.sparse import SparseMatrix

AnyRows = TypeVar("AnyRows", Tensor, Rows)

DENSEST_SPARSE_INPUT = 0.12
"""Above this share of non-zeros, a dense product is the faster one."""


class GraphContext:
    """The whole graph on one device.

    Every step that crosses from one node to another goes through these methods, so a context
    that holds a part of the graph can replace this one without a change to any layer.
    """

    def __init__(
        self,
        adjacency: sp.csr_array,
        *,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
        dropout_seed: int = 0,
    ) -> None:
        self.device = torch.device(device)
        self.dtype = dtype
        self.nodes = torch.arange(adjacency.shape[0], device=device)
        self.epoch = 0
        self._adjacency = adjacency
        self._dropout_seed = dropout_seed
        self._matrices: dict[Operator, SparseMatrix] = {}

    def input(self, features: FeatureMatrix) -> Rows:
        """Node features as the first layer takes them."""
        if density(features) <= DENSEST_SPARSE_INPUT:
            return SparseMatrix.of(features, self.device, self.dtype)
        return torch.from_numpy(as_dense(features)).to(self.device, self.dtype)

    def propagate(self, operator: Operator, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """S x for the operator's matrix S, or with [edges] `weights` in place of S's entries."""
        matrix = self._matrix(operator)
        if weights is not None:
            matrix = SparseMatrix(matrix.pattern, weights.to(x.dtype))
        return matrix @ x

    def edge_sums(self, operator: Operator, *, source: Tensor, target: Tensor) -> Tensor:
        """One number for each edge: its source's plus its target's."""
        pattern = self._matrix(operator).pattern
        return source.index_select(0, pattern.columns) + target.index_select(0, pattern.rows)

    def neighbour_softmax(self, operator: Operator, scores: Tensor) -> Tensor:
        """The softmax of [edges] scores over the edges into each node."""
        return self._matrix(operator).pattern.row_softmax(scores)

    def softmax_aggregate(self, messages: Tensor, t: Tensor | None) -> Tensor:
        """Σⱼ softmaxⱼ(t·mⱼ) mⱼ over each node's neighbours, channel by channel."""
        return softmax_aggregate(self._matrix(neighbours), messages, t)

    def batch_norm(self, norm: nn.Module, x: Tensor) -> Tensor:
        """Apply `norm` with the sums of the whole graph."""
        return norm(x)

    def dropout(
        self, x: AnyRows, probability: float, *, layer: int, rows: Tensor | None = None
    ) -> AnyRows:
        """This epoch's dropout of a layer, on all nodes or on those in `rows`."""
        if probability == 0:
            return x
        sequence = np.random.SeedSequence([self._dropout_seed, self.epoch, layer])
        key = int(sequence.generate_state(1, np.uint64)[0]) >> 1
        nodes = self.nodes if rows is None else rows
        if isinstance(x, Tensor):
            return x * dense_mask(key, nodes, x.shape[1], probability, x.dtype)
        mask = sparse_mask(key, nodes, x.pattern, probability, x.dtype)
        return SparseMatrix(x.pattern, x.values * mask)

    def _matrix(self, operator: Operator) -> SparseMatrix:
        if operator not in self._matrices:
            matrix = SparseMatrix.of(operator(self._adjacency), self.device, self.dtype)
            self._matrices[operator] = matrix
        return self._matrices[operator]
