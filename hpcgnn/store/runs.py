"""Reading finished runs. A damaged file is noted on the store and costs no other run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from hpcgnn.store.layout import Store


def read_runs(
    store: Store, columns: Sequence[str] | None = None, *, among: Iterable[str] | None = None
) -> pl.DataFrame:
    """One row for each finished run, or for each one `among` these ids."""
    run_ids = store.run_ids() if among is None else store.run_ids().intersection(among)
    wanted = columns and list(dict.fromkeys([*columns, "format_version"]))
    frames = _read(store, [store.run_path(run_id) for run_id in sorted(run_ids)], wanted)
    runs = pl.concat(frames) if frames else _no_runs()
    for format_version in runs["format_version"].unique():
        store.check_version(format_version)
    return runs.select(columns) if columns else runs


def finished_runs(store: Store, among: Iterable[str] | None = None) -> set[str]:
    return set(read_runs(store, ["run_id"], among=among)["run_id"])


def _read(store: Store, paths: list[Path], columns: Sequence[str] | None) -> list[pl.DataFrame]:
    """Read all at once, which is fast, and halve the list to find what is damaged."""
    if not paths:
        return []
    try:
        scan = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
        return [(scan.select(columns) if columns else scan).collect()]
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        if len(paths) == 1:
            store.damaged.update(paths)
            return []
    half = len(paths) // 2
    return _read(store, paths[:half], columns) + _read(store, paths[half:], columns)


def _no_runs() -> pl.DataFrame:
    from hpcgnn.store.schema import SCHEMA  # pyarrow is slow to import, and seldom needed here

    return pl.DataFrame(schema=pl.Schema(SCHEMA))
