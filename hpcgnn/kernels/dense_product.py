"""The product of dense rows and a weight, in the way that is fastest on the device."""

from typing import Any

import torch
from torch import Tensor

_HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
_NARROWEST_FOR_MKL = 32
_ROUND_ROWS = 256
_LEAST_WORK_TO_SPLIT = 1 << 28


def dense_product(x: Tensor, weight: Tensor) -> Tensor:
    if x.is_cpu and len(x) > 0 and torch.backends.mkldnn.is_available():
        if x.dtype == torch.float32:
            return _OneDnnProduct.apply(x, weight)
        if len(x) * weight.numel() >= _LEAST_WORK_TO_SPLIT:
            return _SplitProduct.apply(x, weight)
    return x @ weight


def _split_product(left: Tensor, right: Tensor) -> Tensor:
    out, stop = left.new_empty(len(left), right.shape[1]), len(left) // _ROUND_ROWS * _ROUND_ROWS
    for rows in (slice(stop), slice(stop, None)):
        torch.mm(left[rows], right, out=out[rows])
    return out


class _SplitProduct(torch.autograd.Function):
    """In bf16, oneDNN can take twice as long over a number of rows with no handy divisor."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _split_product(x, weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor]:
        x, weight = ctx.saved_tensors
        grad_x = _split_product(grad, weight.t()) if ctx.needs_input_grad[0] else None
        return grad_x, x.t() @ grad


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
