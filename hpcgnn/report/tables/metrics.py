"""The metrics besides the objective, and training time."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.papers.published import SCORED_TRAINING_NODES, published, source
from hpcgnn.report.section import TEST, Section
from hpcgnn.report.summary import summarise
from hpcgnn.report.table import ABSENT, ReportTable, if_bold, mean_and_spread, seeds, with_highest
from hpcgnn.report.wording import capitalised
from hpcgnn.task.metrics import METRICS

_OF_CLASSES = {
    "test_macro_f1": "Macro F1",
    "test_micro_f1": "Micro F1",
    "test_macro_precision": "Precision",
    "test_macro_recall": "Recall",
}


def metrics(section: Section) -> Iterator[ReportTable]:
    runs = section.contenders.filter(state="done")
    # Older rows have no ranking metrics, and a mean over some of the seeds would mislead.
    columns = _OF_CLASSES | {
        f"test_{name}": capitalised(metric.title)
        for name, metric in METRICS.items()
        if metric.ranks and not runs[f"test_{name}"].has_nulls()
    }
    cells = summarise(runs, *columns, "train_seconds", TEST)
    theirs = published(section, "gnn-mlp", 3).rename({"method": "model"})
    for metric, unit in (("test_macro_f1", 100), ("train_seconds", 1)):
        values = theirs.filter(metric=metric).select(
            "dataset", "model", (pl.col("published") / unit).alias(f"published_{metric}")
        )
        cells = cells.join(values, on=["dataset", "model"], how="left", maintain_order="left")
    has_published = cells["published_train_seconds"].is_not_null().any()
    rows = []
    for cell in with_highest(cells, "test_macro_f1", "dataset").iter_rows(named=True):
        highest = {"test_macro_f1": cell["highest"]}
        # A model that only guesses the class may still rank the nodes well, or the reverse.
        ranks = METRICS[section.problems[cell["dataset"]]["objective"]].ranks
        alike = [f"test_{name}" for name, metric in METRICS.items() if metric.ranks == ranks]
        is_guess = cell[f"{TEST}_no_better_than_guessing"]
        cell |= {f"{column}_no_better_than_guessing": is_guess for column in alike}
        row = [cell["dataset"], cell["model"]]
        row += [mean_and_spread(cell, column, highest.get(column)) for column in columns]
        row += [f"{cell['train_seconds_mean']:,.1f}", seeds(cell)]
        if has_published:
            f1, time = cell["published_test_macro_f1"], cell["published_train_seconds"]
            row += [ABSENT] * 2 if f1 is None else [f"{100 * f1:.1f}", f"{time:,.0f}"]
        rows.append(row)
    hardware = runs.select(
        pl.format("{} in {} (threads: {})", "device", "precision_used", "threads")
    ).to_series()
    header = ["Dataset", "Model", *columns.values(), "Seconds", "Seeds"]
    notes = [
        "Mean ± standard deviation over seeds.",
        *if_bold(rows, "The highest macro F1 is in bold."),
        f"Trained on {'; '.join(hardware.drop_nulls().unique().sort())}.",
    ]
    if has_published:
        header += ["Published F1", "Published seconds"]
        notes += [source("gnn-mlp"), SCORED_TRAINING_NODES]
    yield ReportTable(
        name="metrics",
        title="Test F1, macro precision and macro recall in percent, and training time",
        header=header,
        rows=rows,
        label_columns=2,
        notes=notes,
        frame=cells,
    )
