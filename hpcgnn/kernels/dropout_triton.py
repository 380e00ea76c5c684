"""The same hash in Triton, so that a GPU drops what the CPU does."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from hpcgnn.kernels.dropout import LANES, SPLITMIX, Dropout
from hpcgnn.kernels.pattern import Pattern

_LANES = tl.constexpr(LANES)
_STEP, _FIRST, _SECOND = map(tl.constexpr, SPLITMIX)
_ENTRIES = tl.constexpr(512)


def drop_entries(pattern: Pattern, values: Tensor, dropout: Dropout) -> Tensor:
    out, grid = torch.empty_like(values), (triton.cdiv(len(values), _ENTRIES.value),)
    _drop_entries[grid](len(values), pattern.rows, pattern.columns, values, out, *unpacked(dropout))
    return out


def unpacked(dropout: Dropout | None) -> tuple[Any, ...]:
    """A kernel's arguments `key, nodes, threshold, scale`."""
    if dropout is None:
        return None, None, 0, 1.0
    return dropout.key, dropout.nodes, dropout.threshold, dropout.scale


@triton.jit
def is_kept(key, nodes, threshold, row, channel, exists):
    word = _word(key, tl.load(nodes + row, exists, other=0), channel // _LANES)
    word ^= word >> 32
    return (word >> (16 * (channel % _LANES)).to(tl.uint64)).to(tl.int16) >= threshold


@triton.jit(do_not_specialize=["count", "threshold"])
def _drop_entries(count, rows, columns, values, out, key, nodes, threshold, scale):
    entry = tl.program_id(0) * _ENTRIES + tl.arange(0, _ENTRIES)
    exists = entry < count
    node = tl.load(nodes + tl.load(rows + entry, exists, other=0), exists, other=0)
    word = _word(key, node, tl.load(columns + entry, exists, other=0))
    value = tl.load(values + entry, exists, other=0.0).to(tl.float32)
    tl.store(
        out + entry, tl.where((word >> 48).to(tl.int16) >= threshold, value * scale, 0), exists
    )


@triton.jit
def _word(key, node, column):
    bits = tl.load(key).to(tl.uint64)
    return _hash(node, bits) * (_hash(-1 - column, bits) | 1)


@triton.jit
def _hash(counter, key):
    state = counter.to(tl.int64).to(tl.uint64) * _STEP + key
    state = (state ^ (state >> 30)) * _FIRST
    state = (state ^ (state >> 27)) * _SECOND
    return state ^ (state >> 31)
