"""How figures look: one colour and one marker for each model, so that print needs no colour."""

import math
import textwrap
from collections.abc import Iterator
from itertools import batched
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Panels = dict[str, Any]

COLUMN_INCHES, PAGE_INCHES = 3.3, 7
"""Figures are drawn at the size that a paper prints them, so that their text stays legible."""

RC: dict[Any, Any] = {
    "font.size": 7.5,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "grid.linewidth": 0.6,
    "lines.markersize": 4.5,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "figure.constrained_layout.hspace": 0.05,
    "figure.constrained_layout.wspace": 0.04,
    "text.parse_math": False,
    "pdf.fonttype": 42,
}

# Okabe and Ito's palette without its yellow, then three of Paul Tol's muted colours.
_COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9"),
    *("#000000", "#999933", "#332288", "#882255"),
)
_MARKERS = "os^DvPX<*h>"


def look(index: int) -> dict[str, Any]:
    """Ten colours and eleven markers, so 110 looks before one repeats."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def wrap(text: str, width: int) -> str:
    return textwrap.fill(text, width)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def panels(
    figure: Figure, data: Panels, *, width: float = 2.3, height: float = 1.9, columns: int = 0
) -> Iterator[tuple[Axes, Any]]:
    """A titled panel for each dataset, with its data."""
    columns = columns or (2 if len(data) == 4 else min(len(data), max(int(PAGE_INCHES / width), 1)))
    rows = math.ceil(len(data) / columns)
    figure.set_size_inches(max(width * columns, COLUMN_INCHES), height * rows + 0.35)
    for place, (title, content) in enumerate(data.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(wrap(title, round(13 * figure.get_figwidth() / columns)))
        yield axes, content


def shared_legend(figure: Figure, handles: dict[str, Any]) -> None:
    """Under the panels. The figure grows, so that a long legend does not squeeze them."""
    names = [wrap(name, 44) for name in handles]
    inches = [0.4 + 0.062 * min(len(name), 44) for name in names]

    def width(rows: int) -> float:
        return sum(map(max, batched(inches, rows, strict=False)))

    fitting = (rows for rows in range(1, len(names)) if width(rows) <= figure.get_figwidth())
    rows = next(fitting, len(names))
    figure.set_figheight(figure.get_figheight() + 0.16 * (rows - 1))
    figure.legend(
        handles.values(), names, loc="outside lower center", ncols=math.ceil(len(names) / rows)
    )
