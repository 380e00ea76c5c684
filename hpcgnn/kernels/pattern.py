"""Where a sparse matrix has its entries, and how a GPU divides them among its programs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from hpcgnn.errors import HpcgnnError

_SHORTEST_PIECE, _LONGEST_PIECE = 16, 256
_PIECES_THAT_FILL_A_GPU = 4096
_LONG_ROW = 256


class Pieces(NamedTuple):
    """Runs of entries of bounded length, longest first, so that programs have equal work."""

    table: Tensor
    """[4, pieces]: the first entry, the length, the destination and the row of each. A whole row
    is its own destination. Part of one has the complement (~) of its place among the partials."""
    partials: int


@dataclass(frozen=True, eq=False)
class Csr:
    offsets: Tensor
    columns: Tensor

    @classmethod
    def of(cls, offsets: np.ndarray, columns: np.ndarray, device: torch.device) -> Self:
        if len(columns) >= 2**31:
            raise HpcgnnError(
                f"A worker's matrix has {len(columns):,} entries, and this model takes fewer than "
                f"{2**31:,}. Ask for more workers."
            )
        return cls(_indices(offsets, device), _indices(columns, device))

    def equals(self, other: "Csr") -> bool:
        return self.offsets.equal(other.offsets) and self.columns.equal(other.columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def rounds(self) -> list[Pieces]:
        """The first round reduces the entries, and each later one the partials of the one before.

        A hub is thus shared among many programs, and still summed in a fixed order.
        """
        lengths, rows, rounds = np.diff(self.offsets.cpu().numpy()), np.arange(len(self)), []
        limit = len(self.columns) // _PIECES_THAT_FILL_A_GPU // _SHORTEST_PIECE * _SHORTEST_PIECE
        limit = min(max(limit, _SHORTEST_PIECE), _LONGEST_PIECE)
        while len(rows):
            counts = np.maximum(-(-lengths // limit), 1)
            sizes = np.full(counts.sum(), limit)
            sizes[counts.cumsum() - 1] = lengths - (counts - 1) * limit
            is_partial, owners = np.repeat(counts > 1, counts), np.repeat(rows, counts)
            destinations = np.where(is_partial, -is_partial.cumsum(), owners)
            table = np.stack([sizes.cumsum() - sizes, sizes, destinations, owners])
            table = table[:, np.argsort(-sizes, kind="stable")]
            rounds.append(Pieces(_indices(table, self.offsets.device), int(is_partial.sum())))
            lengths, rows, limit = counts[counts > 1], rows[counts > 1], _LONGEST_PIECE
        return rounds

    @cached_property
    def long_and_short_rows(self) -> tuple[Tensor, Tensor]:
        """Each longest first, for kernels that have one number an entry and take rows whole."""
        lengths = np.diff(self.offsets.cpu().numpy())
        long, short = np.split(np.argsort(-lengths, kind="stable"), [(lengths > _LONG_ROW).sum()])
        return _indices(long, self.offsets.device), _indices(short, self.offsets.device)

    def reduce(self, entries: Tensor, reduction: str = "sum") -> Tensor:
        """[entries, ...] to [rows, ...]."""
        return torch.segment_reduce(entries, reduction, offsets=self.offsets, unsafe=True)


@dataclass(frozen=True, eq=False)
class Pattern:
    by_row: Csr
    by_column: Csr
    """The transpose."""
    rows: Tensor
    """The row of each entry."""
    transposed_order: Tensor
    """The entry that stands at each place of the transpose."""
    _banded: dict[int, tuple[Csr, Tensor]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, matrix: sp.csr_array, device: torch.device) -> Self:
        by_row = Csr.of(matrix.indptr, matrix.indices, device)
        by_column, order = _transposed(matrix.indptr, matrix.indices, matrix.shape, device)
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        return cls(by_row, by_column, _indices(rows, device), order)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.by_row), len(self.by_column)

    @property
    def columns(self) -> Tensor:
        """The column of each entry."""
        return self.by_row.columns

    def of_rows(self, rows: np.ndarray) -> tuple["Pattern", Tensor]:
        """The pattern of some rows, and which entries it keeps."""
        columns, offsets = self.columns.cpu().numpy(), self.by_row.offsets.cpu().numpy()
        kept = sp.csr_array((np.arange(len(columns)), columns, offsets), self.shape)[rows]
        device = self.columns.device
        return Pattern.of(kept, device), torch.from_numpy(kept.data).to(device)

    def transposed_bands(self, bands: int) -> tuple[Csr, Tensor]:
        """The transposes of so many bands of rows, stacked, and the entry at each place."""
        if bands not in self._banded:
            (rows, columns), offsets = self.shape, self.by_row.offsets.cpu().numpy()
            shifts = (np.arange(rows) * bands // rows * columns).astype(np.int32)
            shifted = shifts.repeat(np.diff(offsets)) + self.columns.cpu().numpy()
            shape = rows, bands * columns
            self._banded[bands] = _transposed(offsets, shifted, shape, self.columns.device)
        return self._banded[bands]

    def row_softmax(self, scores: Tensor) -> Tensor:
        """The softmax of [entries, ...] within each row, exact at any scale."""
        weights = (scores - self.by_row.reduce(scores, "max").index_select(0, self.rows)).exp_()
        return weights.div_(self.by_row.reduce(weights).index_select(0, self.rows))

    def column_sums(self, entries: Tensor) -> Tensor:
        """Sums over sorted runs, where a scatter would add in no fixed order."""
        return self.by_column.reduce(entries.index_select(0, self.transposed_order))


def _transposed(
    offsets: np.ndarray, columns: np.ndarray, shape: tuple[int, int], device: torch.device
) -> tuple[Csr, Tensor]:
    numbers = np.arange(len(columns), dtype=np.int32)
    transposed = sp.csr_array((numbers, columns, offsets), shape).tocsc()
    return Csr.of(transposed.indptr, transposed.indices, device), _indices(transposed.data, device)


def _indices(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array.astype(np.int32, order="C")).to(device)
