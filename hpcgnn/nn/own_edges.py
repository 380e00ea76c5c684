"""The edges into one worker's nodes, and from them its rows of each operator's matrix."""

from functools import partial

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hpcgnn.data.rows import release, row_blocks, take_rows
from hpcgnn.kernels.blocked import BlockedMatrix, Scaled
from hpcgnn.kernels.divided import DividedMatrix
from hpcgnn.kernels.halo import Halo
from hpcgnn.kernels.partition import Partition
from hpcgnn.kernels.product import SparseMatrix
from hpcgnn.nn.operators import Operator

_ROWS_A_BLOCK_OF_A_HALO = 1 << 16


class OwnEdges:
    """Its columns are the worker's own nodes, and then the halo's.

    `rows`, wherever it is taken, picks some of the worker's rows, or with None all of them.
    """

    def __init__(self, adjacency: sp.csr_array, partition: Partition) -> None:
        """Only the worker's own rows of `adjacency` are read."""
        self._device = partition.group.device
        self._scales: dict[Operator, tuple[np.ndarray, np.ndarray]] = {}
        self.halo: Halo | None = None
        if not adjacency.nnz or adjacency.data.min() == adjacency.data.max() == 1:
            ones = np.broadcast_to(True, adjacency.nnz)
            adjacency = sp.csr_array((ones, adjacency.indices, adjacency.indptr), adjacency.shape)
        self._weights = adjacency
        if partition.group.size > 1:
            own = take_rows(adjacency, partition.nodes)
            is_source = np.zeros(partition.whole_size, bool)
            is_source[own.indices] = True
            self.halo = Halo(partition, is_source)
            known = np.concatenate([partition.nodes, self.halo.nodes])
            columns = np.empty(partition.whole_size, own.indices.dtype)
            columns[known] = np.arange(len(known))
            shape = (len(partition.nodes), len(known))
            self._weights = sp.csr_array((own.data, columns[own.indices], own.indptr), shape)
            self._weights.sort_indices()

    def whole(self, operator: Operator, rows: Tensor | None, dtype: torch.dtype) -> SparseMatrix:
        """The operator's matrix, with the columns of all nodes that the worker knows."""
        return SparseMatrix.of(self._scaled(operator, rows).multiplied_out(), self._device, dtype)

    def divided(
        self, operator: Operator, rows: Tensor | None, dtype: torch.dtype, rows_a_block: int
    ) -> DividedMatrix:
        """The operator's matrix, in blocks unless `rows_a_block` is 0."""
        own, known = self._weights.shape
        columns = slice(own) if self.halo else None
        build = partial(self._scaled, operator, rows, columns)
        of_own = (
            BlockedMatrix(build, rows_a_block, self._device)
            if rows_a_block
            else SparseMatrix.of(build().multiplied_out(), self._device, dtype)
        )
        if not self.halo:
            return DividedMatrix(of_own)
        build = partial(self._scaled, operator, rows, slice(own, known))
        of_halo = BlockedMatrix(build, rows_a_block or _ROWS_A_BLOCK_OF_A_HALO, self._device)
        return DividedMatrix(of_own, of_halo, self.halo)

    def _scaled(
        self, operator: Operator, rows: Tensor | None, columns: slice | None = None
    ) -> Scaled:
        if operator not in self._scales:
            self._scales[operator] = self._measure(operator)
        left, right = self._scales[operator]
        places = np.arange(len(left)) if rows is None else rows.cpu().numpy()
        weights = take_rows(self._weights, places)
        if operator.has_loops:
            offsets = np.arange(len(places) + 1, dtype=weights.indptr.dtype)
            loops = (np.ones(len(places), weights.dtype), places.astype(offsets.dtype), offsets)
            weights = weights + sp.csr_array(loops, weights.shape)
        if columns:
            weights, right = weights[:, columns], right[columns]
        return Scaled(weights, left[places], right)

    def _measure(self, operator: Operator) -> tuple[np.ndarray, np.ndarray]:
        """The scale of each row and of each column. A halo's degrees come from its owners."""
        weights, (own, known) = self._weights, self._weights.shape
        degrees = np.zeros(known)
        for block in row_blocks(weights):
            offsets = weights.indptr[block.start : block.stop + 1]
            values = weights.data[entries := slice(offsets[0], offsets[-1])].astype(float)
            if operator.degree == "out":
                np.add.at(degrees, weights.indices[entries], values)
                release(weights.indices)
            else:
                filled = np.flatnonzero(np.diff(offsets))
                combine = np.maximum if operator.degree == "heaviest" else np.add
                degrees[block][filled] = combine.reduceat(values, offsets[filled] - offsets[0])
        if self.halo:
            of_own, of_halo = torch.from_numpy(degrees).to(self._device).tensor_split([own])
            self.halo.give_back(of_halo)(of_own)
            degrees = self.halo.appended_to(of_own, self.halo.fetch(of_own)).cpu().numpy()
        left, right = operator.scales(degrees)
        return left[:own], right
