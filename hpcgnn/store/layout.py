"""Where things lie in a store, and how they get there whole."""

import errno
import json
import os
import uuid
import zipfile
from collections.abc import Callable, Iterator, Set
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Self

from hpcgnn.errors import HpcgnnError
from hpcgnn.files import atomic_write, user_path
from hpcgnn.store import archives

FORMAT_VERSION = 2
"""Format 1 had no packs and no archives."""

_REREADS = 5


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
        """Where a run's row is written. It stays there until it is packed."""
        return self.root / "runs" / f"{run_id}.parquet"

    def names_in(self, folder: str, suffix: str) -> set[str]:
        """Of the files on their own and in archives, without the suffix."""
        names = names_of(self.root / folder)
        names = names.union(*self._archives(folder).values())
        return {name.removesuffix(suffix) for name in names if name.endswith(suffix)}

    def has_file(self, folder: str, name: str) -> bool:
        if (self.root / folder / name).exists():
            return True
        return any(name in members for members in self._archives(folder).values())

    def read_files(self, folder: str, names: Set[str]) -> Iterator[tuple[Path, bytes]]:
        """Those that exist. The path of an archived one continues that of its archive."""
        left = set(names)
        for name in sorted(names):
            with suppress(FileNotFoundError, NotADirectoryError):
                yield (path := self.root / folder / name), read_whole(path)
                left.remove(name)
        for archive, members in self._archives(folder).items() if left else ():
            if found := members & left:
                for path, content in self._read_archive(Path(archive), found):
                    left.remove(path.name)
                    yield path, content

    def _read_archive(self, path: Path, names: Set[str]) -> Iterator[tuple[Path, bytes]]:
        try:
            with zipfile.ZipFile(path) as archive:
                for name in sorted(names):
                    try:
                        yield path / name, archive.read(name)
                    except archives.DAMAGED:
                        self.damaged.add(path / name)
        except archives.DAMAGED:
            self.note_damage(path)

    def _archives(self, folder: str) -> dict[str, frozenset[str]]:
        found, parent = {}, self.root / folder
        for name in sorted(name for name in names_of(parent) if name.endswith(archives.SUFFIX)):
            try:
                found[f"{parent}/{name}"] = archives.members(f"{parent}/{name}")
            except archives.DAMAGED:
                self.note_damage(parent / name)
        return found

    def archive(self, paths: list[Path]) -> None:
        """Replace these files of one folder by an archive."""
        with self.writing(paths[0].with_name(f"pack-{uuid.uuid4().hex}{archives.SUFFIX}")) as file:
            held = archives.write_archive(file, paths)
        for path in held:
            path.unlink(missing_ok=True)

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
        self._refresh(folder)
        names = self.names_in(folder, ".json") if name == "*" else {name}
        for path, text in self.read_files(folder, {f"{name}.json" for name in names}):
            try:
                content = json.loads(text)
                self.check_version(content.pop("format_version"))
                yield parse(**content)
            except ValueError, KeyError, TypeError, AttributeError:
                self.damaged.add(path)

    def _refresh(self, folder: str) -> None:
        """NFS shows what other machines have put in a folder once the folder is opened."""
        with suppress(OSError):
            os.scandir(self.root / folder).close()

    def note_damage(self, path: Path) -> None:
        """A file that could not be read, unless that was because another launch had moved it."""
        if path.exists():
            self.damaged.add(path)

    def check_version(self, format_version: int) -> None:
        if format_version > FORMAT_VERSION:
            raise HpcgnnError(f"{self.root} was written by a newer hpcgnn. Upgrade this one.")

    def set_damaged_aside(self) -> list[Path]:
        """Move the damaged files to `damaged/`, so that what they held can be made again."""
        moved = []
        while self.damaged:
            path = self.damaged.pop()
            if path.parent.suffix == archives.SUFFIX and path.parent != self.root:
                self._unpack(path.parent, but=path.name)
                path = path.parent
            target = self.root / "damaged" / path.name
            if target.exists():
                target = target.with_stem(f"{path.stem}-{uuid.uuid4().hex[:8]}")
            target.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # another launch was quicker
                moved.append(path.replace(target))
        return moved

    def _unpack(self, archive: Path, *, but: str) -> None:
        """Save an archive's other files, so that one damaged file costs no other."""
        with suppress(*archives.DAMAGED):
            for path, content in self._read_archive(archive, archives.members(str(archive))):
                if path.name != but and path not in self.damaged:
                    with self.writing(archive.with_name(path.name), replace=False) as file:
                        file.write(content)


def names_of(folder: Path) -> set[str]:
    """On NFS, listing a folder also shows what other machines have put in it."""
    try:
        return set(os.listdir(folder))  # noqa: PTH208 - far faster
    except FileNotFoundError, NotADirectoryError:
        return set()
    except OSError as error:
        if error.errno != errno.ESTALE:
            raise
        return set()


def read_whole(path: Path) -> bytes:
    """On NFS, a file that another machine replaces while it is being read goes stale."""
    for _ in range(_REREADS):
        try:
            return path.read_bytes()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
    return path.read_bytes()
