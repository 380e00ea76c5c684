"""The sparse product in Triton: each thread sums a few channels of one piece of a row."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hpcgnn.kernels.pattern import Csr, Pieces
from hpcgnn.kernels.tiles_triton import launch, load_pieces, load_rows, store_pieces, tile

# The loads of so many entries are in flight at once, which hides the latency of each.
_UNROLL = tl.constexpr(8)


def product(matrix: Csr, values: Tensor, dense: Tensor) -> Tensor:
    out = dense.new_empty(len(matrix), dense.shape[1])
    if matrix.rounds:
        partials = _round(matrix.rounds[0], matrix.columns, values, dense.contiguous(), out)
        add_up_hubs(matrix, partials, out)
    return out


def add_up_hubs(matrix: Csr, partials: Tensor, out: Tensor) -> None:
    """Finish the rows that the first round left in pieces."""
    for pieces in matrix.rounds[1:]:
        partials = _round(pieces, None, None, partials, out)


def launch_pieces(kernel: triton.JITFunction, pieces: Pieces, out: Tensor, *args: object) -> None:
    launch(kernel, (pieces.table.shape[1], out.shape[1]), pieces.table, out, *args, elements=1024)


def new_partials(pieces: Pieces, out: Tensor) -> Tensor:
    return out.new_empty(pieces.partials, out.shape[1], dtype=torch.float32)


def _round(
    pieces: Pieces, columns: Tensor | None, values: Tensor | None, x: Tensor, out: Tensor
) -> Tensor:
    partials = new_partials(pieces, out)
    launch_pieces(_product, pieces, out, partials, columns, values, x)
    return partials


@triton.jit(do_not_specialize=["pieces"])
def _product(
    pieces, width, table, out, partials, columns, values, x,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr,
):  # fmt: skip
    """Without columns and values, it sums consecutive rows of x."""
    piece, channel = tile(ROWS, CHANNELS)
    start, length, destination, longest = load_pieces(table, piece, pieces)
    total = tl.zeros((ROWS, CHANNELS), tl.float32)
    for first in range(0, longest, _UNROLL):
        for step in tl.static_range(_UNROLL):
            entry, exists = start + first + step, first + step < length
            if columns is None:
                total += load_rows(x, entry, channel, width, exists)
            else:
                source = tl.load(columns + entry, exists, other=0)
                value = tl.load(values + entry, exists, other=0.0).to(tl.float32)
                total += value * load_rows(x, source, channel, width, exists)
    store_pieces(out, partials, destination, channel, width, piece < pieces, total)
