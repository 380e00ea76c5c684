"""Dropout whose mask is a function of (seed, epoch, layer, node, channel).

A node's mask does not depend on which other nodes are computed with it, or on the device.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hpcgnn.kernels.fast_path import Kernel
from hpcgnn.kernels.pattern import Pattern

LANES = 4
"""A 64-bit word decides four channels, with 16 bits each."""
SPLITMIX = (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)


class DropoutKeys:
    """The keys of the next epochs, in tables on the device, from which a counter there picks.

    A key that came from the host would be frozen into a CUDA graph, and repeat one mask for ever.
    """

    def __init__(self, seed: int, row: Tensor, rows: int = 1) -> None:
        self._seed, self._row, self._rows = seed, row, rows
        self._epochs = range(1)
        self._tables: dict[tuple[int, ...], Tensor] = {}

    def prepare(self, epochs: range) -> None:
        """Give these epochs the first rows."""
        self._epochs = epochs
        for place in self._tables:
            self._fill(place)

    def of(self, *place: int) -> Tensor:
        """63 bits that depend on the seed, the present epoch and a place in the model."""
        if place not in self._tables:
            self._tables[place] = self._row.new_empty(self._rows)
            self._fill(place)
        return self._tables[place].index_select(0, self._row)

    def _fill(self, place: tuple[int, ...]) -> None:
        sequences = (np.random.SeedSequence([self._seed, epoch, *place]) for epoch in self._epochs)
        keys = [int(sequence.generate_state(1, np.uint64)[0]) >> 1 for sequence in sequences]
        self._tables[place][: len(keys)] = torch.tensor(keys)


class Dropout(NamedTuple):
    key: Tensor
    nodes: Tensor
    """The number of each row's node in the whole graph."""
    probability: float

    @property
    def threshold(self) -> int:
        """A channel is kept if its signed 16 bits reach this."""
        return min(round(self.probability * 2**16), 2**16 - 1) - 2**15

    @property
    def scale(self) -> float:
        return 1 / (1 - self.probability)


def dense_mask(dropout: Dropout, channels: int, dtype: torch.dtype) -> Tensor:
    """[nodes, channels] of 0 for what is dropped, and otherwise the scale."""
    words = torch.outer(*_factors(dropout, -(-channels // LANES)))
    # A product's low bits are poorly mixed, so the high ones are folded onto them.
    words ^= _shifted(words, 32)
    return _mask(words.view(torch.int16)[:, :channels], dropout, dtype)


@Kernel
def drop_entries(pattern: Pattern, values: Tensor, dropout: Dropout) -> Tensor:
    """The values of sparse rows. The high bits of a word of its own decide on each."""
    of_nodes, of_channels = _factors(dropout, pattern.shape[1])
    words = of_nodes.index_select(0, pattern.rows) * of_channels.index_select(0, pattern.columns)
    return values * _mask(words >> 48, dropout, values.dtype)


def _factors(dropout: Dropout, columns: int) -> tuple[Tensor, Tensor]:
    """A random word for each node and an odd one for each column. Their products decide."""
    key, nodes, _ = dropout
    words = _hash(torch.cat([nodes, -1 - torch.arange(columns, device=nodes.device)]), key)
    return words[: len(nodes)], words[len(nodes) :] | 1


def _mask(lanes: Tensor, dropout: Dropout, dtype: torch.dtype) -> Tensor:
    # In place, the comparison is vectorised. With a boolean result it takes 15 times as long.
    return lanes.ge_(dropout.threshold).to(dtype).mul_(dropout.scale)


def _hash(counters: Tensor, key: Tensor) -> Tensor:
    """SplitMix64's output at each counter."""
    step, first, second = (word - 2**64 for word in SPLITMIX)
    state = counters.long() * step + key
    state = (state ^ _shifted(state, 30)) * first
    state = (state ^ _shifted(state, 27)) * second
    return state ^ _shifted(state, 31)


def _shifted(words: Tensor, bits: int) -> Tensor:
    """A logical right shift: torch's own repeats the sign bit."""
    return (words >> bits).bitwise_and_((1 << 64 - bits) - 1)
