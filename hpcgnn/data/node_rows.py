"""A row for each of some nodes, where the rows may lie with several workers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hpcgnn.data.rows import row_blocks

type Rowwise = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class NodeRows:
    """It is indexed like a [nodes, width] array, but picking rows copies none.

    All workers must ask for the same values in the same order, and all get them.
    """

    own: np.ndarray
    places: np.ndarray
    """Each node's row in `own`, or -1 if another worker has it."""
    summed: Callable[[np.ndarray], np.ndarray] = np.asarray
    """Adds up the array that each worker gives it."""

    @classmethod
    def of(cls, rows: "np.ndarray | NodeRows") -> "NodeRows":
        return rows if isinstance(rows, NodeRows) else cls(rows, np.arange(len(rows)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self.own.shape[1]

    def pick(self, nodes: np.ndarray | slice) -> Self:
        return replace(self, places=self.places[nodes])

    def __getitem__(self, index: Any) -> np.ndarray:
        """The values of `[nodes]` or of `[nodes, column]`."""
        nodes, column = index if isinstance(index, tuple) else (index, slice(None))
        return replace(self.pick(nodes), own=self.own[:, column]).map(np.asarray)

    def map(self, function: Rowwise) -> np.ndarray:
        """What a function that takes rows one by one gives for each node, a block at a time."""
        sample = function(self.own[:0])
        out = np.zeros((len(self.places), *sample.shape[1:]), sample.dtype)
        for block in row_blocks(np.broadcast_to(0, (len(out), *self.own.shape[1:]))):
            is_own = (places := self.places[block]) >= 0
            out[block][is_own] = function(self.own[places[is_own]])
        return self.summed(out)


type AnyRows = np.ndarray | NodeRows
