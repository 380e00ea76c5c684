"""A key-value store for torch's rendezvous that needs neither file locks nor an open port."""

import hashlib
import os
import time
import uuid
from contextlib import suppress
from datetime import timedelta
from itertools import count
from pathlib import Path

import torch.distributed as dist

from hpcgnn.files import atomic_write

_SECONDS_BETWEEN_LOOKS = 0.02


class FolderStore(dist.Store):
    """One file a key, in a folder that all workers see. torch's own `FileStore` needs `flock`."""

    def __init__(self, folder: Path, timeout: timedelta) -> None:
        super().__init__()
        self._folder, self._timeout = folder, timeout

    def set(self, key: str, value: str | bytes) -> None:
        with atomic_write(self._path(key), scratch=self._folder) as file:
            file.write(value.encode() if isinstance(value, str) else value)

    def get(self, key: str) -> bytes:
        self.wait([key])
        return self._path(key).read_bytes()

    def check(self, keys: list[str]) -> bool:
        # NFS may remember that a name was missing, but it checks a folder that is opened.
        with suppress(FileNotFoundError):
            names = os.listdir(self._folder)  # noqa: PTH208
            return all(self._path(key).name in names for key in keys)
        return False

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        deadline = time.monotonic() + (timeout or self._timeout).total_seconds()
        while not self.check(keys):
            if time.monotonic() > deadline:
                raise RuntimeError(f"No worker wrote {', '.join(keys)} in {self._folder}.")
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def add(self, key: str, amount: int) -> int:
        """Each addition takes the first free place in a row of files, and sums those before it."""
        ours, total = f"{amount} {uuid.uuid4().hex}".encode(), 0
        for place in count():
            name = f"{key}/{place}"
            if not self.check([name]):
                if not amount:
                    break
                with atomic_write(self._path(name), scratch=self._folder, replace=False) as file:
                    file.write(ours)
            entry = self.get(name)
            total += int(entry.split()[0])
            if entry == ours:
                break
        return total

    def clone(self) -> "FolderStore":
        return self

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()
