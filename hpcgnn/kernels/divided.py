"""A worker's rows of a sparse matrix. The halo's rows travel while it multiplies its own."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hpcgnn.kernels.blocked import BlockedMatrix
from hpcgnn.kernels.halo import Arrival, Halo
from hpcgnn.kernels.product import SparseMatrix


@dataclass(frozen=True, eq=False)
class DividedMatrix:
    of_own: SparseMatrix | BlockedMatrix
    """The columns of the worker's own nodes."""
    of_halo: BlockedMatrix | None = None
    halo: Halo | None = None

    def multiply(self, x: Tensor, arrival: Arrival | None) -> Tensor:
        """S x, within autograd."""
        return _Product.apply(self, x, arrival)

    def times(self, x: Tensor, arrival: Arrival | None) -> Tensor:
        out = self.of_own.times(x)
        return self.of_halo.times(arrival(), out) if self.of_halo and arrival else out

    def block_times(self, number: int, x: Tensor, arrival: Arrival | None) -> Tensor:
        assert isinstance(self.of_own, BlockedMatrix)
        out = self.of_own.block_times(number, x)
        return self.of_halo.block_times(number, arrival(), out) if self.of_halo and arrival else out

    def prepare_backward(self) -> None:
        """Transposing takes memory for a while, which a backward pass is short of later."""
        for part in (self.of_own, self.of_halo):
            if isinstance(part, BlockedMatrix):
                _ = part.transposed

    def transposed_times(self, grad: Tensor, into: Tensor | None = None) -> Tensor:
        """The worker's rows of Sᵀ · grad, to which all workers add."""
        if not (self.of_halo and self.halo):
            return self.of_own.transposed_times(grad, into)
        add_returned = self.halo.give_back(self.of_halo.transposed_times(grad))
        return add_returned(self.of_own.transposed_times(grad, into))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: DividedMatrix, x: Tensor, arrival: Arrival | None) -> Tensor:
        ctx.matrix = matrix
        # A copy of the header: autograd lets no view be changed in place, and numpy's rows are one.
        return matrix.times(x, arrival).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, None]:
        return None, ctx.matrix.transposed_times(grad), None
