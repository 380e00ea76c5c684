"""What `status` and planning need of each run, in one file. The runs' own files are the truth.

An entry counts only while its run's file has the same size and time, so the index may be stale,
damaged or missing, and any launch may replace it.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import polars as pl

from hpcgnn.errors import HpcgnnError
from hpcgnn.store.layout import Store
from hpcgnn.store.schema import SCHEMA

INDEXED = ["run_id", "format_version", "val_baseline"]
FEWEST_RUNS = 1000
"""Fewer are read as quickly from their own files."""

_STAMP = pl.Schema({"run_id": pl.String, "size": pl.Int64, "modified": pl.Int64})
_ENTRY = pl.Schema({name: pl.Schema(SCHEMA)[name] for name in INDEXED} | _STAMP)


def stamps(store: Store, run_ids: Iterable[str]) -> pl.DataFrame:
    rows, folder = [], str(store.root / "runs")
    for run_id in run_ids:
        with suppress(FileNotFoundError):
            status = os.stat(f"{folder}/{run_id}.parquet")  # noqa: PTH116 - far faster
            rows.append((run_id, status.st_size, status.st_mtime_ns))
    return pl.DataFrame(rows, _STAMP, orient="row")


def read_index(store: Store, run_ids: set[str]) -> pl.DataFrame:
    """The entries of these runs that still hold. Each one's file is whole and has every column."""
    if len(run_ids) >= FEWEST_RUNS:
        with suppress(OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
            entries = pl.read_parquet(_path(store).read_bytes(), schema=_ENTRY)
            return entries.join(stamps(store, run_ids), on=_STAMP.names(), how="semi")
    return pl.DataFrame(schema=_ENTRY)


def write_index(store: Store, entries: pl.DataFrame) -> None:
    with suppress(HpcgnnError), store.writing(_path(store)) as file:
        entries.select(_ENTRY.names()).write_parquet(file)


def _path(store: Store) -> Path:
    """A release that adds a column starts a new index."""
    return store.root / "index" / f"runs-of-{len(SCHEMA)}-columns.parquet"
