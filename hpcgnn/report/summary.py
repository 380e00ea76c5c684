"""From runs to cells: means over seeds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from hpcgnn.report.section import Section
from hpcgnn.search.selection import ROUNDING
from hpcgnn.train.settings import NOISE_KINDS

CELL = ("dataset", "model", "family")


def summarise(runs: pl.DataFrame, *measures: str, by: Sequence[str] = CELL) -> pl.DataFrame:
    """`seeds`, `seeds_asked`, and each measure's `_mean` and sample `_std` over finished seeds.

    An objective also gets `_no_better_than_guessing`.
    """
    statistics = []
    for measure in dict.fromkeys(measures):
        values = pl.col(measure)
        statistics += [values.mean().name.suffix("_mean"), values.std().name.suffix("_std")]
        if f"{measure}_baseline" in runs.columns:
            is_guess = (values - pl.col(f"{measure}_baseline")).mean() <= ROUNDING
            statistics.append(is_guess.alias(f"{measure}_no_better_than_guessing"))
    return runs.group_by(*by, maintain_order=True).agg(
        pl.col(measures[0]).count().alias("seeds"), pl.len().alias("seeds_asked"), *statistics
    )


class NoiseExperiment(NamedTuple):
    kind: str
    name: str
    """For files."""
    title: str
    runs: pl.DataFrame
    cells: pl.DataFrame
    """By dataset, model and level."""


def noise_experiments(section: Section) -> Iterator[NoiseExperiment]:
    for kind in NOISE_KINDS:
        for number, runs in enumerate(section.of_role(kind).partition_by("changes"), start=1):
            name, words = kind.replace("_", "-"), kind.replace("_", " ")
            cells = summarise(runs, section.test, by=(*CELL, "level"))
            yield NoiseExperiment(
                kind,
                name if number == 1 else f"{name}-{number}",
                f"{words} ({changes})" if (changes := runs["changes"][0]) else words,
                runs,
                cells.sort("level", maintain_order=True).sort("dataset", maintain_order=True),
            )
