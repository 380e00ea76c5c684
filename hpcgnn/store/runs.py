"""Reading finished runs. A damaged file is noted on the store and costs no other run."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

import polars as pl

from hpcgnn.store.index import FEWEST_RUNS, INDEXED, read_index, stamps, write_index
from hpcgnn.store.layout import Store
from hpcgnn.store.schema import SCHEMA, add_columns, lacks_columns
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.settings import Settings

_DERIVED = {"objective", "val_score", "test_score"}
"""Columns that older rows lack, and that follow from what those rows have."""


def read_runs(
    store: Store, columns: Sequence[str] | None = None, *, among: Iterable[str] | None = None
) -> pl.DataFrame:
    """One row for each finished run, or for each one `among` these ids.

    A column is null in the rows that are older than it, and one from a later release is left out.
    """
    run_ids = store.run_ids(None if among is None else set(among))
    columns = columns or SCHEMA.names
    wanted = {*columns, "run_id", "format_version"}
    if wanted & _DERIVED:
        scores = (f"{part}_{name}" for part in ("val", "test") for name in METRICS)
        wanted |= {*_DERIVED, "settings_json", *scores}
    known = read_index(store, run_ids) if wanted <= set(INDEXED) else None
    unknown = run_ids if known is None else run_ids.difference(known["run_id"])
    runs = _read(store, [store.run_path(run_id) for run_id in sorted(unknown)], sorted(wanted))
    if known is not None:
        runs = pl.concat([runs, known.select(runs.columns)]).sort("run_id")
    for format_version in runs["format_version"].unique():
        store.check_version(format_version)
    return (_with_objective(store, runs) if wanted & _DERIVED else runs).select(columns)


def finished_runs(store: Store, among: Iterable[str] | None = None) -> set[str]:
    return set(read_runs(store, ["run_id"], among=among)["run_id"])


def upgrade_runs(store: Store) -> None:
    """Give older rows today's columns, before a new row joins them.

    `polars.read_parquet` refuses files whose columns differ, and users read the folder with it.
    """
    index_runs(store)
    run_ids = store.run_ids()
    unknown = run_ids.difference(read_index(store, run_ids)["run_id"])
    older = [run_id for run_id in unknown if lacks_columns(store.run_path(run_id))]
    for row in read_runs(store, ["run_id", *_DERIVED], among=older).iter_rows(named=True):
        add_columns(store, row)


def index_runs(store: Store) -> None:
    """Bring the index of a large store up to date."""
    if len(run_ids := store.run_ids()) < FEWEST_RUNS:
        return
    known = read_index(store, run_ids)
    # The stamps come first, so that a file which changes meanwhile is read again next time.
    stamped = stamps(store, run_ids.difference(known["run_id"]))
    if paths := list(filterfalse(lacks_columns, map(store.run_path, stamped["run_id"]))):
        entries = _read(store, paths, INDEXED).join(stamped, on="run_id")
        write_index(store, pl.concat([known, entries], how="diagonal"))


def _read(store: Store, paths: list[Path], columns: Sequence[str]) -> pl.DataFrame:
    """Read all at once, which is fast, and halve the list to find what is damaged."""
    schema = pl.Schema(SCHEMA)
    if not paths:
        return pl.DataFrame(schema=schema).select(columns)
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
        scan = pl.scan_parquet(
            paths,
            glob=False,
            hive_partitioning=False,
            schema=schema,
            missing_columns="insert",
            extra_columns="ignore",
        )
        runs = scan.select(columns).collect()
        if not (runs["run_id"].has_nulls() or runs["format_version"].has_nulls()):
            return runs
    if len(paths) == 1:
        store.damaged.update(paths)
        return _read(store, [], columns)
    half = len(paths) // 2
    return pl.concat(_read(store, part, columns) for part in (paths[:half], paths[half:]))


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
