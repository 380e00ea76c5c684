"""GEN's aggregation in Triton: a running softmax in each channel, exact at any scale.

A piece of a row yields its mean and the log-sum-exp of its exponents. A hub's pieces merge by the
same softmax, with those as the messages and the exponents.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

from hpcgnn.kernels.product import SparseMatrix
from hpcgnn.kernels.product_triton import add_up_hubs, launch_pieces, new_partials
from hpcgnn.kernels.softmax_aggregation import EPSILON
from hpcgnn.kernels.tiles_triton import load_pieces, load_rows, relu, store_pieces, store_rows, tile

_EPSILON = tl.constexpr(EPSILON)
_LOWEST = tl.constexpr(-3.0e38)
_UNROLL = tl.constexpr(4)


def aggregate(
    adjacency: SparseMatrix, x: Tensor, t: Tensor | None, channels: int, log_weights: Tensor | None
) -> tuple[Tensor, Sequence[Tensor]]:
    matrix, x = adjacency.pattern.by_row, x.contiguous()
    out = x.new_empty(len(matrix), x.shape[1])
    log_sums = torch.empty_like(out, dtype=torch.float32)
    sources: tuple[Tensor | None, ...] = (matrix.columns, log_weights, t, x, None)
    for pieces in matrix.rounds:
        partials = new_partials(pieces, out), new_partials(pieces, out)
        launch_pieces(_aggregate, pieces, out, log_sums, *partials, *sources, channels)
        sources = (None, None, None, *partials)
    return out, (x, log_sums)


def aggregate_backward(
    adjacency: SparseMatrix,
    grad: Tensor,
    t: Tensor | None,
    out: Tensor,
    saved: Sequence[Tensor],
    log_weights: Tensor | None,
) -> tuple[Tensor, Tensor | None]:
    (x, log_sums), pattern = saved, adjacency.pattern
    matrix, pieces = pattern.by_column, pattern.by_column.rounds[0]
    grad_x = torch.empty_like(x)
    partials = new_partials(pieces, grad_x)
    # Only the sum of t's terms matters, so each piece has a row of its own.
    terms = None if t is None else x.new_empty(pieces.table.shape[1], x.shape[1], dtype=t.dtype)
    if log_weights is not None:
        log_weights = log_weights.index_select(0, pattern.transposed_order)
    edges = (matrix.columns, log_weights)
    arguments = (partials, terms, *edges, t, x, grad.contiguous(), out, log_sums)
    launch_pieces(_aggregate_backward, pieces, grad_x, *arguments)
    add_up_hubs(matrix, partials, grad_x)
    return grad_x, None if terms is None else terms.sum().view(1)


@triton.jit(do_not_specialize=["pieces", "t", "channels"])
def _aggregate(
    pieces, width, table, out, log_sums, partial_out, partial_log_sums, columns, log_weights, t, x,
    exponents, channels, ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    piece, channel = tile(ROWS, CHANNELS)
    start, length, destination, longest = load_pieces(table, piece, pieces)
    temperature = 1.0 if t is None else tl.load(t)
    peak = tl.full((ROWS, CHANNELS), _LOWEST, tl.float32)
    total = tl.zeros((ROWS, CHANNELS), tl.float32)
    weighted = tl.zeros((ROWS, CHANNELS), tl.float32)
    for first in range(0, longest, _UNROLL):
        for step in tl.static_range(_UNROLL):
            entry, exists = start + first + step, first + step < length
            if columns is None:
                message = load_rows(x, entry, channel, width, exists)
                exponent = load_rows(exponents, entry, channel, width, exists)
            else:
                source = tl.load(columns + entry, exists, other=0)
                message = _message(load_rows(x, source, channel, width, exists))
                exponent = message * temperature
                if log_weights is not None:
                    exponent += tl.load(log_weights + entry, exists, other=0.0)
            # Of the old sums and the new term, the one with the lower exponent is scaled down.
            is_higher = exists & (exponent > peak)
            lesser = tl.where(exists, tl.exp(-tl.abs(exponent - peak)), 0.0)
            total = tl.where(is_higher, total * lesser + 1, total + lesser)
            weighted = tl.where(is_higher, weighted * lesser + message, weighted + message * lesser)
            peak = tl.where(is_higher, exponent, peak)
    total = tl.where(length > 0, total, 1.0)
    mean = tl.where(channel < channels, weighted / total, 0.0)
    store_pieces(out, partial_out, destination, channel, width, piece < pieces, mean)
    log_sum = peak + tl.log(total)
    store_pieces(log_sums, partial_log_sums, destination, channel, width, piece < pieces, log_sum)


@triton.jit(do_not_specialize=["pieces", "t"])
def _aggregate_backward(
    pieces, width, table, grad_x, partials, terms, targets, log_weights, t, x, grad, out, log_sums,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    piece, channel = tile(ROWS, CHANNELS)
    start, length, destination, longest = load_pieces(table, piece, pieces)
    temperature = 1.0 if t is None else tl.load(t)
    source = tl.load(table + 3 * pieces + piece, piece < pieces, other=0)
    own = load_rows(x, source, channel, width, piece < pieces)
    message = _message(own)
    exponent = message * temperature
    direct = tl.zeros((ROWS, CHANNELS), tl.float32)
    of_exponent = tl.zeros((ROWS, CHANNELS), tl.float32)
    for first in range(0, longest, _UNROLL):
        for step in tl.static_range(_UNROLL):
            entry, exists = start + first + step, first + step < length
            target = tl.load(targets + entry, exists, other=0)
            log_share = exponent - load_rows(log_sums, target, channel, width, exists)
            if log_weights is not None:
                log_share += tl.load(log_weights + entry, exists, other=0.0)
            pull = tl.exp(tl.minimum(log_share, 0.0))
            pull *= load_rows(grad, target, channel, width, exists)
            direct += pull
            of_exponent += pull * (message - load_rows(out, target, channel, width, exists))
    of_x = tl.where(own > 0, direct + of_exponent * temperature, 0.0)
    store_pieces(grad_x, partials, destination, channel, width, piece < pieces, of_x)
    if terms is not None:
        store_rows(terms, piece, channel, width, piece < pieces, of_exponent * message)


@triton.jit
def _message(x):
    return relu(x) + _EPSILON
