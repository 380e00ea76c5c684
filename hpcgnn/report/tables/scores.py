"""Scores over seeds: accuracy, the other metrics, and accuracy under noise."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.collect import Section
from hpcgnn.report.published import SCORED_TRAINING_NODES, published, source
from hpcgnn.report.summary import CELL, summarise
from hpcgnn.report.table import ABSENT, Record, Table, pivot, score, seeds, with_best, with_seeds
from hpcgnn.train.settings import NOISE_KINDS

_SPREAD = "Mean ± sample standard deviation over seeds; the highest test mean is in bold."
_PARTS = ("train", "val", "test")
_METRICS = {
    "test_macro_f1": "macro F1",
    "test_micro_f1": "micro F1",
    "test_macro_precision": "precision",
    "test_macro_recall": "recall",
}
_MOST_MODEL_COLUMNS = 12


def accuracy(section: Section) -> Iterator[Table]:
    cells = summarise(section.contenders, *(f"{part}_accuracy" for part in _PARTS))
    lines = [*_PARTS, "seeds"]

    def show(cell: Record) -> str:
        line = cell["line"]
        best = cell["best"] if line == "test" else None
        return seeds(cell) if line == "seeds" else score(cell, f"{line}_accuracy", best)

    long = with_best(cells, "test_accuracy", "dataset").join(
        pl.DataFrame({"line": lines}), how="cross", maintain_order="left_right"
    )
    # The paper has a column for each model. A large sweep reads better with a row for each.
    down, across = ("line", "model")
    if cells["model"].n_unique() > _MOST_MODEL_COLUMNS:
        down, across = across, down
    columns, rows = pivot(long, ["dataset", down], across, show)
    yield Table(
        name="table1-accuracy",
        title="Table 1. Train, validation and test accuracy, in percent",
        header=["dataset", "", *columns],
        rows=rows,
        label_columns=2,
        notes=[_SPREAD, "Scores are those of the epoch that was best on validation."],
        frame=cells,
    )


def ablations(section: Section) -> Iterator[Table]:
    cells = summarise(section.of_role("ablation"), "test_accuracy")
    datasets, rows = pivot(
        cells, ["model"], "dataset", lambda cell: with_seeds(score(cell, "test_accuracy"), cell)
    )
    yield Table(
        name="ablations",
        title="Test accuracy of the ablations, in percent",
        header=["model", *datasets],
        rows=rows,
        notes=["Mean ± sample standard deviation, with the number of seeds in brackets."],
        frame=cells,
    )


def metrics(section: Section) -> Iterator[Table]:
    runs = section.contenders.filter(state="done")
    cells = summarise(runs, *_METRICS, "train_seconds")
    theirs = published(section, "gnn-mlp", 3).rename({"method": "model"})
    for metric, unit in (("test_macro_f1", 100), ("train_seconds", 1)):
        values = theirs.filter(metric=metric).select(
            "dataset", "model", (pl.col("published") / unit).alias(f"published_{metric}")
        )
        cells = cells.join(values, on=["dataset", "model"], how="left", maintain_order="left")
    has_published = cells["published_train_seconds"].is_not_null().any()
    rows = []
    for cell in with_best(cells, "test_macro_f1", "dataset").iter_rows(named=True):
        best = {"test_macro_f1": cell["best"]}
        row = [cell["dataset"], cell["model"], *(score(cell, m, best.get(m)) for m in _METRICS)]
        row += [f"{cell['train_seconds_mean']:,.1f}", seeds(cell)]
        if has_published:
            f1, time = cell["published_test_macro_f1"], cell["published_train_seconds"]
            row += [ABSENT] * 2 if f1 is None else [f"{100 * f1:.1f}", f"{time:,.0f}"]
        rows.append(row)
    hardware = runs.select(
        pl.format("{} in {} with {} thread(s)", "device", "precision_used", "threads")
    ).to_series()
    yield Table(
        name="table3-metrics",
        title="Table 3. Test F1, macro precision and macro recall in percent, and training time",
        header=["dataset", "model", *_METRICS.values(), "seconds", "seeds"]
        + ["published F1", "published s"] * has_published,
        rows=rows,
        label_columns=2,
        notes=[_SPREAD, f"Trained on {'; '.join(hardware.drop_nulls().unique().sort())}."]
        + [source("gnn-mlp"), SCORED_TRAINING_NODES] * has_published,
        frame=cells,
    )


def noise_cells(section: Section) -> Iterator[tuple[str, str, pl.DataFrame]]:
    """For each noise experiment: a name for files, its kind in words, and its cells by level."""
    for kind in NOISE_KINDS:
        for number, runs in enumerate(section.of_role(kind).partition_by("changes"), start=1):
            name, words = kind.replace("_", "-"), kind.replace("_", " ")
            cells = summarise(runs, "test_accuracy", by=(*CELL, "level"))
            yield (
                name if number == 1 else f"{name}-{number}",
                f"{words} ({changes})" if (changes := runs["changes"][0]) else words,
                cells.sort("level", maintain_order=True).sort("dataset", maintain_order=True),
            )


def noise(section: Section) -> Iterator[Table]:
    for name, words, cells in noise_cells(section):
        levels, rows = pivot(
            with_best(cells, "test_accuracy", "dataset", "level"),
            ["dataset", "model"],
            "level",
            lambda cell: with_seeds(score(cell, "test_accuracy", cell["best"]), cell),
        )
        yield Table(
            name=name,
            title=f"Test accuracy in percent by level of {words}",
            header=["dataset", "model", *(f"{level:g}" for level in levels)],
            rows=rows,
            label_columns=2,
            notes=[_SPREAD, "The number of seeds is in brackets."],
            frame=cells,
        )
