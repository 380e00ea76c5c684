"""Softmax cross-entropy in Triton. A program holds all classes of its nodes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hpcgnn.kernels.tiles_triton import load_rows, store_rows


def cross_entropy(
    logits: Tensor, labels: Tensor, shares: Tensor, classes: int, with_gradient: bool
) -> tuple[Tensor, Tensor | None]:
    rows, width = logits.shape
    terms = logits.new_empty(2, rows, dtype=torch.float64)
    gradient = logits.new_empty(rows, width) if with_gradient else None
    channels = max(triton.next_power_of_2(width), 16)
    tile_rows = max(1024 // channels, 1)
    _cross_entropy[(triton.cdiv(rows, tile_rows),)](
        *(rows, width, classes, logits.contiguous(), labels, shares, terms, gradient),
        ROWS=tile_rows,
        CHANNELS=channels,
    )
    return terms, gradient


@triton.jit(do_not_specialize=["rows", "classes"])
def _cross_entropy(
    rows, width, classes, logits, labels, shares, terms, gradient,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    row = (tl.program_id(0) * ROWS + tl.arange(0, ROWS))[:, None]
    channel, exists = tl.arange(0, CHANNELS)[None, :], row < rows
    label, share = tl.load(labels + row, exists, other=0), tl.load(shares + row, exists, other=0.0)
    values = load_rows(logits, row, channel, width, exists)
    values = tl.where(channel < classes, values, float("-inf"))
    values -= tl.max(values, 1, keep_dims=True)
    weights = tl.exp(values)
    total = tl.sum(weights, 1, keep_dims=True)
    loss = tl.log(total) - tl.sum(tl.where(channel == label, values, 0.0), 1, keep_dims=True)
    first = tl.min(tl.where(values == 0, channel, classes), 1, keep_dims=True)
    tl.store(terms + row, loss * share, exists)
    tl.store(terms + rows + row, tl.where(first == label, 1.0, 0.0), exists)
    if gradient is not None:
        pull = weights / total - tl.where(channel == label, 1.0, 0.0)
        store_rows(gradient, row, channel, width, exists, pull * share)
