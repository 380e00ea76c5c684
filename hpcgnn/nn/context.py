"""The graph context: all that a layer may know about the graph, the device and the precision."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from hpcgnn.data.graph import FeatureMatrix, as_dense, density
from hpcgnn.kernels.batch_norm import batch_norm_across
from hpcgnn.kernels.dropout import dense_mask, sparse_mask
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.kernels.softmax_aggregation import softmax_aggregate
from hpcgnn.kernels.sparse import Pattern, SparseMatrix
from hpcgnn.nn.linear import Rows
from hpcgnn.nn.operators import Operator, neighbours

Memo = dict[Hashable, Any]

DENSEST_SPARSE_INPUT = 0.12
"""Above this share of non-zeros, a dense product is the faster one."""


@dataclass(frozen=True, eq=False)
class _Targets:
    nodes: np.ndarray
    nodes_on_device: Tensor
    rows: Tensor | None
    """Their places among the worker's rows, unless they are all of them."""
    constants: Memo = field(default_factory=dict)


class GraphContext:
    """A view of the graph from one worker.

    Every step that crosses from one node to another goes through these methods. Each takes a row
    for every node that the worker owns, and gives a row for each of the view's targets. So no
    layer knows how the graph is divided, and the last one works only for the nodes that are scored.
    """

    def __init__(
        self,
        adjacency: sp.csr_array,
        *,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
        dropout_seed: int = 0,
        partition: Partition | None = None,
    ) -> None:
        """Without a share, one worker owns the whole graph. The targets are all that it owns."""
        self.device, self.dtype = torch.device(device), dtype
        self.partition = partition or Partition(
            adjacency, np.zeros(adjacency.shape[0]), ProcessGroup(self.device)
        )
        self.epoch = 0
        self._adjacency, self._dropout_seed = adjacency, dropout_seed
        self._targets = self._all = _Targets(
            self.partition.nodes, self._moved(self.partition.nodes), None
        )
        self._memo: Memo | None = None

    def into(self, nodes: np.ndarray) -> Self:
        """The view whose targets are those of `nodes` that this worker owns."""
        rows = self.partition.rows_of(nodes)
        owned = self.partition.nodes[rows]
        return self._but(_targets=_Targets(owned, self._moved(owned), self._moved(rows)))

    def at(self, epoch: int, memo: Memo | None = None) -> Self:
        """The view for one pass. Passes with the same weights and input may share a memo."""
        return self._but(epoch=epoch, _memo=memo)

    @property
    def whole(self) -> Self:
        """The view whose targets are all nodes again."""
        return self._but(_targets=self._all)

    @property
    def unshared(self) -> Self:
        """The view for rows that differ between training and evaluation."""
        return self._but(_memo=None)

    @property
    def is_whole(self) -> bool:
        return self._targets is self._all

    @property
    def nodes(self) -> np.ndarray:
        """The targets' numbers in the whole graph."""
        return self._targets.nodes

    def input(self, features: FeatureMatrix) -> Rows:
        """The worker's rows of the whole graph's features, as the first layer takes them."""
        own = features if self.partition.group.size == 1 else features[self.partition.nodes]
        x: Rows
        if density(features) <= DENSEST_SPARSE_INPUT:
            x = SparseMatrix.of(own, self.device, self.dtype)
        else:
            x = torch.from_numpy(as_dense(own)).to(self.device, self.dtype)
        self._all.constants["input"] = x
        return x

    def is_input(self, x: Rows) -> bool:
        return x is self._all.constants.get("input")

    def constant[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """What depends on the graph, the input and the targets alone is computed once a run."""
        constants = self._targets.constants
        if key not in constants:
            constants[key] = compute()
        return constants[key]

    def once[Value](self, key: Hashable, compute: Callable[[Self], Value]) -> Value:
        """Compute for all nodes, where it can be once for validation and the next training step."""
        whole = self._but(_targets=self._all, _memo=None)
        if self._memo is None:
            return compute(whole)
        if key not in self._memo:
            with torch.enable_grad():
                self._memo[key] = compute(whole)
        return self._memo[key]

    def targets[AnyRows: (Tensor, Rows)](self, x: AnyRows) -> AnyRows:
        """The targets' own rows."""
        if (rows := self._targets.rows) is None:
            return x
        if isinstance(x, Tensor):
            return x.index_select(0, rows)
        whole, kept = x.pattern, self.partition.rows_of
        pattern, entries = self.constant(whole, lambda: whole.of_rows(kept(self.nodes)))
        return SparseMatrix(pattern, x.values.index_select(0, entries))

    def propagate(self, operator: Operator, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """S x for the operator's matrix S, or with [edges] `weights` in place of S's entries."""
        matrix = self._matrix(operator)
        if weights is not None:
            matrix = SparseMatrix(matrix.pattern, weights.to(x.dtype))
        return matrix @ self.partition.with_halo(x)

    def edge_sums(self, operator: Operator, *, source: Tensor, target: Tensor) -> Tensor:
        """One number for each edge: its source's plus its target's."""
        return self.edges(operator).sums(self.targets(target), self.partition.with_halo(source))

    def neighbour_softmax(self, operator: Operator, scores: Tensor) -> Tensor:
        """The softmax of [edges] scores over the edges into each node."""
        return self.edges(operator).row_softmax(scores)

    def softmax_aggregate(self, messages: Tensor, t: Tensor | None) -> Tensor:
        """Σⱼ softmaxⱼ(t·mⱼ) mⱼ over each node's neighbours, channel by channel."""
        return softmax_aggregate(self._matrix(neighbours), self.partition.with_halo(messages), t)

    def batch_norm(self, norm: nn.BatchNorm1d, compute: Callable[[Self], Tensor]) -> Tensor:
        """Normalise what `compute` gives for a view. Training takes the whole graph's sums."""
        if not norm.training and self._memo is None:
            return norm(compute(self))
        return self.targets(batch_norm_across(self.partition, norm, self.once(norm, compute)))

    def dropout[AnyRows: (Tensor, Rows)](
        self, x: AnyRows, probability: float, *, layer: int
    ) -> AnyRows:
        """This epoch's dropout of a layer, on the targets' rows."""
        if probability == 0:
            return x
        key, nodes = self.random_key(layer), self._targets.nodes_on_device
        if isinstance(x, Tensor):
            return x * dense_mask(key, nodes, x.shape[1], probability, x.dtype)
        mask = sparse_mask(key, nodes, x.pattern, probability, x.dtype)
        return SparseMatrix(x.pattern, x.values * mask)

    def random_key(self, *place: int) -> int:
        """63 bits that depend on the seed, the epoch and a place in the model."""
        sequence = np.random.SeedSequence([self._dropout_seed, self.epoch, *place])
        return int(sequence.generate_state(1, np.uint64)[0]) >> 1

    def edges(self, operator: Operator) -> Pattern:
        return self._matrix(operator).pattern

    def _matrix(self, operator: Operator) -> SparseMatrix:
        def build() -> SparseMatrix:
            block = self.partition.known_columns(
                sp.csr_array(operator(self._adjacency))[self.nodes]
            )
            return SparseMatrix.of(block, self.device, self.dtype)

        return self.constant(operator, build)

    def _moved(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _but(self, **changes: Any) -> Self:
        view = copy(self)
        vars(view).update(changes)
        return view
