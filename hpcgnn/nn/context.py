"""The graph context: all that a layer may know about the graph, the device and the precision."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from hpcgnn.data.graph import FeatureMatrix, as_dense, density
from hpcgnn.kernels.activation import activate
from hpcgnn.kernels.attention import attend
from hpcgnn.kernels.batch_norm import batch_norm_relu
from hpcgnn.kernels.dropout import Dropout, DropoutKeys, drop_entries
from hpcgnn.kernels.padding import aligned, resized
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.pattern import Pattern
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.kernels.product import SparseMatrix
from hpcgnn.kernels.softmax_aggregation import softmax_aggregate
from hpcgnn.nn.linear import Rows
from hpcgnn.nn.operators import Operator, relative_to_heaviest

type Memo = dict[Hashable, Any]

_DENSEST_SPARSE_INPUT = 0.12
"""Above this share of non-zeros, a dense product is the faster one."""
_DENSEST_SPARSE_INPUT_ON_A_GPU = 0.05
"""A GPU's dense products win far sooner. Above this share, dense rows are hardly larger."""
_LIGHTEST_WEIGHT = 1e-30
"""It keeps a weight's logarithm finite."""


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
        pads: bool = False,
        partition: Partition | None = None,
        relations: Sequence[sp.csr_array] = (),
    ) -> None:
        """Without a partition, one worker owns the whole graph. Its nodes are the targets.

        Layers see one of `relations` at a time, each a matrix of positive weights. Without any,
        they see `adjacency`.
        """
        self.device, self.dtype = torch.device(device), dtype
        self.partition = partition or Partition(
            adjacency, np.zeros(adjacency.shape[0]), ProcessGroup(self.device)
        )
        self._relations, self._relation, self._pads = relations or [adjacency], 0, pads
        self._targets = self._all = _Targets(
            self.partition.nodes, self._moved(self.partition.nodes), None
        )
        self.keys = DropoutKeys(0, torch.zeros(1, dtype=torch.int64, device=device))
        self._memo: Memo | None = None

    def into(self, nodes: np.ndarray) -> Self:
        """The view whose targets are those of `nodes` that this worker owns."""
        rows = self.partition.rows_of(nodes)
        owned = self.partition.nodes[rows]
        return self._but(_targets=_Targets(owned, self._moved(owned), self._moved(rows)))

    def along(self, relation: int) -> Self:
        """The view whose edges are those of one relation."""
        return self._but(_relation=relation)

    def keyed(self, keys: DropoutKeys) -> Self:
        """The view whose dropout follows a run's epochs."""
        return self._but(keys=keys)

    def sharing(self, memo: Memo) -> Self:
        """The view for passes with the same weights and input, which reuse each other's work."""
        return self._but(_memo=memo)

    @property
    def whole(self) -> Self:
        """The view whose targets are all nodes again."""
        return self._but(_targets=self._all)

    @property
    def unshared(self) -> Self:
        """The view for rows that differ between training and evaluation."""
        return self._but(_memo=None)

    @property
    def is_shared(self) -> bool:
        return self._memo is not None

    @property
    def is_whole(self) -> bool:
        return self._targets is self._all

    @property
    def nodes(self) -> np.ndarray:
        """The targets' numbers in the whole graph."""
        return self._targets.nodes

    def width(self, channels: int) -> int:
        """Of rows with so many channels, and their padding."""
        return aligned(channels) if self._pads else channels

    def input(self, features: FeatureMatrix, *, is_dropped: bool = False) -> Rows:
        """The worker's rows of the whole graph's features, as the first layer takes them.

        Sparse and dense rows draw different masks, so with dropout all devices take the same form.
        """
        is_free = self.device.type == "cuda" and not is_dropped
        densest = _DENSEST_SPARSE_INPUT_ON_A_GPU if is_free else _DENSEST_SPARSE_INPUT
        own = features if self.partition.group.size == 1 else features[self.partition.nodes]
        width = self.width(own.shape[1])
        x: Rows
        if density(features) <= densest:
            own = sp.csr_array(own)
            wide = sp.csr_array((own.data, own.indices, own.indptr), (own.shape[0], width))
            x = SparseMatrix.of(wide, self.device, self.dtype)
        else:
            x = resized(torch.from_numpy(as_dense(own)).to(self.device, self.dtype), width)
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

    def propagate(self, operator: Operator, x: Tensor) -> Tensor:
        """S x for the operator's matrix S."""
        return self._matrix(operator) @ self.partition.with_halo(x)

    def attend(self, operator: Operator, h: Tensor, *, source: Tensor, target: Tensor) -> Tensor:
        """Σⱼ softmaxⱼ(LeakyReLU(sourceⱼ + targetᵢ)) hⱼ over the operator's edges into each node."""
        h, source = self.partition.with_halo(h), self.partition.with_halo(source)
        edges, log_weights = self.edges(operator), self._log_weights(operator)
        return attend(edges, h, source, self.targets(target), log_weights)

    def softmax_aggregate(self, x: Tensor, t: Tensor | None, channels: int) -> Tensor:
        """Σⱼ softmaxⱼ(t·mⱼ) mⱼ over each node's neighbours, for m = ReLU(x) + ε in each channel."""
        matrix, log_weights = (
            self._matrix(relative_to_heaviest),
            self._log_weights(relative_to_heaviest),
        )
        return softmax_aggregate(matrix, self.partition.with_halo(x), t, channels, log_weights)

    def batch_norm_relu(self, norm: nn.BatchNorm1d, compute: Callable[[Self], Tensor]) -> Tensor:
        """Of what `compute` gives for a view. Training takes the whole graph's statistics."""
        if norm.training:
            return self.targets(batch_norm_relu(self.partition, norm, self.once(norm, compute)))
        x = compute(self) if self._memo is None else self.targets(self.once(norm, compute))
        return batch_norm_relu(self.partition, norm, x)

    def dropout(self, probability: float, *, layer: int) -> Dropout | None:
        """This epoch's dropout of a layer, for the targets' rows."""
        if probability == 0:
            return None
        return Dropout(self.keys.of(layer), self._targets.nodes_on_device, probability)

    def drop(self, x: Rows, probability: float, *, layer: int) -> Rows:
        dropout = self.dropout(probability, layer=layer)
        if isinstance(x, Tensor):
            return activate(x, dropout=dropout)
        return SparseMatrix(x.pattern, drop_entries(x.pattern, x.values, dropout)) if dropout else x

    def edges(self, operator: Operator) -> Pattern:
        return self._matrix(operator).pattern

    def _matrix(self, operator: Operator) -> SparseMatrix:
        def build() -> SparseMatrix:
            block = self.partition.known_columns(
                sp.csr_array(operator(self._relations[self._relation]))[self.nodes]
            )
            return SparseMatrix.of(block, self.device, self.dtype)

        return self.constant((operator, self._relation), build)

    def _log_weights(self, operator: Operator) -> Tensor | None:
        """With these in its exponents, a softmax counts an edge as often as its weight says."""

        def build() -> Tensor | None:
            weights = self._matrix(operator).values.float()
            return None if (weights == 1).all() else weights.clamp_min(_LIGHTEST_WEIGHT).log()

        return self.constant(("log weights", operator, self._relation), build)

    def _moved(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _but(self, **changes: Any) -> Self:
        view = copy(self)
        vars(view).update(changes)
        return view
