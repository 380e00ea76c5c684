"""Tests for differences that are paired by seed, where the seeds' splits overlap."""

import numpy as np
import polars as pl

from hpcgnn.report.collect import Section
from hpcgnn.report.summary import leaders, summarise

FEWEST_SEEDS = 3
LEVEL = 0.05
MOST_MODELS = 20
"""Pairs grow with the square of the models, so only the leaders on validation are compared."""


def overlap(section: Section) -> float:
    """Test nodes over training nodes, or 0 where every seed is tested on the same nodes."""
    return 0 if section.settings.get("split") == "given" else 0.2 / 0.6


def paired_test(differences: pl.DataFrame, by: list[str], overlap: float) -> pl.DataFrame:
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


def model_pairs(section: Section) -> pl.DataFrame:
    """Test accuracy of `model` minus that of `other`, for each pair on each dataset."""
    runs = leaders(section, section.contenders.filter(state="done"), MOST_MODELS)
    place = pl.col("index").min().over("dataset", "model")
    side = runs.with_row_index().select("dataset", "seed", "model", "test_accuracy", place)
    differences = (
        side.join(side, on=["dataset", "seed"])
        .filter(pl.col("index") < pl.col("index_right"))
        .sort("index", "index_right", "seed")
        .with_columns(
            other="model_right", difference=pl.col("test_accuracy") - pl.col("test_accuracy_right")
        )
    )
    tested = paired_test(differences, ["dataset", "model", "other"], overlap(section))
    return holm(tested, "dataset").drop("seeds_asked")


def mean_ranks(section: Section) -> pl.DataFrame:
    """Each model's mean rank by test accuracy, over the datasets on which every model has one."""
    done = section.contenders.filter(state="done")
    models = done["model"].n_unique()
    on_shared_seeds = done.filter(pl.len().over("dataset", "seed") == models)
    rank = pl.col("test_accuracy_mean").round(9).rank(descending=True).over("dataset")
    return (
        summarise(on_shared_seeds, "test_accuracy")
        .with_columns(rank=rank)
        .group_by("model", maintain_order=True)
        .agg(mean_rank=pl.col("rank").mean(), datasets=pl.len())
        .sort("mean_rank", maintain_order=True)
    )
