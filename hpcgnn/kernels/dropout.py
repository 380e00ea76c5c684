"""Dropout whose mask is a function of (seed, epoch, layer, node, channel).

A node's mask does not depend on which other nodes are computed with it, or on the device.
"""

import torch
from torch import Tensor

from hpcgnn.kernels.sparse import Pattern

_LANES = 4
"""A 64-bit word decides four channels, with 16 bits each."""


def dense_mask(
    key: int, nodes: Tensor, channels: int, probability: float, dtype: torch.dtype
) -> Tensor:
    """[nodes, channels] of 0 with the given probability, and otherwise 1 / (1 − probability)."""
    words = torch.outer(*_factors(key, nodes, -(-channels // _LANES)))
    # A product's low bits are poorly mixed, so the high ones are folded onto them.
    words ^= _shifted(words, 32)
    return _mask(words.view(torch.int16)[:, :channels], probability, dtype)


def sparse_mask(
    key: int, nodes: Tensor, pattern: Pattern, probability: float, dtype: torch.dtype
) -> Tensor:
    """The like for each entry of sparse rows, from the high bits of a word of its own."""
    of_nodes, of_channels = _factors(key, nodes, pattern.shape[1])
    words = of_nodes.index_select(0, pattern.rows) * of_channels.index_select(0, pattern.columns)
    return _mask(words >> 48, probability, dtype)


def _factors(key: int, nodes: Tensor, columns: int) -> tuple[Tensor, Tensor]:
    """A random word for each node and an odd one for each column. Their products decide."""
    words = _hash(torch.cat([nodes, -1 - torch.arange(columns, device=nodes.device)]), key)
    return words[: len(nodes)], words[len(nodes) :] | 1


def _mask(lanes: Tensor, probability: float, dtype: torch.dtype) -> Tensor:
    # In place, the comparison is vectorised. With a boolean result it takes 15 times as long.
    kept = lanes.ge_(min(round(probability * 2**16), 2**16 - 1) - 2**15)
    return kept.to(dtype).mul_(1 / (1 - probability))


def _hash(counters: Tensor, key: int) -> Tensor:
    """SplitMix64's output at each counter."""
    state = counters.long() * _signed(0x9E3779B97F4A7C15) + key
    state = (state ^ _shifted(state, 30)) * _signed(0xBF58476D1CE4E5B9)
    state = (state ^ _shifted(state, 27)) * _signed(0x94D049BB133111EB)
    return state ^ _shifted(state, 31)


def _shifted(words: Tensor, bits: int) -> Tensor:
    """A logical right shift: torch's own repeats the sign bit."""
    return (words >> bits).bitwise_and_((1 << 64 - bits) - 1)


def _signed(word: int) -> int:
    return word - 2**64
