"""Where things lie in a store, and how they get there whole."""

import errno
import json
import os
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Self

from hpcgnn.errors import HpcgnnError
from hpcgnn.files import atomic_write, user_path

FORMAT_VERSION = 1

_REREADS = 5
_MOST_LOOK_UPS = 1000
"""For more files than this, listing their folder is quicker than asking for each."""


@dataclass(frozen=True)
class Store:
    root: Path
    damaged: set[Path] = field(default_factory=set, compare=False)
    """The files that reading has had to pass over so far."""

    @classmethod
    def at(cls, folder: Path | str) -> Self:
        root = user_path(folder)
        if root.exists() and not root.is_dir():
            raise HpcgnnError(f"{root} is a file, and a store is a folder.")
        return cls(root)

    @property
    def scratch(self) -> Path:
        return self.root / "tmp"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    def run_path(self, run_id: str) -> Path:
        return self.root / "runs" / f"{run_id}.parquet"

    def run_ids(self, among: Collection[str] | None = None) -> set[str]:
        """The runs that have a file, whole or not."""
        if among is None:
            return self.names_in("runs", ".parquet")
        if len(among) > _MOST_LOOK_UPS:
            return self.run_ids().intersection(among)
        self.refresh("runs")
        return {run_id for run_id in among if self.run_path(run_id).exists()}

    def names_in(self, folder: str, suffix: str) -> set[str]:
        path = self.root / folder
        names = os.listdir(path) if path.is_dir() else []  # noqa: PTH208 - far faster
        return {name.removesuffix(suffix) for name in names if name.endswith(suffix)}

    def refresh(self, folder: str) -> None:
        """NFS shows what other machines have put in a folder once the folder is opened."""
        with suppress(OSError):
            os.scandir(self.root / folder).close()

    def writing(self, path: Path, *, replace: bool = True) -> AbstractContextManager[BinaryIO]:
        return atomic_write(path, scratch=self.scratch, replace=replace)

    def write_record(
        self, folder: str, name: str, content: dict[str, Any], *, replace: bool = True
    ) -> None:
        path = self.root / folder / f"{name}.json"
        with self.writing(path, replace=replace) as file:
            file.write(json.dumps({"format_version": FORMAT_VERSION} | content).encode())
        self.damaged.discard(path)

    def read_records[Record](
        self, folder: str, parse: Callable[..., Record], name: str = "*"
    ) -> Iterator[Record]:
        """`parse(**content)` of each JSON file in a folder, or of the one with this name."""
        self.refresh(folder)
        for path in sorted((self.root / folder).glob(f"{name}.json")):
            try:
                content = json.loads(_read_whole(path))
                self.check_version(content.pop("format_version"))
                yield parse(**content)
            except ValueError, KeyError, TypeError, AttributeError:
                self.damaged.add(path)

    def check_version(self, format_version: int) -> None:
        if format_version > FORMAT_VERSION:
            raise HpcgnnError(f"{self.root} was written by a newer hpcgnn. Upgrade this one.")

    def set_damaged_aside(self) -> list[Path]:
        """Move the damaged files to `damaged/`, so that what they held can be made again."""
        moved = []
        while self.damaged:
            path = self.damaged.pop()
            target = self.root / "damaged" / path.name
            if target.exists():
                target = target.with_stem(f"{path.stem}-{uuid.uuid4().hex[:8]}")
            target.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # another launch was quicker
                moved.append(path.replace(target))
        return moved


def _read_whole(path: Path) -> bytes:
    """On NFS, a file that another machine replaces while it is being read goes stale."""
    for _ in range(_REREADS):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
    return path.read_bytes()
