"""Reading a store, also while a launch fills it."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hpcgnn.errors import HpcgnnError
from hpcgnn.report.accuracy import COLUMNS, accuracy_frame, accuracy_tables
from hpcgnn.report.table import Table, to_markdown
from hpcgnn.store.contents import Contents, required_plans
from hpcgnn.store.layout import Store
from hpcgnn.store.plans import Plan
from hpcgnn.store.runs import read_runs
from hpcgnn.store.studies import read_studies


@dataclass(frozen=True, kw_only=True)
class Status:
    plans: list[Plan]
    contents: Contents
    damaged: list[Path]


@dataclass(frozen=True, kw_only=True)
class Report:
    folder: Path
    accuracy: pl.DataFrame
    tables: list[Table]
    damaged: list[Path]


def status(out: Path | str = "results") -> Status:
    store = Store.at(out)
    plans = required_plans(store)
    contents = Contents.of(store, plans)
    return Status(plans=plans, contents=contents, damaged=sorted(store.damaged))


def export_studies(out: Path | str = "results", *, to: Path | str) -> int:
    """Write the store's studies as an SQLite file for optuna-dashboard, and return how many."""
    from hpcgnn.sweep.export import export_to_sqlite  # Optuna is slow to import

    store = Store.at(out)
    if not (studies := read_studies(store)):
        raise HpcgnnError(f"{store.root} holds no study. `hpcgnn launch --grid best` makes some.")
    export_to_sqlite(studies.values(), Path(to).expanduser())
    return len(studies)


def report(out: Path | str = "results") -> Report:
    """Write the tables into the store's `report/` folder."""
    store = Store.at(out)
    accuracy = accuracy_frame(required_plans(store), read_runs(store, COLUMNS))
    tables, folder = accuracy_tables(accuracy), store.root / "report"
    with store.writing(folder / "table1.md") as file:
        file.write("\n".join(map(to_markdown, tables)).encode())
    return Report(folder=folder, accuracy=accuracy, tables=tables, damaged=sorted(store.damaged))
