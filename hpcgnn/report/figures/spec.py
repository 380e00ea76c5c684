"""A figure before it is drawn."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from hpcgnn.report.wording import NO_BETTER_THAN_GUESSING

DPI = 300
BANDS = "Lines are means over seeds, and bands one standard deviation."


@dataclass(frozen=True, kw_only=True)
class FigureSpec:
    name: str
    title: str
    caption: str
    drawing: str
    """The function that draws it, as `module:name`, since matplotlib is slow to import."""
    panels: dict[str, Any]
    """The data by the panel's title. A figure is drawn again only when this changes."""
    labels: tuple[str, ...] = ()
    """Of its axes."""


def guesses(cells: pl.DataFrame, measure: str) -> str:
    """The end of a caption, which names the plotted cells that are no better than guessing."""
    names = pl.format("{} on {}", "model", "dataset")
    if "level" in cells.columns:
        names = pl.format("{} at level {}", names, "level")
    marked = cells.filter(f"{measure}_no_better_than_guessing")
    found = marked.select(names).to_series().unique(maintain_order=True)
    return f" These are {NO_BETTER_THAN_GUESSING}: {', '.join(found)}." if len(found) else ""
