"""Bias, ReLU and dropout in one Triton kernel. The backward pass hashes again and keeps no mask."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hpcgnn.kernels.dropout import Dropout
from hpcgnn.kernels.dropout_triton import is_kept, unpacked
from hpcgnn.kernels.tiles_triton import (
    launch,
    load_rows,
    load_vector,
    new_column_sums,
    relu,
    store_column_sums,
    store_rows,
    tile,
)


def activation(
    x: Tensor, bias: Tensor | None, relu: bool, dropout: Dropout | None
) -> tuple[Tensor, Tensor | None]:
    out, channels = x.new_empty(x.shape), 0 if bias is None else len(bias)
    arguments = (x.contiguous(), out, bias, channels, *unpacked(dropout))
    launch(_activation, x.shape, *arguments, RELU=relu)
    return out, None


def activation_backward(
    grad: Tensor, out: Tensor | None, mask: Tensor | None, dropout: Dropout | None, channels: int
) -> tuple[Tensor, Tensor | None]:
    grad = grad.contiguous()
    grad_x = None if out is None and dropout is None else torch.empty_like(grad)
    sums = new_column_sums(grad) if channels else None
    launch(_activation_backward, grad.shape, grad, out, grad_x, sums, *unpacked(dropout))
    return grad if grad_x is None else grad_x, None if sums is None else sums.sum(0)[:channels]


@triton.jit(do_not_specialize=["rows", "bias", "channels", "threshold"])
def _activation(
    rows, width, x, out, bias, channels, key, nodes, threshold, scale,
    RELU: tl.constexpr, ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    row, channel = tile(ROWS, CHANNELS)
    values = load_rows(x, row, channel, width, row < rows)
    if bias is not None:
        values += load_vector(bias, channel, channels)
    if RELU:
        values = relu(values)
    if key is not None:
        values *= tl.where(is_kept(key, nodes, threshold, row, channel, row < rows), scale, 0.0)
    store_rows(out, row, channel, width, row < rows, values)


@triton.jit(do_not_specialize=["rows", "threshold"])
def _activation_backward(
    rows, width, grad, out, grad_x, sums, key, nodes, threshold, scale,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    row, channel = tile(ROWS, CHANNELS)
    values = load_rows(grad, row, channel, width, row < rows) * scale
    if out is not None:
        values = tl.where(load_rows(out, row, channel, width, row < rows) > 0, values, 0.0)
    elif key is not None:
        values = tl.where(is_kept(key, nodes, threshold, row, channel, row < rows), values, 0.0)
    if grad_x is not None:
        store_rows(grad_x, row, channel, width, row < rows, values)
    if sums is not None:
        store_column_sums(sums, channel, width, values)
