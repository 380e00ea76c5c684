"""Standard streams that outlive their reader, as after `| head` or a closed terminal."""

import errno
import io
import sys
from collections.abc import Buffer, Container
from typing import TextIO

_READER_HAS_GONE = (errno.EPIPE, errno.EIO)
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT)


def outlive_readers() -> None:
    """Drop what nobody can read, so that the work goes on. A full disk excuses only stderr."""
    if sys.stdout:
        sys.stdout = _dropping(sys.stdout, _READER_HAS_GONE)
    if sys.stderr:
        sys.stderr = _dropping(sys.stderr, _READER_HAS_GONE + _DISK_IS_FULL)


class _DroppingFile(io.FileIO):
    def __init__(self, descriptor: int, harmless: Container[int | None]) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._harmless = harmless

    def write(self, data: Buffer) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in self._harmless:
                raise
            return memoryview(data).nbytes


def _dropping(stream: TextIO, harmless: Container[int | None]) -> TextIO:
    file = io.BufferedWriter(_DroppingFile(stream.fileno(), harmless))
    return io.TextIOWrapper(file, stream.encoding, stream.errors, line_buffering=True)
