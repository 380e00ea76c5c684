"""Scores over seeds, each dataset in its own metric."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.problem import qualified
from hpcgnn.report.section import TEST, VAL, Section
from hpcgnn.report.summary import summarise
from hpcgnn.report.table import (
    BOLD_NOTE,
    Record,
    ReportTable,
    Stacked,
    count_seeds,
    if_bold,
    mean_and_spread,
    pivot,
    seeds,
    with_highest,
    with_seeds,
)
from hpcgnn.report.wording import sentence
from hpcgnn.words import counted

_MOST_MODEL_COLUMNS = 12


def main_table(section: Section, *, has_bold: bool = True) -> Iterator[ReportTable]:
    caption = "" if section.is_about_noise else section.caption
    texts = [text for text in (caption, section.caption_of(section.contenders)) if text]
    yield _models_by_datasets(
        section, section.contenders, "main-table", "", texts, has_bold=has_bold
    )


def ablations(section: Section) -> Iterator[ReportTable]:
    runs = section.of_role("ablation")
    texts = [text] if (text := section.caption_of(runs)) else []
    yield _models_by_datasets(section, runs, "ablations", " of the ablations", texts)


def _models_by_datasets(
    section: Section,
    runs: pl.DataFrame,
    name: str,
    of_what: str,
    captions: list[str],
    *,
    has_bold: bool = False,
) -> ReportTable:
    """The first of the grid's `captions` is its title, and the others are notes."""
    cells = summarise(runs, TEST)
    marked, spread = count_seeds(section, with_highest(cells, TEST, "dataset"))

    def show(cell: Record) -> str:
        highest = cell["highest"] if has_bold else None
        return with_seeds(mean_and_spread(cell, TEST, highest), cell)

    def heading(dataset: str) -> str:
        name, metric = section.heading(dataset), section.own_metric(dataset)
        return Stacked.of(name, metric, in_one_line=qualified(name, metric)) if metric else name

    datasets, rows = pivot(marked, ["model"], "dataset", show)
    title = f"Test {section.metric}{of_what}, in percent"
    return ReportTable(
        name=name,
        title=captions[0] if captions else title,
        header=["Model", *map(heading, datasets)],
        rows=sorted(rows, key=lambda row: section.places[row[0]]),
        notes=[
            *captions[1:],
            *([f"{title}."] if captions else []),
            spread,
            sentence(section.describe(cells, lambda problem: problem.protocol)),
            *_budgets(section, runs),
            *if_bold(rows, BOLD_NOTE),
        ],
        frame=cells,
    )


def _budgets(section: Section, runs: pl.DataFrame) -> list[str]:
    """A search may have fewer trials on a larger graph."""
    by_note: dict[str, list[pl.DataFrame]] = {}
    for own in runs.drop_nulls("trials").partition_by("model"):
        counts = own["dataset", "trials"].rows()
        words = {section.problems[label]: counted(count, "trial") for label, count in counts}
        note = section.describe(own, words.__getitem__)
        by_note.setdefault(f"Tuned on validation with {note}.", []).append(own)
    return [section.of_models(pl.concat(parts), note) for note, parts in by_note.items()]


def by_part(section: Section) -> Iterator[ReportTable]:
    """Only accuracy is stored for the training nodes. The frame has it whatever the objective."""
    lines = {"train": "train_accuracy", "val": VAL, "test": TEST}
    if section.metric != "accuracy":
        del lines["train"]
    accuracies = [f"{part}_accuracy" for part in ("train", "val", "test")]
    cells = summarise(section.contenders, *accuracies, VAL, TEST)

    def show(cell: Record) -> str:
        if (line := cell["line"]) == "seeds":
            return seeds(cell)
        return mean_and_spread(cell, lines[line], cell["highest"] if line == "test" else None)

    long = with_highest(cells, TEST, "dataset").join(
        pl.DataFrame({"line": [*lines, "seeds"]}), how="cross", maintain_order="left_right"
    )
    # The paper has a column for each model. A large sweep reads better with a row for each.
    down, across = ("line", "model")
    if cells["model"].n_unique() > _MOST_MODEL_COLUMNS:
        down, across = across, down
    columns, rows = pivot(long, ["dataset", down], across, show)
    is_noisy = any(problem["label_noise"] for problem in section.problems.values())
    nodes = "Train, validation and test" if "train" in lines else "Validation and test"
    yield ReportTable(
        name="table1-accuracy",
        title=f"{nodes} {section.metric}, in percent",
        header=["Dataset", "", *columns],
        rows=rows,
        label_columns=2,
        notes=[
            "Mean ± standard deviation over seeds, at the epoch that was best on validation.",
            *(["Noisy labels are scored as they are, uncorrected."] if is_noisy else []),
            *if_bold(rows, BOLD_NOTE),
        ],
        frame=cells,
    )
