"""Which small files are worth making into one."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

FILES_OF_A_BATCH = 256

_LARGEST_FILE = 4 << 20
"""A quota of bytes runs out on larger ones long before a quota of files does."""
_BYTES_OF_A_BATCH = 32 << 20


def batches(folder: Path, names: Collection[str]) -> list[list[Path]]:
    """Full batches alone. The files that are left over wait for more."""
    if len(names) < FILES_OF_A_BATCH:
        return []
    full, batch, total = [], [], 0
    for name in sorted(names):
        with suppress(FileNotFoundError):
            if (size := (folder / name).stat().st_size) <= _LARGEST_FILE:
                batch.append(folder / name)
                total += size
        if len(batch) == FILES_OF_A_BATCH or total >= _BYTES_OF_A_BATCH:
            full.append(batch)
            batch, total = [], 0
    return full
