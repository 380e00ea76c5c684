"""Table 1: train, validation and test accuracy over seeds."""

import polars as pl

from hpcgnn.report.table import Best, Table
from hpcgnn.store.plans import Plan
from hpcgnn.train.settings import describe_settings

PARTS = ("train", "val", "test")
COLUMNS = ["run_id", *(f"{part}_accuracy" for part in PARTS)]


def accuracy_frame(plans: list[Plan], runs: pl.DataFrame) -> pl.DataFrame:
    """One row for each cell. Only the seeds of one configuration are ever averaged."""
    asked = pl.DataFrame(
        [
            (
                describe_settings(plan.settings | cell.changes),
                cell.dataset,
                plan.datasets[cell.dataset].fingerprint,
                cell.model,
                cell.config_id,
                run_id,
            )
            for plan in plans
            for cell in plan.cells
            if cell.role == "main"
            for run_id in cell.run_ids
        ],
        schema=dict.fromkeys(
            ["settings", "dataset", "fingerprint", "model", "config_id", "run_id"], pl.String
        ),
        orient="row",
    ).unique(maintain_order=True)
    scores = pl.col(COLUMNS[1:])
    return (
        asked.join(runs, on="run_id", how="left", maintain_order="left")
        .group_by(asked.columns[:-1], maintain_order=True)
        .agg(
            pl.col("test_accuracy").count().alias("seeds"),
            pl.len().alias("seeds_asked"),
            scores.mean().name.suffix("_mean"),
            scores.std().name.suffix("_std"),
        )
    )


def accuracy_tables(frame: pl.DataFrame) -> list[Table]:
    """One table for each set of settings."""
    return [_table(cells) for cells in frame.partition_by("settings")]


def _table(cells: pl.DataFrame) -> Table:
    models = cells["model"].unique(maintain_order=True).to_list()
    rows = []
    for graph in cells.partition_by("dataset", "fingerprint"):
        name, fingerprint = graph["dataset"][0], graph["fingerprint"][0]
        if cells.filter(dataset=name)["fingerprint"].n_unique() > 1:
            name = f"{name} ({fingerprint[:6]})"
        by_model = {cell["model"]: cell for cell in graph.iter_rows(named=True)}
        for part in PARTS:
            best = graph[f"{part}_accuracy_mean"].max() if part == "test" else None
            row = [name if part == PARTS[0] else "", part]
            for model in models:
                cell = by_model.get(model, {})
                mean, std = cell.get(f"{part}_accuracy_mean"), cell.get(f"{part}_accuracy_std")
                text = "–" if mean is None else f"{mean * 100:.1f}"
                text += "" if std is None else f"±{std * 100:.1f}"
                row.append(Best(text) if mean is not None and mean == best else text)
            rows.append(row)
        counts = (by_model.get(model) for model in models)
        rows.append(
            ["", "seeds", *(f"{c['seeds']}/{c['seeds_asked']}" if c else "" for c in counts)]
        )
    return Table(
        title=f"Table 1. Accuracy in %, with {cells['settings'][0] or 'the papers’ settings'}",
        header=["dataset", "", *models],
        rows=rows,
        label_columns=2,
        notes=["Mean ± sample standard deviation over the seeds finished, of those asked for."],
    )
