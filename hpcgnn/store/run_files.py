"""Finding the Parquet files that hold runs, also while another launch packs them.

A run's row starts in `runs/RUN_ID.parquet` and later moves into a `runs/pack-NAME.parquet`. On its
way it passes through a folder in `runs/`, as `packing.py` describes.
"""

from collections.abc import Callable, Collection, Set
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hpcgnn.store.layout import Store, names_of, read_whole

SUFFIX, PACK, PACKING = ".parquet", "pack-", "packing-"

UNREADABLE = (OSError, KeyError, pa.ArrowException)


def read_each[Part](
    store: Store, among: Set[str] | None, read: Callable[[list[Path]], Part]
) -> list[Part]:
    """`read` of all files that may hold these runs. A run may come twice, but none is missed.

    `read` passes over a file that has gone, and is then called again with where its rows went.
    """
    parts, seen = [], set[Path]()
    while True:
        paths = [path for path in run_files(store, among) if path not in seen]
        parts.append(read(paths))
        seen.update(paths)
        if all(path.exists(follow_symlinks=False) for path in paths):
            return parts


def run_files(store: Store, among: Set[str] | None = None) -> list[Path]:
    """The files that may hold these runs, whole or not. The packs come first."""
    top, names = store.root / "runs", names_of(store.root / "runs")
    while True:
        inside = {top / name: names_of(top / name) for name in names if name.startswith(PACKING)}
        earlier, names = names, names_of(top)
        # Unless a pack or a folder has come or gone, no row has slipped between the listings.
        if not any(name.startswith((PACK, PACKING)) for name in earlier ^ names):
            break
    packs, singles = list[Path](), list[Path]()
    wanted = None if among is None else {f"{run_id}{SUFFIX}" for run_id in among}
    for folder, listed in (inside | {top: earlier | names}).items():
        files = {name for name in listed if name.endswith(SUFFIX)}
        of_packs = {name for name in files if name.startswith(PACK)}
        files = files - of_packs if wanted is None else files & wanted
        singles += (folder / name for name in sorted(files))
        for name in sorted(of_packs):
            if among is None or _may_hold(f"{folder}/{name}", among):
                packs.append(folder / name)
    return packs + singles


def is_pack(path: Path) -> bool:
    return path.name.startswith(PACK)


def read_table(path: Path, columns: Collection[str] | None = None) -> pa.Table:
    # A pack is too large to read whole for the sake of a few columns.
    source = path if columns and is_pack(path) else pa.py_buffer(read_whole(path))
    with pq.ParquetFile(source) as file:
        return file.read(columns and list(columns), use_threads=False)


def ids_in(path: Path) -> list[str]:
    return read_table(path, ["run_id"])["run_id"].to_pylist()


def _may_hold(pack: str, run_ids: Set[str]) -> bool:
    try:
        return not _remembered_ids(pack).isdisjoint(run_ids)
    except UNREADABLE:
        return True  # whoever reads it finds out why


@lru_cache(maxsize=1 << 16)
def _remembered_ids(pack: str) -> frozenset[str]:
    """A pack never gains a row, and its name is never used again."""
    return frozenset(ids_in(Path(pack)))
