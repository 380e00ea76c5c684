"""dropout(ReLU(x + bias)), each part as asked for. A GPU does it in one pass in each direction."""

from typing import Any

import torch
from torch import Tensor

from hpcgnn.kernels.dropout import Dropout, dense_mask
from hpcgnn.kernels.fast_path import Kernel


def activate(
    x: Tensor, bias: Tensor | None = None, *, relu: bool = False, dropout: Dropout | None = None
) -> Tensor:
    """With a bias or ReLU, x must be a fresh product that no backward pass needs."""
    if bias is None and not relu and dropout is None:
        return x
    return _Activate.apply(x, bias, relu, dropout)


@Kernel
def activation(
    x: Tensor, bias: Tensor | None, relu: bool, dropout: Dropout | None
) -> tuple[Tensor, Tensor | None]:
    """The result, which may be x itself, and the mask if the backward pass wants it kept."""
    if bias is not None:
        x.add_(bias.to(x.dtype))
    if relu:
        x.relu_()
    if dropout is None:
        return x, None
    mask = dense_mask(dropout, x.shape[1], x.dtype)
    return (x.mul_(mask), None) if relu else (x * mask, mask)


@Kernel
def activation_backward(
    grad: Tensor, out: Tensor | None, mask: Tensor | None, dropout: Dropout | None, channels: int
) -> tuple[Tensor, Tensor | None]:
    """The gradients of x and of a bias of so many channels, if any.

    After a ReLU, `out` is given: it is zero wherever the ReLU or the dropout stopped a value.
    """
    if out is not None:
        grad = torch.ops.aten.threshold_backward(grad, out, 0)
        if dropout is not None:
            grad *= grad.new_full((1,), dropout.scale)
    elif mask is not None:
        grad = grad * mask
    return grad, grad.sum(dim=0).float() if channels else None


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, bias: Tensor | None, relu: bool, dropout: Dropout | None
    ) -> Tensor:
        out, mask = activation(x, bias, relu, dropout)
        if out is x:
            ctx.mark_dirty(x)
        ctx.dropout, ctx.channels = dropout, 0 if bias is None else len(bias)
        ctx.save_for_backward(out if relu else None, mask)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        out, mask = ctx.saved_tensors
        return *activation_backward(grad, out, mask, ctx.dropout, ctx.channels), None, None
