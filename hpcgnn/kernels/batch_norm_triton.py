"""Batch norm in Triton, with its ReLU. Tiles leave partial sums, which are added in order."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hpcgnn.kernels.batch_norm import Moments
from hpcgnn.kernels.tiles_triton import (
    launch,
    load_rows,
    load_vector,
    new_column_sums,
    relu,
    store_column_sums,
    store_rows,
    tile,
    tile_shape,
)

_TILES, _CHANNELS = tl.constexpr(256), tl.constexpr(16)
# Vectors lie anywhere in the flat weights, and each alignment would be compiled anew.
_VARYING = ["rows", "channels", "mean", "variance"]


def measure(x: Tensor, running: Moments, momentum: float) -> Moments:
    (rows, width), channels = x.shape, len(running.mean)
    sums, squares = new_column_sums(x), new_column_sums(x)
    launch(_tile_moments, x.shape, x.contiguous(), sums, squares)
    moments = Moments(*map(torch.empty_like, running))
    _merge_moments[(triton.cdiv(channels, _CHANNELS.value),)](
        rows, width, channels, tile_shape(width)[0], sums, squares, *moments, *running, momentum
    )
    return moments


def normalise(
    x: Tensor, moments: Moments, weight: Tensor, bias: Tensor, eps: float, relu: bool
) -> Tensor:
    out = x.new_empty(x.shape)
    arguments = (x.contiguous(), *moments, eps, len(weight), weight, bias, out)
    launch(_normalise, x.shape, *arguments, RELU=relu)
    return out


def normalise_backward(
    grad: Tensor, out: Tensor, x: Tensor, moments: Moments, weight: Tensor, eps: float, own: bool
) -> tuple[Tensor, Tensor, Tensor]:
    arguments = (x.contiguous(), *moments, eps, len(weight), grad.contiguous(), out)
    partials, grad_x = new_column_sums(x, 2), torch.empty_like(out)
    launch(_parameter_gradients, x.shape, *arguments, *partials)
    grad_weight, grad_bias = partials.sum(dim=1)[:, : len(weight)]
    share = 1 / len(x) if own else 0.0
    launch(_input_gradient, x.shape, *arguments, weight, grad_weight, grad_bias, share, grad_x)
    return grad_x, grad_weight, grad_bias


@triton.jit(do_not_specialize=["rows"])
def _tile_moments(rows, width, x, sums, squares, ROWS: tl.constexpr, CHANNELS: tl.constexpr):
    """Squares are taken about the tile's own mean, so that a large mean costs no digits."""
    row, channel = tile(ROWS, CHANNELS)
    values = load_rows(x, row, channel, width, row < rows)
    mean = tl.sum(values, 0, keep_dims=True) / tl.minimum(rows - tl.program_id(0) * ROWS, ROWS)
    deviations = tl.where(row < rows, values - mean, 0.0)
    store_column_sums(sums, channel, width, values)
    store_column_sums(squares, channel, width, deviations * deviations)


@triton.jit(
    do_not_specialize=["rows", "channels", "tile_rows", "running_means", "running_variances"]
)
def _merge_moments(
    rows, width, channels, tile_rows, sums, squares, means, variances,
    running_means, running_variances, momentum,
):  # fmt: skip
    channel = (tl.program_id(0) * _CHANNELS + tl.arange(0, _CHANNELS))[None, :]
    tiles = tl.cdiv(rows, tile_rows)
    totals = tl.zeros((_TILES, _CHANNELS), tl.float32)
    for first in range(0, tiles, _TILES):
        part = first + tl.arange(0, _TILES)[:, None]
        totals += load_rows(sums, part, channel, width, part < tiles)
    mean = tl.sum(totals, 0, keep_dims=True) / rows
    totals = tl.zeros((_TILES, _CHANNELS), tl.float32)
    for first in range(0, tiles, _TILES):
        part = first + tl.arange(0, _TILES)[:, None]
        count = tl.minimum(tl.maximum(rows - part * tile_rows, 0), tile_rows)
        shift = load_rows(sums, part, channel, width, part < tiles) / tl.maximum(count, 1) - mean
        totals += load_rows(squares, part, channel, width, part < tiles) + count * shift * shift
    total = tl.sum(totals, 0, keep_dims=True)
    tl.store(means + channel, mean, channel < channels)
    tl.store(variances + channel, total / rows, channel < channels)
    _move(running_means, channel, channels, mean, momentum)
    _move(running_variances, channel, channels, total / tl.maximum(rows - 1, 1), momentum)


@triton.jit
def _move(running, channel, channels, goal, momentum):
    now = load_vector(running, channel, channels)
    # Several threads may hold a channel, and all must have read it before one writes.
    tl.debug_barrier()
    tl.store(running + channel, now + momentum * (goal - now), channel < channels)


@triton.jit
def _standardised(x, mean, variance, eps, channels, row, channel, rows, width):
    scale = tl.rsqrt(load_vector(variance, channel, channels) + eps)
    centred = load_rows(x, row, channel, width, row < rows) - load_vector(mean, channel, channels)
    return centred * scale, scale


@triton.jit
def _before_relu(grad, out, row, channel, rows, width):
    passed = load_rows(out, row, channel, width, row < rows) > 0
    return tl.where(passed, load_rows(grad, row, channel, width, row < rows), 0.0)


@triton.jit(do_not_specialize=[*_VARYING, "weight", "bias"])
def _normalise(
    rows, width, x, mean, variance, eps, channels, weight, bias, out,
    RELU: tl.constexpr, ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    row, channel = tile(ROWS, CHANNELS)
    values, _ = _standardised(x, mean, variance, eps, channels, row, channel, rows, width)
    values = values * load_vector(weight, channel, channels) + load_vector(bias, channel, channels)
    if RELU:
        values = relu(values)
    store_rows(out, row, channel, width, row < rows, values)


@triton.jit(do_not_specialize=_VARYING)
def _parameter_gradients(
    rows, width, x, mean, variance, eps, channels, grad, out, of_weight, of_bias,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    row, channel = tile(ROWS, CHANNELS)
    values, _ = _standardised(x, mean, variance, eps, channels, row, channel, rows, width)
    pull = _before_relu(grad, out, row, channel, rows, width)
    store_column_sums(of_weight, channel, width, pull * values)
    store_column_sums(of_bias, channel, width, pull)


@triton.jit(do_not_specialize=[*_VARYING, "weight"])
def _input_gradient(
    rows, width, x, mean, variance, eps, channels, grad, out, weight, of_weight, of_bias, share,
    grad_x, ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    row, channel = tile(ROWS, CHANNELS)
    values, scale = _standardised(x, mean, variance, eps, channels, row, channel, rows, width)
    through_moments = values * load_vector(of_weight, channel, channels)
    through_moments += load_vector(of_bias, channel, channels)
    pull = _before_relu(grad, out, row, channel, rows, width) - share * through_moments
    pull *= scale * load_vector(weight, channel, channels)
    store_rows(grad_x, row, channel, width, row < rows, pull)
