"""From runs to cells: means over seeds, and the order of a dataset's models on validation."""

from collections.abc import Sequence

import polars as pl

from hpcgnn.plan.spec import ENSEMBLE
from hpcgnn.report.collect import Section

CELL = ("dataset", "model", "family")
_IS_ENSEMBLE = pl.col("family").str.ends_with(ENSEMBLE)


def summarise(runs: pl.DataFrame, *measures: str, by: Sequence[str] = CELL) -> pl.DataFrame:
    """`seeds`, `seeds_asked`, and each measure's `_mean` and sample `_std` over finished seeds."""
    statistics = [
        statistic.alias(f"{measure}_{name}")
        for measure in measures
        for name, statistic in (("mean", pl.col(measure).mean()), ("std", pl.col(measure).std()))
    ]
    return runs.group_by(*by, maintain_order=True).agg(
        pl.col(measures[0]).count().alias("seeds"), pl.len().alias("seeds_asked"), *statistics
    )


def by_validation(section: Section, runs: pl.DataFrame | None = None) -> pl.DataFrame:
    """Each dataset's finished contenders, best first. No test score has a say in the order.

    Splits differ more than models do, so the models are judged on the seeds that all have.
    A study's choice has the luckiest of many scores, so its ensemble never ranks below it.
    """
    done = (section.contenders if runs is None else runs).filter(state="done")
    is_shared = pl.len().over("dataset", "seed") == pl.col("model").n_unique().over("dataset")
    score = pl.col(section.objective)
    of_study = score.max().over("dataset", "cell", "seed")
    ranked_by = pl.when(_IS_ENSEMBLE).then(of_study).otherwise(score)
    return (
        done.with_columns(ranked_by, is_shared=is_shared)
        .group_by(*CELL, maintain_order=True)
        .agg(val_score=score.filter("is_shared").mean().fill_null(score.mean()).round(9))
        .sort("dataset", -pl.col("val_score"), ~_IS_ENSEMBLE, maintain_order=True)
    )


def leaders(section: Section, runs: pl.DataFrame, count: int) -> pl.DataFrame:
    """Those of `runs` whose model is among its dataset's first `count` on validation."""
    top = by_validation(section, runs).group_by("dataset").head(count)
    return runs.join(top, on=["dataset", "model"], how="semi", maintain_order="left")


def pictured(section: Section) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The finished runs of each dataset's best single model, and those of the one-layer GCN."""
    done = section.contenders.filter(state="done").sort("dataset", "seed")
    is_one_layer = pl.col("family") == "one-layer"
    singles = done.filter(~is_one_layer & ~_IS_ENSEMBLE)
    return leaders(section, singles, 1), leaders(section, done.filter(is_one_layer), 1)
