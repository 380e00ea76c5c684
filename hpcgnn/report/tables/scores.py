"""Scores over seeds, in the section's objective."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.section import Section
from hpcgnn.report.summary import noise_experiments, summarise
from hpcgnn.report.table import (
    SPREAD,
    Record,
    ReportTable,
    mean_and_spread,
    pivot,
    seeds,
    with_highest,
    with_seeds,
)
from hpcgnn.train.settings import Settings

_MOST_MODEL_COLUMNS = 12


def main_scores(section: Section) -> Iterator[ReportTable]:
    parts = ("train", "val", "test")
    lines = [part for part in parts if f"{part}_{section.objective}" in section.asked.columns]
    # Programs find the default objective in the frame, whichever the table shows.
    measures = [f"{part}_{Settings.objective}" for part in parts]
    cells = summarise(section.contenders, *measures, section.val, section.test)

    def show(cell: Record) -> str:
        if (line := cell["line"]) == "seeds":
            return seeds(cell)
        highest = cell["highest"] if line == "test" else None
        return mean_and_spread(cell, f"{line}_{section.objective}", highest)

    long = with_highest(cells, section.test, "dataset").join(
        pl.DataFrame({"line": [*lines, "seeds"]}), how="cross", maintain_order="left_right"
    )
    # The paper has a column for each model. A large sweep reads better with a row for each.
    down, across = ("line", "model")
    if cells["model"].n_unique() > _MOST_MODEL_COLUMNS:
        down, across = across, down
    columns, rows = pivot(long, ["dataset", down], across, show)
    nodes = "Train, validation and test" if "train" in lines else "Validation and test"
    yield ReportTable(
        name="table1-accuracy",
        title=f"Table 1. {nodes} {section.metric}, in percent",
        header=["dataset", "", *columns],
        rows=rows,
        label_columns=2,
        notes=[SPREAD, "Scores are those of the epoch that was best on validation."],
        frame=cells,
    )


def ablations(section: Section) -> Iterator[ReportTable]:
    cells = summarise(section.of_role("ablation"), section.test)
    datasets, rows = pivot(
        cells,
        ["model"],
        "dataset",
        lambda cell: with_seeds(mean_and_spread(cell, section.test), cell),
    )
    yield ReportTable(
        name="ablations",
        title=f"Test {section.metric} of the ablations, in percent",
        header=["model", *datasets],
        rows=rows,
        notes=["Mean ± sample standard deviation, with the number of seeds in brackets."],
        frame=cells,
    )


def noise(section: Section) -> Iterator[ReportTable]:
    for experiment in noise_experiments(section):
        levels, rows = pivot(
            with_highest(experiment.cells, section.test, "dataset", "level"),
            ["dataset", "model"],
            "level",
            lambda cell: with_seeds(mean_and_spread(cell, section.test, cell["highest"]), cell),
        )
        yield ReportTable(
            name=experiment.name,
            title=f"Test {section.metric} in percent by level of {experiment.title}",
            header=["dataset", "model", *(f"{level:g}" for level in levels)],
            rows=rows,
            label_columns=2,
            notes=[SPREAD, "The number of seeds is in brackets."],
            frame=experiment.cells,
        )
