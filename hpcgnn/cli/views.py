"""What the commands print on stdout."""

import shlex
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.console import Console

from hpcgnn.api import Launch, Report, Status
from hpcgnn.cli.progress import duration
from hpcgnn.data.info import Dataset
from hpcgnn.report.table import Table, to_terminal
from hpcgnn.store.failures import Failure
from hpcgnn.train.settings import describe_settings

_MOST_FAILURES_SHOWN = 20
_WIDTH_OFF_A_TERMINAL = 400


def outlook(planned: Launch) -> str:
    total, done, to_train = len(planned.work.runs), planned.tally.done, len(planned.to_train)
    diverged = total - done - to_train
    return (
        f"Grid {planned.work.plan.grid}: {total} runs, {done} done, "
        + (f"{diverged} diverged earlier, " if diverged else "")
        + f"{to_train} to run."
    )


def show_dry_run(planned: Launch) -> None:
    groups: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for cell in planned.work.plan.cells:
        groups[cell.experiment, cell.dataset, cell.model].update(cell.run_ids)
    to_train = {spec.run_id for spec in planned.to_train}
    rows = [
        [*group, *map(str, (len(ids), planned.contents.tally(ids).done, len(ids & to_train)))]
        for group, ids in groups.items()
    ]
    header = ["experiment", "dataset", "model", "runs", "done", "to run"]
    title = describe_settings(planned.work.plan.settings)
    _show(Table(title=title, header=header, rows=rows, label_columns=3))
    print(outlook(planned))


def show_ending(ended: Launch) -> None:
    _show_failures(ended.contents.failures.values())
    root = ended.store.root
    folder = root.relative_to(Path.cwd()) if root.is_relative_to(Path.cwd()) else root
    print(
        f"{ended.tally.done} of {len(ended.work.runs)} runs are in the store. "
        f"For the tables: hpcgnn report {shlex.quote(str(folder))}"
    )


def show_run(row: dict[str, Any]) -> None:
    print(
        f"{row['dataset']} {row['model']} seed {row['seed']}: train {row['train_accuracy']:.1%}, "
        f"val {row['val_accuracy']:.1%}, test {row['test_accuracy']:.1%} at epoch "
        f"{row['best_epoch']} of {row['epochs_run']} ({duration(row['train_seconds'])} on "
        f"{row['device']} in {row['precision_used']}; run {row['run_id']})"
    )


def show_status(status: Status) -> None:
    rows = []
    for plan in status.plans:
        experiments = defaultdict(list)
        for cell in plan.cells:
            experiments[cell.experiment].append(cell)
        for name, cells in experiments.items():
            tally = status.contents.tally(run_id for cell in cells for run_id in cell.run_ids)
            datasets = _some_of(cell.dataset for cell in cells)
            models = _some_of(cell.model for cell in cells)
            settings = describe_settings(plan.settings)
            rows.append([plan.grid, name, datasets, models, settings, *map(str, tally)])
    header = ["grid", "experiment", "datasets", "models", "settings", "done", "failed", "missing"]
    _show(Table(title="", header=header, rows=rows, label_columns=5))
    _show_failures(status.contents.failures.values())
    _show_damaged(status.damaged)
    total = status.contents.tally(run_id for plan in status.plans for run_id in plan.run_ids)
    print(f"In all: {total.done} done, {total.failed} failed, {total.missing} missing.")


def show_report(report: Report) -> None:
    for table in report.tables:
        _show(table)
    _show_damaged(report.damaged)
    print(f"Saved in {report.folder}")


def show_datasets(datasets: dict[Dataset, bool]) -> None:
    counts = ["nodes", "edges", "features", "classes"]
    rows = [
        [
            dataset.name,
            dataset.origin,
            "yes" if is_cached else "no",
            *(f"{getattr(dataset.size, count):,}" for count in counts),
        ]
        for dataset, is_cached in datasets.items()
    ]
    _show(Table(title="", header=["name", "origin", "cached", *counts], rows=rows, label_columns=3))


def _show(table: Table) -> None:
    width = None if Console().is_terminal else _WIDTH_OFF_A_TERMINAL
    Console(width=width).print(to_terminal(table))


def _show_failures(failures: Iterable[Failure]) -> None:
    failures = list(failures)
    for failure in failures[:_MOST_FAILURES_SHOWN]:
        print(f"{failure} (run {failure.run_id})")
    if len(failures) > _MOST_FAILURES_SHOWN:
        print(f"{len(failures) - _MOST_FAILURES_SHOWN} more are in the store's failures/ folder.")
    if any(failure.kind == "diverged" for failure in failures):
        print("Diverged runs stay failed. Change their settings, or pass --retry-failed.")


def _show_damaged(paths: list[Path]) -> None:
    for path in paths:
        print(f"{path} is damaged and was left out. Launch again to replace it.")


def _some_of(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct) if len(distinct) <= 2 else f"{distinct[0]} +{len(distinct) - 1}"
