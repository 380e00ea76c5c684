"""Reading a store, also while a launch fills it."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hpcgnn.report.accuracy import COLUMNS, accuracy_frame, accuracy_tables
from hpcgnn.report.table import Table, to_markdown
from hpcgnn.store.contents import Contents, required_plans
from hpcgnn.store.layout import Store
from hpcgnn.store.plans import Plan
from hpcgnn.store.runs import read_runs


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
    contents = Contents.of(store, (run_id for plan in plans for run_id in plan.run_ids))
    return Status(plans=plans, contents=contents, damaged=sorted(store.damaged))


def report(out: Path | str = "results") -> Report:
    """Write the tables into the store's `report/` folder."""
    store = Store.at(out)
    accuracy = accuracy_frame(required_plans(store), read_runs(store, COLUMNS))
    tables, folder = accuracy_tables(accuracy), store.root / "report"
    with store.writing(folder / "table1.md") as file:
        file.write("\n".join(map(to_markdown, tables)).encode())
    return Report(folder=folder, accuracy=accuracy, tables=tables, damaged=sorted(store.damaged))
