"""Zip archives that stand in for small files which never change, in those files' own folder.

An archive is complete before its files are deleted, so whoever looks for a file first on its own
and then in the archives always finds it.
"""

import zipfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

SUFFIX = ".zip"

DAMAGED = (zipfile.BadZipFile, EOFError, FileNotFoundError, RuntimeError, ValueError)


def write_archive(file: BinaryIO, paths: Iterable[Path]) -> list[Path]:
    """Returns the files that it holds, which are those that were still there."""
    held = []
    with zipfile.ZipFile(file, "w") as archive:
        for path in paths:
            try:
                content = path.read_bytes()
            except FileNotFoundError:
                continue
            archive.writestr(path.name, content)
            held.append(path)
    return held


@lru_cache(maxsize=1 << 16)
def members(path: str) -> frozenset[str]:
    """An archive never changes, and its name is never used again."""
    with zipfile.ZipFile(path) as archive:
        return frozenset(archive.namelist())
