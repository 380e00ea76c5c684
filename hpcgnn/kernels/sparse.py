"""Sparse-times-dense products, with gradients for both sides and no edges × width tensor."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the entries of a CSR matrix are, and where they go in its transpose."""

    shape: tuple[int, int]
    offsets: Tensor
    rows: Tensor
    columns: Tensor
    transposed_offsets: Tensor
    transposed_columns: Tensor
    transposed_order: Tensor

    @classmethod
    def of(cls, matrix: sp.csr_array, device: torch.device) -> Self:
        numbered = sp.csr_array(
            (np.arange(matrix.nnz, dtype=np.int32), matrix.indices, matrix.indptr), matrix.shape
        )
        transposed = numbered.tocsc()
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        arrays = (
            *(matrix.indptr, rows, matrix.indices),
            *(transposed.indptr, transposed.indices, transposed.data),
        )
        return cls(
            matrix.shape, *(torch.tensor(a, dtype=torch.int32, device=device) for a in arrays)
        )

    def of_rows(self, rows: np.ndarray) -> tuple["Pattern", Tensor]:
        """The pattern of some rows, and which entries it keeps."""
        columns, offsets = self.columns.cpu().numpy(), self.offsets.cpu().numpy()
        kept = sp.csr_array((np.arange(len(columns)), columns, offsets), self.shape)[rows]
        device = self.columns.device
        return Pattern.of(kept, device), torch.from_numpy(kept.data).to(device)

    def sums(self, of_rows: Tensor, of_columns: Tensor) -> Tensor:
        """For each entry, its row's number plus its column's."""
        return _EntrySums.apply(self, of_rows, of_columns)

    def row_sums(self, entries: Tensor) -> Tensor:
        """[entries, ...] to [rows, ...]."""
        return _segments(entries, "sum", self.offsets)

    def row_softmax(self, scores: Tensor) -> Tensor:
        """The softmax of [entries, ...] within each row, exact at any scale."""
        return _RowSoftmax.apply(self, scores)


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    pattern: Pattern
    values: Tensor

    @classmethod
    def of(cls, matrix: sp.sparray, device: torch.device, dtype: torch.dtype) -> Self:
        matrix = sp.csr_array(matrix).sorted_indices()
        return cls(Pattern.of(matrix, device), torch.tensor(matrix.data).to(device, dtype))

    @property
    def dtype(self) -> torch.dtype:
        return self.values.dtype

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _SparseProduct.apply(self, self.values, dense)

    def to_dense(self) -> Tensor:
        where = (self.pattern.rows, self.pattern.columns)
        return self.values.new_zeros(self.pattern.shape).index_put_(where, self.values)

    def times(self, dense: Tensor) -> Tensor:
        """S · dense, outside autograd."""
        return _bag_product(self.pattern.offsets, self.pattern.columns, self.values, dense)

    def transposed_times(self, dense: Tensor) -> Tensor:
        """Sᵀ · dense, outside autograd."""
        offsets, columns = self.pattern.transposed_offsets, self.pattern.transposed_columns
        return _bag_product(offsets, columns, self._transposed_values, dense)

    @cached_property
    def _transposed_values(self) -> Tensor:
        return self.values.detach().index_select(0, self.pattern.transposed_order)


def _bag_product(offsets: Tensor, columns: Tensor, values: Tensor, dense: Tensor) -> Tensor:
    # On the CPU this is several times as fast as a CSR tensor's `@`, and it takes bf16.
    return embedding_bag(
        columns,
        dense.detach().contiguous(),
        offsets,
        mode="sum",
        per_sample_weights=values.detach(),
        include_last_offset=True,
    )


def _segments(entries: Tensor, reduction: str, offsets: Tensor) -> Tensor:
    return torch.segment_reduce(entries, reduction, offsets=offsets, unsafe=True)


def _sampled_product(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """The entries of left · rightᵀ that lie on the pattern."""
    dtype = torch.promote_types(left.dtype, torch.float32)
    zeros = left.new_zeros(len(pattern.columns), dtype=dtype)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # CSR is "in beta"
        mask = torch.sparse_csr_tensor(
            pattern.offsets, pattern.columns, zeros, pattern.shape, check_invariants=False
        )
    return torch.sparse.sampled_addmm(mask, left.to(dtype), right.to(dtype).t()).values()


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, values: Tensor, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        if values.requires_grad:
            ctx.save_for_backward(dense)
        return matrix.times(dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        _, for_values, for_dense = ctx.needs_input_grad
        return (
            None,
            _sampled_product(ctx.matrix.pattern, grad, *ctx.saved_tensors) if for_values else None,
            ctx.matrix.transposed_times(grad) if for_dense else None,
        )


class _EntrySums(torch.autograd.Function):
    """Its gradients are sums over sorted runs, where autograd's own would scatter."""

    @staticmethod
    def forward(ctx: Any, pattern: Pattern, of_rows: Tensor, of_columns: Tensor) -> Tensor:
        ctx.pattern = pattern
        sums = of_rows.index_select(0, pattern.rows)
        return sums.add_(of_columns.index_select(0, pattern.columns))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        pattern: Pattern = ctx.pattern
        by_column = grad.index_select(0, pattern.transposed_order)
        return None, pattern.row_sums(grad), _segments(by_column, "sum", pattern.transposed_offsets)


class _RowSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, scores: Tensor) -> Tensor:
        peaks = _segments(scores, "max", pattern.offsets)
        weights = (scores - peaks.index_select(0, pattern.rows)).exp_()
        weights /= pattern.row_sums(weights).index_select(0, pattern.rows)
        ctx.pattern = pattern
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        pattern, (weights,) = ctx.pattern, ctx.saved_tensors
        means = pattern.row_sums(grad * weights).index_select(0, pattern.rows)
        return None, (grad - means).mul_(weights)
