"""The graph context: all that a layer may know about the graph, the device and the precision."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from hpcgnn.data.graph import FeatureMatrix, as_dense, count_nonzeros
from hpcgnn.data.rows import take_rows
from hpcgnn.kernels.activation import activate
from hpcgnn.kernels.attention import attend
from hpcgnn.kernels.batch_norm import batch_norm_relu
from hpcgnn.kernels.blocked import blocks_of
from hpcgnn.kernels.divided import DividedMatrix
from hpcgnn.kernels.dropout import Dropout, DropoutKeys, drop_entries
from hpcgnn.kernels.halo import Arrival
from hpcgnn.kernels.padding import aligned, resized
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.pattern import Pattern
from hpcgnn.kernels.process_group import ProcessGroup
from hpcgnn.kernels.product import SparseMatrix
from hpcgnn.kernels.softmax_aggregation import softmax_aggregate
from hpcgnn.nn.block_pass import BlockPass, Rowwise
from hpcgnn.nn.linear import Rows
from hpcgnn.nn.operators import Operator, relative_to_heaviest
from hpcgnn.nn.own_edges import OwnEdges

type Memo = dict[Hashable, Any]

_DENSEST_SPARSE_INPUT = 0.12
"""Above this share of non-zeros, a dense product is the faster one."""
_DENSEST_SPARSE_INPUT_WITH_MATRIX_UNITS = 0.05
"""Dense products win far sooner on a GPU or with AMX. Above this, dense rows are hardly larger."""
_LIGHTEST_WEIGHT = 1e-30
"""It keeps a weight's logarithm finite."""


@dataclass(frozen=True, eq=False)
class _Targets:
    nodes: np.ndarray
    nodes_on_device: Tensor
    rows: Tensor | None
    """Their places among the worker's rows, unless they are all of them."""
    constants: Memo = field(default_factory=dict)

    def constant[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self.constants:
            self.constants[key] = compute()
        return self.constants[key]

    def block(self, places: slice) -> "_Targets":
        nodes = self.nodes_on_device[places]
        rows = torch.arange(len(nodes), device=nodes.device) + places.start
        return _Targets(self.nodes[places], nodes, rows if self.rows is None else self.rows[places])


class _Block(NamedTuple):
    """Some of another view's targets."""

    of: "GraphContext"
    number: int
    places: slice
    block_pass: BlockPass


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
        rows_a_block: int = 0,
    ) -> None:
        """Without a partition, one worker owns the whole graph. Its nodes are the targets.

        Layers see one of `relations` at a time, each a matrix of positive weights. Without any,
        they see `adjacency`. With `rows_a_block`, models work on so many targets at a time.
        """
        self.device, self.dtype = torch.device(device), dtype
        self.partition = partition or Partition(adjacency.shape[0], ProcessGroup(self.device))
        self.rows_a_block = rows_a_block
        self._relations, self._relation, self._pads = relations or [adjacency], 0, pads
        self._targets = self._all = _Targets(
            self.partition.nodes, self._moved(self.partition.nodes), None
        )
        self.keys = DropoutKeys(0, torch.zeros(1, dtype=torch.int64, device=device))
        self._memo: Memo | None = None
        self._block: _Block | None = None

    def into(self, nodes: np.ndarray) -> Self:
        """The view whose targets are those of `nodes` that this worker owns."""
        rows = self.partition.rows_of(nodes)
        owned = self.partition.nodes[rows]
        return self._but(_targets=_Targets(owned, self._moved(owned), self._moved(rows)))

    def blocks(self, block_pass: BlockPass) -> Iterator[tuple[slice, Self]]:
        """A view for each block of the targets, with the block's places among them."""
        for number, places in enumerate(blocks_of(len(self.nodes), self.rows_a_block)):
            targets = self.constant(("block", number), partial(self._targets.block, places))
            block = _Block(self, number, places, block_pass)
            yield places, self._but(_targets=targets, _block=block, _memo=None)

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
        return self._but(_targets=self._all, _block=None)

    @property
    def unshared(self) -> Self:
        """The view for rows that differ between training and evaluation."""
        return self._but(_memo=None)

    def forget(self) -> None:
        """Free what the passes share."""
        if self._memo:
            self._memo.clear()

    @property
    def is_block(self) -> bool:
        return self._block is not None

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

    def input(self, own: FeatureMatrix, *, is_dropped: bool = False) -> Rows:
        """The features of the worker's nodes, as the first layer takes them.

        Sparse and dense rows draw different masks, so with dropout all devices take the same form.
        """
        has_amx = self.dtype == torch.bfloat16 and torch.cpu._is_amx_tile_supported()
        is_free = (self.device.type == "cuda" or has_amx) and not is_dropped
        densest = _DENSEST_SPARSE_INPUT_WITH_MATRIX_UNITS if is_free else _DENSEST_SPARSE_INPUT
        width, values = self.width(own.shape[1]), self.partition.whole_size * own.shape[1]
        x: Rows
        if self.partition.group.total(count_nonzeros(own)) / values <= densest:
            own = sp.csr_array(own)
            wide = sp.csr_array((own.data, own.indices, own.indptr), (own.shape[0], width))
            x = SparseMatrix.of(wide, self.device, self.dtype)
        else:
            if not (own := as_dense(own)).flags.writeable:
                own = take_rows(own, np.arange(len(own)))
            x = resized(torch.from_numpy(own).to(self.device, self.dtype), width)
        self._all.constants["input"] = x
        return x

    def is_input(self, x: Rows) -> bool:
        return x is self._all.constants.get("input")

    def constant[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """What depends on the graph, the input and the targets alone is computed once a run."""
        return self._targets.constant(key, compute)

    def once[Value](self, key: Hashable, compute: Callable[[Self], Value]) -> Value:
        """Compute for all nodes, where it can be once for validation and the next training step."""
        whole = self._but(_targets=self._all, _memo=None, _block=None)
        if self._block:
            return self._block.block_pass.once(key, partial(compute, whole))
        if self._memo is None:
            return compute(whole)
        if key not in self._memo:
            with torch.enable_grad():
                self._memo[key] = compute(whole)
        return self._memo[key]

    def for_each_row(self, function: Rowwise, x: Tensor) -> Tensor:
        """In a block's view: a function that takes rows one by one, once for all nodes."""
        assert self._block
        block_pass = self._block.block_pass
        return block_pass.once(function, partial(block_pass.mapped, function, x))

    def targets[AnyRows: (Tensor, Rows)](self, x: AnyRows) -> AnyRows:
        """The targets' own rows."""
        if (rows := self._targets.rows) is None:
            return x
        if isinstance(x, Tensor):
            return (
                self._block.block_pass.select(x, rows) if self._block else x.index_select(0, rows)
            )
        whole, kept = x.pattern, self.partition.rows_of
        pattern, entries = self.constant(whole, lambda: whole.of_rows(kept(self.nodes)))
        return SparseMatrix(pattern, x.values.index_select(0, entries))

    def propagate(self, operator: Operator, x: Tensor) -> Tensor:
        """S x for the operator's matrix S."""
        if not self._block:
            return self._divided(operator).multiply(x, self._fetch_halo(x))
        parent, number, places, block_pass = self._block
        matrix = parent.along(self._relation)._divided(operator)
        arrival = block_pass.once((self._relation, x), partial(self._fetch_halo, x))
        return block_pass.product(matrix, number, places, x, arrival)

    def attend(self, operator: Operator, h: Tensor, *, source: Tensor, target: Tensor) -> Tensor:
        """Σⱼ softmaxⱼ(LeakyReLU(sourceⱼ + targetᵢ)) hⱼ over the operator's edges into each node."""
        h, source = self._with_halo(h), self._with_halo(source)
        edges, log_weights = self.edges(operator), self._log_weights(operator)
        return attend(edges, h, source, self.targets(target), log_weights)

    def softmax_aggregate(self, x: Tensor, t: Tensor | None, channels: int) -> Tensor:
        """Σⱼ softmaxⱼ(t·mⱼ) mⱼ over each node's neighbours, for m = ReLU(x) + ε in each channel."""
        matrix, log_weights = (
            self._matrix(relative_to_heaviest),
            self._log_weights(relative_to_heaviest),
        )
        return softmax_aggregate(matrix, self._with_halo(x), t, channels, log_weights)

    def batch_norm_relu(self, norm: nn.BatchNorm1d, compute: Callable[[Self], Tensor]) -> Tensor:
        """Of what `compute` gives for a view. Training takes the whole graph's statistics."""
        if norm.training and self._block:
            normalise = partial(GraphContext.batch_norm_relu, norm=norm, compute=compute)
            return self.targets(self.once(norm, normalise))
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

    @property
    def _own_edges(self) -> OwnEdges:
        make = partial(OwnEdges, self._relations[self._relation], self.partition)
        return self._all.constant(("edges", self._relation), make)

    def _matrix(self, operator: Operator) -> SparseMatrix:
        def build() -> SparseMatrix:
            return self._own_edges.whole(operator, self._targets.rows, self.dtype)

        return self.constant((operator, self._relation), build)

    def _divided(self, operator: Operator) -> DividedMatrix:
        def build() -> DividedMatrix:
            rows = self._targets.rows
            return self._own_edges.divided(operator, rows, self.dtype, self.rows_a_block)

        return self.constant(("divided", operator, self._relation), build)

    def _fetch_halo(self, x: Tensor) -> Arrival | None:
        """The input never changes, so its rows travel once a run."""
        if not (halo := self._own_edges.halo):
            return None
        if self.is_input(x):
            return self._all.constant(("halo", self._relation), partial(halo.fetch, x))
        return halo.fetch(x)

    def _with_halo(self, x: Tensor) -> Tensor:
        arrival, halo = self._fetch_halo(x), self._own_edges.halo
        return halo.appended_to(x, arrival) if halo and arrival else x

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
