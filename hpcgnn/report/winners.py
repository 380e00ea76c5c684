"""Which model is best on validation.

One random split's validation nodes are another's test nodes, so a model that won on the mean over
seeds would have been chosen by its own test labels. Each split therefore has a winner of its own.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean

import polars as pl

from hpcgnn.plan.spec import ACROSS_MODELS
from hpcgnn.plan.validation import Validation
from hpcgnn.report.section import VAL, Section
from hpcgnn.report.table import Record
from hpcgnn.search.selection import Candidate, choose

NAME_OR_FIND = (
    pl.when(family=ACROSS_MODELS)
    .then(pl.format("{} (found by search)", "run_model"))
    .otherwise("model")
)
"""A result's label, or for a search across models, the model that it found."""

_MOST_NAMES = 3


def winners(section: Section, runs: pl.DataFrame) -> pl.DataFrame:
    """Of `runs`, the one that is best on validation for each dataset and seed.

    Seeds that share their validation nodes, as under a given split, choose together by their mean.
    """
    done = runs.filter(state="done")
    groups: dict[tuple[str, Validation], list[Record]] = defaultdict(list)
    columns = ("dataset", "seed", "model", "run_id", "members", "parameters")
    for run in done.select(*columns, score=VAL).with_row_index().iter_rows(named=True):
        problem = section.problems[run["dataset"]]
        # Label noise may vary among the runs, so where it would reach validation, assume it does.
        settings = {"label_noise": 1, **dict(problem.changes)}
        validation = Validation.of(problem.dataset, settings, run["seed"])
        groups[run["dataset"], validation].append(run)
    chosen = []
    for (_, validation), group in groups.items():
        model = choose(list(_candidates(group, validation))).key
        chosen += [run["index"] for run in group if run["model"] == model]
    return section.in_order(done[chosen].sort("seed"))


def on_contested_seeds(section: Section, runs: pl.DataFrame) -> pl.DataFrame:
    """Leave out the seeds that a model could win for want of rivals.

    The seeds with the most models count, and so does any other on which all their winners have run.
    """
    runs = runs.filter(pl.col("state").eq("done").any().over("dataset", "model"))
    ended = runs.filter(pl.col("state") != "missing")
    models = ended.with_columns(models=pl.len().over("dataset", "seed"))
    leaders = winners(
        section, models.filter(pl.col("models") == pl.col("models").max().over("dataset"))
    )
    contested = ended.join(leaders, on=["dataset", "model"], how="semi").filter(
        pl.len().over("dataset", "seed") == pl.col("model").n_unique().over("dataset")
    )
    seeds = pl.concat(part.select("dataset", "seed") for part in (leaders, contested))
    return runs.join(seeds, on=["dataset", "seed"], how="semi", maintain_order="left")


def best_results(section: Section, runs: pl.DataFrame) -> pl.DataFrame:
    return winners(section, on_contested_seeds(section, runs))


def as_one_model(chosen: pl.DataFrame, name: str = "model") -> pl.DataFrame:
    """Label all of a dataset's winners alike, by the column `name`, so that they are averaged."""
    labels = {part["dataset"][0]: tally(part[name]) for part in chosen.partition_by("dataset")}
    label = pl.col("dataset").replace_strict(labels, default=None, return_dtype=pl.String)
    return chosen.with_columns(model=label, family=label)


def tally(names: Iterable[str]) -> str:
    """`gcn` if all are that, and otherwise `gcn ×3, tag ×2`."""
    counts = Counter(names).most_common()
    if len(counts) == 1:
        return counts[0][0]
    shown = [f"{name} ×{count}" for name, count in counts[:_MOST_NAMES]]
    rest = sum(count for _, count in counts[_MOST_NAMES:])
    return ", ".join([*shown, f"others ×{rest}"] if rest else shown)


def _candidates(runs: list[Record], validation: Validation) -> Iterator[Candidate[str]]:
    by_model: dict[str, list[Record]] = defaultdict(list)
    for run in runs:
        by_model[run["model"]].append(run)
    for model, own in by_model.items():
        scores = [run["score"] for run in own if run["score"] is not None]
        members = {key for run in own for key in json.loads(run["members"] or "[]")}
        yield Candidate(
            key=model,
            validation=validation,
            val_score=fmean(scores) if scores else None,
            parameters=fmean(run["parameters"] for run in own),
            members={run["model"] for run in runs if run["run_id"] in members} if members else (),
        )
