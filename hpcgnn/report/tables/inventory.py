"""What went in and what is not there: the datasets, the searches' choices and the gaps."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.collect import FRUITLESS, Section
from hpcgnn.report.published import OTHER_SIZES, published, source
from hpcgnn.report.table import ABSENT, Table, percent
from hpcgnn.store.contents import Contents
from hpcgnn.train.settings import describe_settings

_COUNTS = ("nodes", "edges", "features", "classes")


def datasets(section: Section) -> Iterator[Table]:
    theirs = {
        (row[0], row[2]): int(row[3]) for row in published(section, "one-layer", 2).iter_rows()
    }
    cells = pl.DataFrame(
        [
            {"dataset": name, "origin": dataset.origin, "fingerprint": dataset.fingerprint}
            | {count: getattr(dataset.size, count) for count in _COUNTS}
            | {f"published_{count}": theirs.get((name, count)) for count in _COUNTS[:2] if theirs}
            for name, dataset in section.datasets.items()
        ],
        infer_schema_length=None,
    )
    shown = cells.drop("fingerprint")
    yield Table(
        name="one-layer-table2-datasets",
        title="One-layer GCN, Table 2. " * bool(theirs) + "The datasets",
        header=[name.replace("_", " ") for name in shown.columns],
        rows=[
            [name, origin, *(ABSENT if count is None else f"{count:,}" for count in counts)]
            for name, origin, *counts in shown.iter_rows()
        ],
        label_columns=2,
        notes=["An undirected edge counts twice."]
        + [source("one-layer"), OTHER_SIZES] * bool(theirs),
        frame=cells,
    )


def choices(section: Section, contents: Contents) -> Iterator[Table]:
    trials = {
        (trial.run_id, f"{conclusion.budget} trials"): trial
        for study in contents.studies.values()
        for conclusion in study.conclusions
        for trial in study.trials
        if trial.run_id == conclusion.choice
    }
    chosen = pl.DataFrame(
        [(*key, trial.model, describe_settings(trial.settings)) for key, trial in trials.items()],
        schema=dict.fromkeys(["run_id", "budget", "encoder", "settings"], pl.String),
        orient="row",
    )
    cells = (
        section.asked.with_columns(budget=pl.col("cell").str.extract(r"^\d+ trials", 0))
        .join(chosen, on=["run_id", "budget"], maintain_order="left")
        .select(
            *("dataset", "model", "seed", "encoder", "settings"),
            *("parameters", "val_accuracy", "test_accuracy", "run_id"),
        )
    )
    yield Table(
        name="search-choices",
        title="What each search chose, on validation nodes alone",
        header=["dataset", "search", "seed", "choice", "parameters", "val", "test"],
        rows=[
            [dataset, model, str(seed), f"{encoder} {settings}", f"{size:,}", *map(percent, scores)]
            for dataset, model, seed, encoder, settings, size, *scores, _ in cells.iter_rows()
        ],
        label_columns=4,
        notes=["Each seed is a study of its own. Having chosen, a validation score is optimistic."],
        frame=cells,
    )


def gaps(section: Section, contents: Contents) -> Iterator[Table]:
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
    yield Table(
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
