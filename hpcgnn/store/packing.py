"""Replacing many runs' files by one, so that `runs/**/*.parquet` holds each row once throughout.

1. The files move one by one into `runs/packing-NAME/`. Only one packer can get each.
2. Their pack is written to `packing/NAME/pack/`, where the pattern does not reach.
3. `runs/packing-NAME-link` is made. It leads to the pack by way of `packing/NAME/rows/`, which
   does not exist yet, so it leads nowhere.
4. One rename turns `runs/packing-NAME` into `packing/NAME/rows`. That hides the files and shows
   the pack at the same instant.
5. The pack moves into `runs/`, and those files are deleted whose rows a pack is seen to hold.

The next packer takes over from one that stopped anywhere, by giving its folder another name. If
that one is alive after all, its step 4 fails.
"""

import shutil
import uuid
from collections.abc import Set
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from hpcgnn.store.batches import batches
from hpcgnn.store.layout import Store, names_of
from hpcgnn.store.run_files import (
    PACK,
    PACKING,
    SUFFIX,
    UNREADABLE,
    ids_in,
    is_pack,
    read_table,
    run_files,
)
from hpcgnn.store.schema import write_table

_LINK = "-link"


def interrupted_packs(store: Store) -> set[str]:
    in_runs = (name for name in names_of(store.root / "runs") if name.startswith(PACKING))
    names = {name.removeprefix(PACKING).removesuffix(_LINK) for name in in_runs}
    return names | names_of(store.root / "packing")


def runs_to_pack(store: Store) -> list[list[Path]]:
    names = names_of(store.root / "runs")
    singles = {name for name in names if name.endswith(SUFFIX) and not name.startswith(PACK)}
    return batches(store.root / "runs", singles)


def pack(store: Store, paths: list[Path]) -> None:
    packing = _Packing(store, uuid.uuid4().hex)
    packing.gathered.mkdir()
    for path in paths:
        with suppress(FileNotFoundError):
            path.rename(packing.gathered / path.name)
    packing.complete()


def take_over(store: Store, name: str) -> None:
    theirs, ours = _Packing(store, name), _Packing(store, uuid.uuid4().hex)
    with suppress(FileNotFoundError):
        theirs.gathered.rename(ours.gathered)
    theirs.clean_up()
    if ours.gathered.exists():
        ours.complete()


class _Packing:
    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self.runs, self.folder = store.root / "runs", store.root / "packing" / name
        self.gathered = self.runs / f"{PACKING}{name}"
        self.link = self.runs / f"{PACKING}{name}{_LINK}"
        self.retired = self.folder / "rows"
        self.pack = self.folder / "pack" / f"{PACK}{name}{SUFFIX}"

    def complete(self) -> None:
        self.folder.mkdir(parents=True)
        if tables := self._rows_in_no_pack():
            with self.store.writing(self.pack) as file:
                write_table(pa.concat_tables(tables, promote_options="default"), file)
            try:
                self.link.symlink_to(f"../packing/{self.name}/rows/../pack")
            except OSError:  # without links, rows must stand twice for a moment
                self._publish()
        self.gathered.rename(self.retired)
        self.clean_up()

    def clean_up(self) -> None:
        if self.retired.exists():
            self._publish()
            self._empty_retired()
        self.link.unlink(missing_ok=True)
        shutil.rmtree(self.pack.parent, ignore_errors=True)
        for folder in (self.retired, self.folder):
            with suppress(FileNotFoundError):
                folder.rmdir()

    def _rows_in_no_pack(self) -> list[pa.Table]:
        """A file that is damaged, or is not the run that it is named for, stays on its own."""
        paths, tables = sorted(self.gathered.iterdir()), list[pa.Table]()
        packed = _packed(self.store, {path.stem for path in paths})
        for path in paths:
            with suppress(*UNREADABLE):
                table = read_table(path)
                if table["run_id"].to_pylist() == [path.stem] and path.stem not in packed:
                    if tables and not table.schema.equals(tables[0].schema):
                        pa.unify_schemas([tables[0].schema, table.schema])
                    tables.append(table)
        return tables

    def _publish(self) -> None:
        with suppress(FileNotFoundError):
            self.pack.rename(self.runs / self.pack.name)

    def _empty_retired(self) -> None:
        self.link.unlink(missing_ok=True)
        paths = list(self.retired.iterdir())
        packed = _packed(self.store, {path.stem for path in paths})
        for path in paths:
            with suppress(FileNotFoundError):
                if path.stem in packed:
                    path.unlink()
                else:
                    path.rename(self.runs / path.name)


def _packed(store: Store, run_ids: Set[str]) -> set[str]:
    """Read anew, since files are deleted on the strength of it."""
    found = set[str]()
    for path in filter(is_pack, run_files(store, run_ids)):
        with suppress(*UNREADABLE):
            found.update(ids_in(path))
    return found
