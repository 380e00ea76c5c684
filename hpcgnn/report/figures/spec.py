"""A figure before it is drawn."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hpcgnn.report.wording import NO_BETTER_THAN_GUESSING

BANDS = "Lines are means over seeds, and bands one standard deviation."


@dataclass(frozen=True, kw_only=True)
class FigureSpec:
    name: str
    title: str
    caption: str
    drawing: str
    """The function that draws it, as `module:name`, since matplotlib is slow to import."""
    panels: dict[str, Any]
    """The data by dataset. A figure is drawn again only when this changes."""
    labels: tuple[str, ...] = ()
    """Of its axes."""


def by_dataset(cells: pl.DataFrame) -> dict[str, list[dict[str, Any]]]:
    return {part["dataset"][0]: part.to_dicts() for part in cells.partition_by("dataset")}


def guesses(cells: pl.DataFrame, measure: str) -> str:
    """The end of a caption, which names the plotted cells that are no better than guessing."""
    names = pl.format("{} on {}", "model", "dataset")
    if "level" in cells.columns:
        names = pl.format("{} at level {}", names, "level")
    found = cells.filter(f"{measure}_no_better_than_guessing").select(names).to_series()
    return f" These are {NO_BETTER_THAN_GUESSING}: {', '.join(found)}." if len(found) else ""
