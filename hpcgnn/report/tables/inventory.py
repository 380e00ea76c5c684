"""What the searches chose, and what is not there."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.plan.arguments import describe_one_by_one
from hpcgnn.plan.spec import ENSEMBLE
from hpcgnn.report.entries import FRUITLESS
from hpcgnn.report.problem import qualified
from hpcgnn.report.section import TEST, VAL, Section
from hpcgnn.report.table import Record, ReportTable, percent
from hpcgnn.report.wording import is_no_better_than_guessing
from hpcgnn.store.contents import Contents
from hpcgnn.words import listed

_MOST_NAMED = 6


def choices(section: Section, contents: Contents) -> Iterator[ReportTable]:
    chosen = section.asked.filter(
        pl.col("study").is_not_null(), pl.col("role") != "trial", pl.col("run_model") != ENSEMBLE
    ).unique(["dataset", "model", "study"], keep="first", maintain_order=True)

    def choice(study_id: str, budget: int) -> str:
        study = contents.studies[study_id]
        run_id = next(ending.choice for ending in study.conclusions if ending.budget == budget)
        return next(describe_one_by_one(t.settings) for t in study.trials if t.run_id == run_id)

    settings = [choice(*row) for row in chosen["study", "trials"].rows()]
    cells = chosen.with_columns(encoder="run_model", settings=pl.Series(settings, dtype=pl.String))

    def show(cell: Record, measure: str) -> str:
        is_guess = is_no_better_than_guessing(cell[measure], cell[f"{measure}_baseline"])
        return percent(cell[measure], is_guess=is_guess)

    yield ReportTable(
        name="search-choices",
        title=f"What each search chose, by validation {section.metric} alone",
        header=["Dataset", "Search", "Seed", "Choice", "Parameters", "Val", "Test"],
        rows=[
            [
                *(cell["dataset"], _at_level(cell), str(cell["seed"])),
                *(
                    cell["settings"]
                    if cell["encoder"] == cell["family"]
                    else f"{cell['encoder']} {cell['settings']}",
                    f"{cell['parameters']:,}",
                ),
                *(show(cell, VAL), show(cell, TEST)),
            ]
            for cell in cells.iter_rows(named=True)
        ],
        label_columns=4,
        notes=["A validation score is optimistic where it has made the choice.", *_tags(chosen)],
        frame=cells.select(
            *("dataset", "model", "noise_kind", "level", "seed", "encoder", "settings"),
            *("parameters", VAL, TEST, "run_id"),
        ),
    )


def _tags(chosen: pl.DataFrame) -> list[str]:
    """`hpcgnn status` tells searches of one name apart by their tags, and lists their spaces."""
    versions = chosen.filter(pl.col("model").str.contains(r"version \d+\)$"))
    line = pl.format(
        "{} on {} is [{}] in hpcgnn status.", "model", "dataset", pl.col("cell").str.head(6)
    )
    return versions.select(line).to_series().unique(maintain_order=True).to_list()


def _at_level(cell: Record) -> str:
    noise = f"{cell['noise_kind']} noise {cell['level']:g}".lstrip() if cell["level"] else ""
    return qualified(cell["model"], noise)


def gaps(section: Section, contents: Contents) -> Iterator[ReportTable]:
    causes = {run_id: failure.cause for run_id, failure in contents.failures.items()}
    unfound = pl.when(state="failed").then(pl.lit(FRUITLESS)).otherwise(pl.lit(""))
    cells = (
        distinct_results(section.asked)
        .filter(pl.col("state") != "done")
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
        header=["Dataset", "Experiment", "Models", "Seeds", "State", "Runs"],
        rows=[
            [
                dataset,
                name,
                listed(models, _MOST_NAMED),
                listed(seeds, _MOST_NAMED),
                f"{state}: {cause}" if cause else state,
                str(count),
            ]
            for dataset, name, state, cause, models, seeds, count in grouped.iter_rows()
        ],
        label_columns=5,
        notes=["Launching again trains what is missing. What diverged needs other settings."],
        frame=cells,
    )


def unfinished_searches(runs: pl.DataFrame) -> str:
    studies = runs.unique("study")
    wanted, left = studies["trials", "trials_left"].sum().row(0)
    subject = "The search has" if len(studies) == 1 else "The unfinished searches have"
    return f"{subject} run {wanted - left:,} of {wanted:,} trials so far."


def distinct_results(asked: pl.DataFrame) -> pl.DataFrame:
    """A result counts once, whatever its roles."""
    shown = asked.filter(pl.col("role") != "trial")
    return shown.unique(["cell", "seed"], keep="first", maintain_order=True)
