"""From runs to cells: means over seeds."""

from collections.abc import Sequence

import polars as pl

from hpcgnn.search.selection import ROUNDING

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
