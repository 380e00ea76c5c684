"""How Triton programs cover rows of channels.

A width is never a compile-time constant, and a tile has one of three shapes. Counts are not
specialised either, so a few compiled kernels serve every graph and every trial of a search.
"""

import os
from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

_ELEMENTS = 4096

# Triton's default for fused multiply-adds differs between releases, and 3.9 warns of that.
os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")


def launch(
    kernel: Any, shape: Sequence[int], *args: Any, elements: int = _ELEMENTS, **options: Any
) -> None:
    """Cover [rows, width] with tiles of so many elements. The kernel takes both numbers first."""
    rows, width = shape
    tile_rows, tile_channels = tile_shape(width, elements)
    grid = (triton.cdiv(rows, tile_rows), triton.cdiv(width, tile_channels))
    kernel[grid](rows, width, *args, ROWS=tile_rows, CHANNELS=tile_channels, **options)


def tile_shape(width: int, elements: int = _ELEMENTS) -> tuple[int, int]:
    channels = 16 if width <= 32 else 64 if width <= 64 else 128
    return elements // channels, channels


def new_column_sums(x: Tensor, *copies: int) -> Tensor:
    """Room for `store_column_sums`: a row for each tile of x's rows."""
    tiles = triton.cdiv(len(x), tile_shape(x.shape[1])[0])
    return x.new_empty(*copies, tiles, x.shape[1], dtype=torch.float32)


@triton.jit
def tile(ROWS: tl.constexpr, CHANNELS: tl.constexpr):
    """This program's [ROWS, 1] rows and [1, CHANNELS] channels."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    return row[:, None], channel[None, :]


@triton.jit
def load_rows(x, row, channel, width, wanted):
    places = x + row.to(tl.int64) * width + channel
    return tl.load(places, wanted & (channel < width), other=0.0).to(tl.float32)


@triton.jit
def store_rows(x, row, channel, width, wanted, values):
    tl.store(x + row.to(tl.int64) * width + channel, values, wanted & (channel < width))


@triton.jit
def load_vector(vector, channel, length):
    """Zero in the padding."""
    return tl.load(vector + channel, channel < length, other=0.0).to(tl.float32)


@triton.jit
def store_column_sums(sums, channel, width, values):
    """This tile's row of partial sums."""
    places = sums + tl.program_id(0).to(tl.int64) * width + channel
    tl.store(places, tl.sum(values, 0, keep_dims=True), channel < width)


@triton.jit
def load_pieces(table, piece, pieces):
    """The first entry, length and destination of each piece, and the greatest length."""
    start = tl.load(table + piece, piece < pieces, other=0)
    length = tl.load(table + pieces + piece, piece < pieces, other=0)
    destination = tl.load(table + 2 * pieces + piece, piece < pieces, other=0)
    longest = tl.load(table + pieces + tl.program_id(0) * piece.shape[0])
    return start, length, destination, longest


@triton.jit
def store_pieces(out, partials, destination, channel, width, wanted, values):
    store_rows(out, destination, channel, width, wanted & (destination >= 0), values)
    store_rows(partials, -1 - destination, channel, width, wanted & (destination < 0), values)


@triton.jit
def relu(x):
    """It keeps a NaN, so that a run which diverges is seen to."""
    return tl.where(x < 0, 0.0, x)
