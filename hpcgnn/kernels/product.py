"""A fixed sparse matrix times a dense one, with no tensor of edges × width."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from hpcgnn.kernels.fast_path import Kernel
from hpcgnn.kernels.pattern import Csr, Pattern


@Kernel
def product(matrix: Csr, values: Tensor, dense: Tensor) -> Tensor:
    # On the CPU this is several times as fast as a CSR tensor's `@`, and it takes bf16.
    return embedding_bag(
        matrix.columns,
        dense.detach().contiguous(),
        matrix.offsets,
        mode="sum",
        per_sample_weights=values.to(dense.dtype),
        include_last_offset=True,
    )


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
        return _Product.apply(self, dense)

    def to_dense(self) -> Tensor:
        where = (self.pattern.rows, self.pattern.columns)
        return self.values.new_zeros(self.pattern.shape).index_put_(where, self.values)

    def times(self, dense: Tensor) -> Tensor:
        """S · dense, outside autograd."""
        return product(self.pattern.by_row, self.values, dense)

    def transposed_times(self, dense: Tensor, into: Tensor | None = None) -> Tensor:
        """Sᵀ · dense, outside autograd, and added to `into` if that is given."""
        out = product(self.pattern.by_column, self._transposed_values, dense)
        return out if into is None else into.add_(out)

    @cached_property
    def _transposed_values(self) -> Tensor:
        return self.values.index_select(0, self.pattern.transposed_order)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return matrix.times(dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.transposed_times(grad)
