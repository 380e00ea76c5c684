"""Tests for differences that are paired by seed, where the seeds' splits overlap."""

import numpy as np
import polars as pl

from hpcgnn.report.section import TEST, Section
from hpcgnn.report.summary import summarise
from hpcgnn.report.winners import as_one_model, best_results

FEWEST_SEEDS = 3
LEVEL = 0.05
MOST_MODELS = 20
"""Pairs grow with the square of the models, so more are compared with the best alone."""

_CORRECTED = "Nadeau and Bengio's corrected t-test, which allows for the overlap of random splits"
_PLAIN = "a paired t-test, which holds for the dataset's own test nodes alone"


def paired_test(section: Section, differences: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Nadeau and Bengio's corrected t-test of the column `difference`, with a 95% interval.

    The mean's variance is s²(1/n + overlap). With too few seeds, or no variance to judge by,
    `low`, `high` and `p` are null.
    """
    from scipy.special import stdtr, stdtrit  # slow to import, and other commands need none of it

    cells = summarise(differences, "difference", by=by)
    seeds, mean, std = (
        cells[name].cast(float).to_numpy()
        for name in ("seeds", "difference_mean", "difference_std")
    )
    overlap = np.array([section.problems[label].overlap for label in cells["dataset"]])
    with np.errstate(all="ignore"):
        is_testable = (seeds >= FEWEST_SEEDS) & (std > 1e-12)
        error = np.where(is_testable, std * np.sqrt(1 / seeds + overlap), np.nan)
        margin = stdtrit(seeds - 1, 1 - LEVEL / 2) * error
        p = 2 * stdtr(seeds - 1, -np.abs(mean / error))
    return cells.with_columns(low=mean - margin, high=mean + margin, p=p).fill_nan(None)


def holm(pairs: pl.DataFrame, family: str) -> pl.DataFrame:
    """Add `p_holm`. A pair that could not be tested still counts towards its family's size."""
    remaining = pl.len() - pl.int_range(pl.len())
    adjusted = (pl.col("p") * remaining).cum_max().clip(upper_bound=1)
    ordered = pairs.with_row_index().sort("p", nulls_last=True)
    return ordered.with_columns(p_holm=adjusted.over(family)).sort("index").drop("index")


def describe_method(section: Section, cells: pl.DataFrame) -> str:
    tests = section.describe(cells, lambda problem: _CORRECTED if problem.overlap else _PLAIN)
    return (
        f"Differences are paired by seed. Intervals come from {tests}. With fewer than "
        f"{FEWEST_SEEDS} seeds, or none that differ, nothing is claimed."
    )


def differences(runs: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The test score of each `model` of `runs` minus that of each `other`, seed by seed."""
    left = runs.select("dataset", "seed", "model", difference=TEST)
    right = others.select("dataset", "seed", other="model", minus=TEST)
    return left.join(right, on=["dataset", "seed"], maintain_order="left_right").select(
        "dataset", "seed", "model", "other", pl.col("difference") - pl.col("minus")
    )


def model_pairs(section: Section) -> pl.DataFrame:
    """The tested difference of each pair of models on each dataset."""
    done = section.contenders.filter(state="done")
    is_few = pl.col("model").n_unique().over("dataset") <= MOST_MODELS
    few, many = done.filter(is_few), done.filter(~is_few)
    places = {model: place for place, model in enumerate(done["model"].unique(maintain_order=True))}
    first, second = (
        pl.col(name).replace_strict(places, default=-1, return_dtype=pl.Int64)
        for name in ("model", "other")
    )
    large = section.contenders.join(many, on="dataset", how="semi", maintain_order="left")
    best = as_one_model(best_results(section, large))
    pairs = pl.concat(
        [
            differences(few, few).filter(first < second),
            differences(best, many).filter(first != second),
        ]
    ).sort(first, second, "seed")
    tested = paired_test(section, section.in_order(pairs), ["dataset", "model", "other"])
    return holm(tested, "dataset").drop("seeds_asked")


def mean_ranks(section: Section) -> pl.DataFrame:
    """Each model's mean rank by test score, over the datasets on which every model has one."""
    done = section.contenders.filter(state="done")
    models = done["model"].n_unique()
    shared = done.filter(pl.len().over("dataset", "seed") == models)
    rank = pl.col(f"{TEST}_mean").round(9).rank(descending=True).over("dataset")
    return (
        summarise(shared, TEST)
        .with_columns(rank=rank)
        .group_by("model", maintain_order=True)
        .agg(mean_rank=pl.col("rank").mean(), datasets=pl.len())
        .sort("mean_rank", maintain_order=True)
    )
