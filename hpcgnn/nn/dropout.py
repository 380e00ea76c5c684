"""Dropout whose mask is a function of (seed, epoch, layer, node, channel).

A node's mask does not depend on which other nodes are computed with it, or on the device.
"""

import torch
from torch import Tensor

_LANES = 4
"""A 64-bit word decides four channels, with 16 bits each."""


def keep_mask(
    key: int, nodes: Tensor, channels: int, probability: float, dtype: torch.dtype
) -> Tensor:
    """[nodes, channels] of 0 with the given probability, and otherwise 1 / (1 − probability)."""
    word_numbers = -1 - torch.arange(-(-channels // _LANES), device=nodes.device)
    words = torch.outer(_hash(nodes, key), _hash(word_numbers, key) | 1)
    # A product's low bits are poorly mixed, so the high ones are folded onto them.
    words ^= _shifted(words, 32)
    lanes = words.view(torch.int16)[:, :channels]
    kept = lanes >= min(round(probability * 2**16), 2**16 - 1) - 2**15
    return kept.view(torch.uint8).to(dtype).mul_(1 / (1 - probability))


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
