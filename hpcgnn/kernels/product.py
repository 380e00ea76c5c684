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

_BYTES_A_BAND = 4 << 20
_FEWEST_ENTRIES_A_SUM = 32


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
        if (bands := self._bands_for(dense)) > 1:
            banded, order = self.pattern.transposed_bands(bands)
            parts = product(banded, self.values.index_select(0, order), dense)
            out = parts.unflatten(0, (bands, -1)).sum(dim=0)
        else:
            out = product(self.pattern.by_column, self._transposed_values, dense)
        return out if into is None else into.add_(out)

    def _bands_for(self, dense: Tensor) -> int:
        """Each column of a tall matrix, as of features, gathers rows from all over `dense`.

        A band of them stays in the processor's cache for all columns. The bands' sums must be few
        beside the entries, and take no more memory than `dense`.
        """
        rows, columns = self.pattern.shape
        if not (dense.is_cpu and columns):
            return 1
        most_sums = min(rows, len(self.values) // _FEWEST_ENTRIES_A_SUM)
        return min(dense.nbytes // _BYTES_A_BAND, most_sums // columns)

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
