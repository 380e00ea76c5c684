"""Reading finished runs. A damaged file is noted on the store and costs no other run."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from hpcgnn.store.layout import Store, read_whole
from hpcgnn.store.run_files import read_each
from hpcgnn.store.schema import SCHEMA
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.settings import Settings

DERIVED = {"objective", "val_score", "test_score"}
"""Columns that older rows lack, and that follow from what those rows have."""

_SCHEMA = pl.Schema(SCHEMA)


def read_runs(
    store: Store, columns: Sequence[str] | None = None, *, among: Iterable[str] | None = None
) -> pl.DataFrame:
    """One row for each finished run, or for each one `among` these ids.

    A column is null in the rows that are older than it, and one from a later release is left out.
    """
    run_ids = None if among is None else set(among)
    columns = columns or SCHEMA.names
    wanted = {*columns, "run_id", "format_version"}
    if wanted & DERIVED:
        scores = (f"{part}_{name}" for part in ("val", "test") for name in METRICS)
        wanted |= {*DERIVED, "settings_json", *scores}
    parts = read_each(store, run_ids, lambda paths: _read(store, paths, sorted(wanted), run_ids))
    runs = pl.concat(parts).unique("run_id", keep="first").sort("run_id")
    for format_version in runs["format_version"].unique():
        store.check_version(format_version)
    return (_with_objective(store, runs) if wanted & DERIVED else runs).select(columns)


def finished_runs(store: Store, among: Iterable[str] | None = None) -> set[str]:
    return set(read_runs(store, ["run_id"], among=among)["run_id"])


def _read(
    store: Store, paths: list[Path], columns: Sequence[str], among: set[str] | None
) -> pl.DataFrame:
    """Read all at once, which is fast, and halve the list to find what is damaged or gone."""
    if len(paths) > 1:
        with suppress(OSError):
            if (runs := _scan(paths, columns, among)) is not None:
                return runs
        half = len(paths) // 2
        parts = (paths[:half], paths[half:])
        return pl.concat(_read(store, part, columns, among) for part in parts)
    for path in paths:
        # From its bytes, so that a fault of the disk or the network is not taken for damage.
        with suppress(FileNotFoundError):
            if (runs := _scan(read_whole(path), columns, among)) is not None:
                return runs
            store.damaged.add(path)
    return pl.DataFrame(schema=_SCHEMA).select(columns)


def _scan(
    source: list[Path] | bytes, columns: Sequence[str], among: set[str] | None
) -> pl.DataFrame | None:
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
        scan = pl.scan_parquet(
            source,
            glob=False,
            hive_partitioning=False,
            schema=_SCHEMA,
            missing_columns="insert",
            extra_columns="ignore",
        )
        if among is not None:
            is_wanted = pl.col("run_id").is_in(pl.Series(list(among), dtype=pl.String).implode())
            scan = scan.filter(is_wanted | pl.col("run_id").is_null())
        runs = scan.select(columns).collect()
        if not (runs["run_id"].has_nulls() or runs["format_version"].has_nulls()):
            return runs
    return None


def _with_objective(store: Store, runs: pl.DataFrame) -> pl.DataFrame:
    """An older run has its objective among its settings, and an ensemble has its members'."""
    if not runs["objective"].has_nulls():
        return runs
    setting = pl.col("settings_json").str.json_path_match
    first_member = setting("$.members[0]")
    member_ids = runs.select(first_member).to_series().drop_nulls()
    members = read_runs(store, ["run_id", "objective"], among=member_ids)
    of_member = first_member.replace_strict(*members, default=None, return_dtype=pl.String)
    objective = pl.col("objective")
    runs = runs.with_columns(
        pl.coalesce(objective, setting("$.objective"), of_member, pl.lit(Settings.objective))
    )
    return runs.with_columns(
        pl.coalesce(
            f"{part}_score", *(pl.when(objective == m).then(f"{part}_{m}") for m in METRICS)
        )
        for part in ("val", "test")
    )
