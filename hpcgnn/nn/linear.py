"""The linear map that every layer uses, on dense or sparse rows."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hpcgnn.kernels.activation import activate
from hpcgnn.kernels.product import SparseMatrix

Rows = Tensor | SparseMatrix
"""[nodes, channels]. Only a model's input is ever sparse."""

type Epilogue = Callable[[Tensor, Tensor | None], Tensor]
"""Takes a layer's output and its bias, and adds the bias in one pass with whatever follows."""

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_NARROWEST_FOR_MKL = 32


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
        return matmul(x, self.weight.t().to(x.dtype))

    def add_to(self, total: Tensor, x: Rows, *, scale: int = 1) -> Tensor:
        """scale·total + x Wᵀ. `total` must be a fresh product that no backward pass needs."""
        if isinstance(x, Tensor) and x.is_cuda:
            return total.addmm_(x, self.weight.t().to(x.dtype), beta=scale)
        return self.project(x).add_(total, alpha=scale)

    def forward(self, x: Rows, epilogue: Epilogue = activate) -> Tensor:
        return epilogue(self.project(x), self.bias)


def matmul(x: Rows, weight: Tensor) -> Tensor:
    """x @ weight, by the library that is fastest on the device."""
    if isinstance(x, Tensor) and _suits_onednn(x):
        return _OneDnnProduct.apply(x, weight)
    return x @ weight


def dense(x: Rows) -> Tensor:
    return x if isinstance(x, Tensor) else x.to_dense()


def _suits_onednn(x: Tensor) -> bool:
    is_fp32_on_cpu = x.is_cpu and x.dtype == torch.float32
    return is_fp32_on_cpu and len(x) > 0 and torch.backends.mkldnn.is_available()


def _onednn_product(left: Tensor, right: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(left, right.t(), None, "none", [], "")


class _OneDnnProduct(torch.autograd.Function):
    """torch sends fp32 products to MKL, which uses no AVX-512 on AMD's processors."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_product(x, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous()
        grad_x = _onednn_product(grad, weight.t()) if ctx.needs_input_grad[0] else None
        # oneDNN copies a transposed left side. MKL does not, and without AVX-512 it is as fast.
        if not _HAS_AVX512 and min(weight.shape) >= _NARROWEST_FOR_MKL:
            return grad_x, x.t() @ grad
        if x.shape[1] <= grad.shape[1]:
            return grad_x, _onednn_product(x.t(), grad)
        return grad_x, _onednn_product(grad.t(), x).t()
