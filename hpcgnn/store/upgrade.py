"""Keeping `runs/` readable by `polars.read_parquet` alone, which is how users read it.

It refuses files whose columns differ, and would give a run that stands in two files twice.
"""

import os
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from hpcgnn.store.layout import Store
from hpcgnn.store.run_files import UNREADABLE, ids_in, is_pack, read_table, run_files
from hpcgnn.store.runs import DERIVED, read_runs
from hpcgnn.store.schema import SCHEMA, table_of, write_table


def older_files(store: Store) -> list[Path]:
    """Those that lack some of today's columns."""
    older, columns = [], set(SCHEMA.names)
    for path in run_files(store):
        with suppress(*UNREADABLE):
            if not columns.issubset(pq.read_schema(path).names):
                older.append(path)
    return older


def add_columns(store: Store, paths: list[Path]) -> None:
    """What cannot be worked out is null. The files' own columns stay as they are."""
    rows = read_runs(store, ["run_id", *DERIVED]).iter_rows(named=True)
    derived = {row["run_id"]: row for row in rows}
    for path in set(paths) - store.damaged:
        try:
            table = read_table(path)
            added = table_of([derived.get(key, {}) for key in table["run_id"].to_pylist()])
        except UNREADABLE:
            store.note_damage(path)
            continue
        columns = dict(zip(added.column_names, added.columns, strict=True))
        columns.update(zip(table.column_names, table.columns, strict=True))
        _rewrite(store, path, pa.table(columns))


def repeated_runs(store: Store) -> dict[Path, set[str]]:
    """For each file, its runs that an earlier pack holds too, as after copying stores together.

    Packs go by name, so two launches that both drop these keep the same copy.
    """
    packed, repeated = set[str](), {}
    for path in (path for path in run_files(store) if path.parent == store.root / "runs"):
        with suppress(*UNREADABLE):
            run_ids = set(ids_in(path)) if is_pack(path) else {path.stem}
            if again := run_ids & packed:
                repeated[path] = again
            if is_pack(path):
                packed |= run_ids
    return repeated


def drop_runs(store: Store, path: Path, run_ids: set[str]) -> None:
    with suppress(*UNREADABLE):
        table = read_table(path)
        others = table.filter([key not in run_ids for key in table["run_id"].to_pylist()])
        if others.num_rows:
            _rewrite(store, path, others)
        else:
            path.unlink()


def _rewrite(store: Store, path: Path, table: pa.Table) -> None:
    status = path.stat()
    with store.writing(path) as file:
        write_table(table, file)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
