"""Reading some rows of a graph's matrices, a block at a time, so that the rest stays on disk."""

import mmap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

VALUES_A_BLOCK = 1 << 18


def release(array: np.ndarray) -> None:
    """Let go of the pages that reading a memory-mapped array has brought into this process."""
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, mmap.mmap) and not array.flags.writeable:
        owner.madvise(mmap.MADV_DONTNEED)


def row_blocks(matrix: np.ndarray | sp.csr_array) -> Iterator[slice]:
    """Runs of whole rows with about `VALUES_A_BLOCK` stored values each."""
    rows = matrix.shape[0]
    if isinstance(matrix, np.ndarray):
        step = max(1, VALUES_A_BLOCK // max(matrix[:1].size, 1))
        return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
    marks = np.arange(0, matrix.nnz, VALUES_A_BLOCK, dtype=matrix.indptr.dtype)
    starts = np.searchsorted(matrix.indptr, marks)
    return (slice(*ends) for ends in pairwise(np.union1d(starts, [0, rows]).tolist()))


def among(nodes: np.ndarray, block: slice) -> slice:
    """The places in sorted `nodes` of those that lie in the block."""
    return slice(*np.searchsorted(nodes, [block.start, block.stop]).tolist())


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """Where rows of these lengths begin and end: in 32 bits where that is enough."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets.astype(index_type(int(offsets[-1])), copy=False)


def index_type(largest: int) -> type[np.signedinteger]:
    return np.int32 if largest < 2**31 else np.int64


def entries_of(matrix: sp.csr_array, nodes: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """For each block, which of the sorted `nodes` it has, and where their entries are stored."""
    for block in row_blocks(matrix):
        rows = nodes[places := among(nodes, block)]
        if len(rows):
            starts = matrix.indptr[rows].astype(np.int64)
            lengths = matrix.indptr[rows + 1] - starts
            shifts = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
            yield places, shifts + np.arange(len(shifts))
            release(matrix.indices)
            release(matrix.data)


def take_rows[Matrix: (np.ndarray, sp.csr_array)](matrix: Matrix, nodes: np.ndarray) -> Matrix:
    """A copy of the rows of the sorted `nodes`."""
    if isinstance(matrix, np.ndarray):
        rows = np.empty((len(nodes), *matrix.shape[1:]), matrix.dtype)
        for block in row_blocks(matrix):
            places = among(nodes, block)
            rows[places] = matrix[nodes[places]]
            release(matrix)
        return rows
    offsets = offsets_of(matrix.indptr[nodes + 1] - matrix.indptr[nodes])
    values, columns = np.empty(offsets[-1], matrix.dtype), np.empty(offsets[-1], offsets.dtype)
    for places, entries in entries_of(matrix, nodes):
        run = slice(offsets[places.start], offsets[places.stop])
        values[run], columns[run] = matrix.data[entries], matrix.indices[entries]
    return sp.csr_array((values, columns, offsets), shape=(len(nodes), matrix.shape[1]))
