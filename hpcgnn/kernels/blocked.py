"""A sparse matrix in blocks of rows, at 4 bytes an entry, for graphs that fill the memory."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hpcgnn.kernels.pattern import Csr
from hpcgnn.kernels.product import product


class Scaled(NamedTuple):
    """diag(left) · weights · diag(right). Boolean weights are all 1."""

    weights: sp.csr_array
    left: np.ndarray
    right: np.ndarray

    def transposed(self) -> "Scaled":
        return Scaled(self.weights.T.tocsr(), self.right, self.left)

    def multiplied_out(self) -> sp.csr_array:
        weights = self.weights
        values = self.left.repeat(np.diff(weights.indptr)) * weights.data
        values *= self.right[weights.indices]
        return sp.csr_array((values, weights.indices, weights.indptr), weights.shape)


def blocks_of(rows: int, rows_a_block: int) -> Iterator[slice]:
    """At least one, since a worker without rows must still take part in every exchange."""
    return (slice(start, start + rows_a_block) for start in range(0, max(rows, 1), rows_a_block))


def zero_rows(rows: int, like: Tensor) -> Tensor:
    """On the CPU they come from numpy, whose huge pages make a product's scattered reads faster."""
    if not (like.is_cpu and rows):
        return like.new_zeros(rows, like.shape[1])
    row_bytes = like.shape[1] * like.element_size()
    return torch.from_numpy(np.zeros((rows, row_bytes), np.uint8)).view(like.dtype)


class _Block(NamedTuple):
    rows: slice
    filled: Tensor | None
    """If most of its rows are empty, the others. The rest then describes those alone."""
    pattern: Csr
    weights: Tensor | None
    left: Tensor


class BlockedMatrix:
    """An entry's value is made when its block is used. All of it works outside autograd."""

    def __init__(
        self,
        build: Callable[[], Scaled],
        rows_a_block: int,
        device: torch.device,
        twin: "BlockedMatrix | None" = None,
    ) -> None:
        """Blocks with the same pattern as the twin's share it."""
        self._build, self._rows_a_block, self._device = build, rows_a_block, device
        matrix = build()
        self.shape, self._right = matrix.weights.shape, self._floats(matrix.right)
        twins = iter(twin._blocks if twin else ())
        self._blocks: list[_Block] = [
            self._block(matrix, rows, next(twins, None))
            for rows in blocks_of(self.shape[0], rows_a_block)
        ]

    @cached_property
    def transposed(self) -> "BlockedMatrix":
        build = partial(lambda build: build().transposed(), self._build)
        return BlockedMatrix(build, self._rows_a_block, self._device, twin=self)

    def times(self, dense: Tensor, into: Tensor | None = None) -> Tensor:
        """S · dense, added to `into` if that is given."""
        into = zero_rows(self.shape[0], dense) if into is None else into
        dense = dense.contiguous()
        for number, block in enumerate(self._blocks):
            self.block_times(number, dense, into[block.rows])
        return into

    def transposed_times(self, dense: Tensor, into: Tensor | None = None) -> Tensor:
        return self.transposed.times(dense, into)

    def block_times(self, number: int, dense: Tensor, into: Tensor | None = None) -> Tensor:
        rows, filled, pattern, weights, left = self._blocks[number]
        values = self._right.index_select(0, pattern.columns)
        out = product(pattern, values if weights is None else values.mul_(weights), dense)
        out *= left[:, None]
        if filled is None:
            return out if into is None else into.add_(out)
        if into is None:
            into = out.new_zeros(len(range(self.shape[0])[rows]), out.shape[1])
        return into.index_add_(0, filled, out)

    def _block(self, matrix: Scaled, rows: slice, twin: _Block | None) -> _Block:
        weights, left, filled = matrix.weights, matrix.left[rows], None
        offsets = weights.indptr[rows.start : rows.stop + 1]
        entries, offsets = slice(offsets[0], offsets[-1]), offsets - offsets[0]
        if 2 * len(used := np.flatnonzero(np.diff(offsets))) < len(left):
            offsets, left = np.append(offsets[used], offsets[-1]), left[used]
            filled = torch.from_numpy(used).to(self._device)
        pattern = Csr.of(offsets, weights.indices[entries], self._device)
        if twin and twin.pattern.equals(pattern):
            pattern = twin.pattern
        values = None if weights.dtype == bool else self._floats(weights.data[entries])
        return _Block(rows, filled, pattern, values, self._floats(left))

    def _floats(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.astype(np.float32)).to(self._device)
