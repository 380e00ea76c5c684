"""Files that hpcgnn hands to the user: it replaces its own, and nobody else's.

A hidden record in the output's folder holds the checksum of each file written there, in the format
of `sha256sum`. A file that has since been edited no longer matches, and so counts as the user's.
"""

import hashlib
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hpcgnn.errors import HpcgnnError
from hpcgnn.files import atomic_write

RECORD_NAME = ".hpcgnn-written"

Recogniser = Callable[[Path], bool]
"""Tells whether a file is one that hpcgnn 0.2 wrote, which recorded no checksums."""


class ForeignFile(HpcgnnError):
    """The file in the way is not hpcgnn's, or no longer as hpcgnn wrote it."""


class OutputFolder:
    def __init__(self, folder: Path, is_from_0_2: Recogniser = lambda _: False) -> None:
        self._folder, self._is_from_0_2 = folder, is_from_0_2
        self._record = folder / RECORD_NAME
        self._checksums: dict[str, set[str]] = {}
        with suppress(OSError):
            for line in os.fsdecode(self._record.read_bytes()).splitlines():
                checksum, _, name = line.partition("  ")
                self._checksums.setdefault(name, set()).add(checksum)

    def is_ours(self, name: str) -> bool:
        path = self._folder / name
        try:
            if not path.is_file():
                return False
            if name in self._checksums:
                return _checksum(path) in self._checksums[name]
            return self._is_from_0_2(path)
        except OSError:
            return False

    def check(self, name: str) -> None:
        """Raise `ForeignFile` if writing `name` would lose something of the user's."""
        path = self._folder / name
        is_free = not path.exists() or (path.is_file() and path.stat().st_size == 0)
        if is_free or self.is_ours(name):
            return
        if name in self._checksums:
            cause = "has been changed since hpcgnn wrote it"
        else:
            cause = "exists, and hpcgnn did not write it"
        raise ForeignFile(f"{path} {cause}. To replace it, add --force (in Python, force=True).")

    @contextmanager
    def writing(self, name: str, *, force: bool = False) -> Iterator[BinaryIO]:
        if not force:
            self.check(name)
        with atomic_write(self._folder / name, scratch=self._folder) as file:
            yield file
            file.flush()
            # Recorded before it is published, so that a crash leaves either version recognised.
            self._add(name, _checksum(Path(file.name)))

    def write(self, name: str, content: bytes, *, force: bool = False) -> None:
        """A file that already has this content is left untouched."""
        path = self._folder / name
        if path.is_file() and path.read_bytes() == content:
            with suppress(OSError):  # an unchanged report may lie in a read-only folder
                self._add(name, hashlib.sha256(content).hexdigest())
            return
        with self.writing(name, force=force) as file:
            file.write(content)

    def remove_all_but(self, names: Collection[str]) -> None:
        """Remove the other files that are still as hpcgnn wrote them, and shorten the record."""
        lines = []
        for path in sorted(self._folder.rglob("*")):
            name = path.relative_to(self._folder).as_posix()
            if not self.is_ours(name):
                lines += [_line(name, checksum) for checksum in self._checksums.get(name, ())]
            elif name in names:
                lines.append(_line(name, _checksum(path)))
            else:
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
        if self._record.exists() and set(self._record.read_bytes().splitlines(True)) != set(lines):
            with atomic_write(self._record, scratch=self._folder) as file:
                file.writelines(lines)

    def _add(self, name: str, checksum: str) -> None:
        if checksum not in self._checksums.get(name, ()):
            # Appending lets several commands write to one folder at once.
            with self._record.open("ab") as record:
                record.write(_line(name, checksum))
            self._checksums.setdefault(name, set()).add(checksum)


def _line(name: str, checksum: str) -> bytes:
    return os.fsencode(f"{checksum}  {name}\n")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
