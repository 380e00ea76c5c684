"""What the searches chose, and what is not there."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.plan.spec import ENSEMBLE
from hpcgnn.report.collect import FRUITLESS
from hpcgnn.report.section import Section
from hpcgnn.report.table import Record, ReportTable, percent
from hpcgnn.report.wording import is_no_better_than_guessing
from hpcgnn.store.contents import Contents
from hpcgnn.train.settings import describe_settings


def choices(section: Section, contents: Contents) -> Iterator[ReportTable]:
    chosen = section.asked.filter(pl.col("study").is_not_null(), pl.col("run_model") != ENSEMBLE)
    settings = [
        next(
            describe_settings(t.settings) for t in contents.studies[study].trials if t.run_id == key
        )
        for study, key in chosen["study", "run_id"].rows()
    ]
    cells = chosen.with_columns(encoder="run_model", settings=pl.Series(settings, dtype=pl.String))

    def show(cell: Record, measure: str) -> str:
        is_guess = is_no_better_than_guessing(cell[measure], cell[f"{measure}_baseline"])
        return percent(cell[measure], is_guess=is_guess)

    yield ReportTable(
        name="search-choices",
        title=f"What each search chose, by validation {section.metric} alone",
        header=["dataset", "search", "seed", "choice", "parameters", "val", "test"],
        rows=[
            [
                *(cell["dataset"], cell["model"], str(cell["seed"])),
                *(f"{cell['encoder']} {cell['settings']}", f"{cell['parameters']:,}"),
                *(show(cell, section.val), show(cell, section.test)),
            ]
            for cell in cells.iter_rows(named=True)
        ],
        label_columns=4,
        notes=["Each seed is a study of its own. Having chosen, a validation score is optimistic."],
        frame=cells.select(
            *("dataset", "model", "seed", "encoder", "settings"),
            *("parameters", section.val, section.test, "run_id"),
        ),
    )


def gaps(section: Section, contents: Contents) -> Iterator[ReportTable]:
    causes = {run_id: failure.cause for run_id, failure in contents.failures.items()}
    unfound = pl.when(state="failed").then(pl.lit(FRUITLESS)).otherwise(pl.lit(""))
    cells = (
        section.asked.filter(pl.col("state") != "done")
        .with_columns(
            cause=pl.col("run_id").replace_strict(causes, default=unfound, return_dtype=pl.String)
        )
        .select("dataset", "experiment", "model", "level", "seed", "state", "cause")
    )
    grouped = cells.group_by("dataset", "experiment", "state", "cause", maintain_order=True).agg(
        pl.col("model").unique(maintain_order=True), pl.col("seed").unique().sort(), pl.len()
    )
    yield ReportTable(
        name="gaps",
        title="What was asked for and is not in the tables",
        header=["dataset", "experiment", "models", "seeds", "state", "runs"],
        rows=[
            [
                dataset,
                name,
                _some(models),
                _some(seeds),
                f"{state}: {cause}" if cause else state,
                str(count),
            ]
            for dataset, name, state, cause, models, seeds, count in grouped.iter_rows()
        ],
        label_columns=5,
        notes=["Launching again trains what is missing. What diverged needs other settings."],
        frame=cells,
    )


def _some(values: list[object], most: int = 6) -> str:
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(str, values[:most])) + more
