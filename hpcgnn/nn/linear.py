"""The linear map that every layer uses, on dense or sparse rows."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.kernels.dense_product import dense_product
from hpcgnn.kernels.product import SparseMatrix

Rows = Tensor | SparseMatrix
"""[nodes, channels]. Only a model's input is ever sparse."""

type Epilogue = Callable[[Tensor, Tensor | None], Tensor]
"""Takes a layer's output and its bias, and adds the bias in one pass with whatever follows."""


class Linear(nn.Module):
    """x Wᵀ + b in the precision of x, from weights that start as PyG's do."""

    def __init__(
        self, in_channels: int, out_channels: int, *, bias: bool = False, glorot: bool = False
    ) -> None:
        super().__init__()
        bound = (6 / (in_channels + out_channels) if glorot else 1 / in_channels) ** 0.5
        # PyG's shape, [out, in], over memory laid out as [in, out]: a sparse product reads whole
        # rows of Wᵀ, and this way neither it nor its gradient is ever transposed.
        self.weight = nn.Parameter(
            torch.empty(in_channels, out_channels).uniform_(-bound, bound).t()
        )
        self.bias = (
            nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound)) if bias else None
        )

    def project(self, x: Rows) -> Tensor:
        """x Wᵀ, without the bias."""
        weight = self.weight.t().to(x.dtype)
        return dense_product(x, weight) if isinstance(x, Tensor) else x @ weight

    def add_to(self, total: Tensor, x: Rows, *, scale: int = 1) -> Tensor:
        """scale·total + x Wᵀ. `total` must be a fresh product that no backward pass needs."""
        if isinstance(x, Tensor) and x.is_cuda:
            return total.addmm_(x, self.weight.t().to(x.dtype), beta=scale)
        return self.project(x).add_(total, alpha=scale)

    def forward(self, x: Rows, epilogue: Epilogue = activate) -> Tensor:
        return epilogue(self.project(x), self.bias)


def dense(x: Rows) -> Tensor:
    return x if isinstance(x, Tensor) else x.to_dense()
