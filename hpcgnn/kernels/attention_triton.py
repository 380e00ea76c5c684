"""GAT's edge softmax and its gradients in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hpcgnn.kernels.attention import NEGATIVE_SLOPE
from hpcgnn.kernels.pattern import Csr, Pattern
from hpcgnn.kernels.tiles_triton import load_rows, tile_shape

_SLOPE = tl.constexpr(NEGATIVE_SLOPE)
_LOWEST = tl.constexpr(-3.0e38)


def edge_softmax(
    edges: Pattern, source: Tensor, target: Tensor, log_weights: Tensor | None
) -> tuple[Tensor, Tensor]:
    weights, scores = (source.new_empty(len(edges.columns)) for _ in range(2))
    given = (edges.columns, log_weights, source, target)
    _launch_rows(_edge_softmax, edges.by_row, *given, weights, scores)
    return weights, scores


def edge_products(edges: Pattern, left: Tensor, right: Tensor) -> Tensor:
    count, width = len(edges.columns), left.shape[1]
    out = left.new_empty(count, dtype=torch.float32)
    tile_edges, tile_channels = tile_shape(width)
    _edge_products[(triton.cdiv(count, tile_edges),)](
        *(count, width, edges.rows, edges.columns, left.contiguous(), right.contiguous(), out),
        EDGES=tile_edges,
        CHANNELS=tile_channels,
    )
    return out


def edge_softmax_backward(
    edges: Pattern, grad: Tensor, weights: Tensor, scores: Tensor
) -> tuple[Tensor, Tensor]:
    of_targets, of_sources = map(grad.new_empty, edges.shape)
    of_scores = torch.empty_like(grad)
    _launch_rows(_softmax_backward, edges.by_row, grad, weights, scores, of_scores, of_targets)
    _launch_rows(_gathered_sums, edges.by_column, edges.transposed_order, of_scores, of_sources)
    return of_sources, of_targets


def _launch_rows(kernel: triton.JITFunction, matrix: Csr, *args: Tensor | None) -> None:
    """A hub gets a program to itself, and short rows share one."""
    shapes = ((1, 2048), (8, 32))
    for rows, (tile_rows, tile_edges) in zip(matrix.long_and_short_rows, shapes, strict=True):
        if len(rows):
            grid = (triton.cdiv(len(rows), tile_rows),)
            kernel[grid](len(rows), rows, matrix.offsets, *args, ROWS=tile_rows, EDGES=tile_edges)


@triton.jit
def _own_rows(count, rows, offsets, ROWS: tl.constexpr, EDGES: tl.constexpr):
    """[ROWS, 1] rows, whether each exists, their first [ROWS, EDGES] entries, and their ends."""
    place = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    exists = place < count
    row = tl.load(rows + place, exists, other=0)
    start, end = (
        tl.load(offsets + row, exists, other=0),
        tl.load(offsets + row + 1, exists, other=0),
    )
    return row, exists, start + tl.arange(0, EDGES)[None, :], end, tl.max(end - start)


@triton.jit
def _scores(columns, log_weights, source, of_target, entry, end):
    column = tl.load(columns + entry, entry < end, other=0)
    score = tl.load(source + column, entry < end, other=0.0) + of_target
    exponent = tl.where(score > 0, score, score * _SLOPE)
    if log_weights is not None:
        exponent += tl.load(log_weights + entry, entry < end, other=0.0)
    return score, tl.where(entry < end, exponent, _LOWEST)


@triton.jit(do_not_specialize=["count", "source", "target"])
def _edge_softmax(
    count, rows, offsets, columns, log_weights, source, target, weights, scores,
    ROWS: tl.constexpr, EDGES: tl.constexpr,
):  # fmt: skip
    row, exists, entries, end, longest = _own_rows(count, rows, offsets, ROWS, EDGES)
    of_target = tl.load(target + row, exists, other=0.0)
    peaks = tl.full((ROWS, EDGES), _LOWEST, tl.float32)
    totals = tl.zeros((ROWS, EDGES), tl.float32)
    for first in range(0, longest, EDGES):
        _, exponent = _scores(columns, log_weights, source, of_target, entries + first, end)
        higher = tl.maximum(peaks, exponent)
        totals = totals * tl.exp(peaks - higher) + tl.exp(exponent - higher)
        peaks = higher
    peak = tl.max(peaks, 1, keep_dims=True)
    total = tl.sum(totals * tl.exp(peaks - peak), 1, keep_dims=True)
    for first in range(0, longest, EDGES):
        entry = entries + first
        score, exponent = _scores(columns, log_weights, source, of_target, entry, end)
        tl.store(scores + entry, score, entry < end)
        tl.store(weights + entry, tl.exp(exponent - peak) / total, entry < end)


@triton.jit(do_not_specialize=["count"])
def _softmax_backward(
    count, rows, offsets, grad, weights, scores, of_scores, of_targets,
    ROWS: tl.constexpr, EDGES: tl.constexpr,
):  # fmt: skip
    row, exists, entries, end, longest = _own_rows(count, rows, offsets, ROWS, EDGES)
    totals = tl.zeros((ROWS, EDGES), tl.float32)
    for first in range(0, longest, EDGES):
        entry = entries + first
        weight = tl.load(weights + entry, entry < end, other=0.0)
        totals += weight * tl.load(grad + entry, entry < end, other=0.0)
    mean = tl.sum(totals, 1, keep_dims=True)
    totals = tl.zeros((ROWS, EDGES), tl.float32)
    for first in range(0, longest, EDGES):
        entry = entries + first
        weight = tl.load(weights + entry, entry < end, other=0.0)
        pull = weight * (tl.load(grad + entry, entry < end, other=0.0) - mean)
        pull = tl.where(tl.load(scores + entry, entry < end, other=0.0) > 0, pull, pull * _SLOPE)
        tl.store(of_scores + entry, pull, entry < end)
        totals += pull
    tl.store(of_targets + row, tl.sum(totals, 1, keep_dims=True), exists)


@triton.jit(do_not_specialize=["count"])
def _gathered_sums(
    count, rows, offsets, order, values, out, ROWS: tl.constexpr, EDGES: tl.constexpr
):
    row, exists, entries, end, longest = _own_rows(count, rows, offsets, ROWS, EDGES)
    totals = tl.zeros((ROWS, EDGES), tl.float32)
    for first in range(0, longest, EDGES):
        entry = entries + first
        totals += tl.load(values + tl.load(order + entry, entry < end, other=0), entry < end, 0.0)
    tl.store(out + row, tl.sum(totals, 1, keep_dims=True), exists)


@triton.jit(do_not_specialize=["count"])
def _edge_products(
    count, width, rows, columns, left, right, out, EDGES: tl.constexpr, CHANNELS: tl.constexpr
):
    edge = (tl.program_id(0) * EDGES + tl.arange(0, EDGES))[:, None]
    exists = edge < count
    row, column = tl.load(rows + edge, exists, other=0), tl.load(columns + edge, exists, other=0)
    totals = tl.zeros((EDGES, CHANNELS), tl.float32)
    for first in range(0, width, CHANNELS):
        channel = first + tl.arange(0, CHANNELS)[None, :]
        of_row = load_rows(left, row, channel, width, exists)
        totals += of_row * load_rows(right, column, channel, width, exists)
    tl.store(out + edge, tl.sum(totals, 1, keep_dims=True), exists)
