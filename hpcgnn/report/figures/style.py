"""How figures look: one colour and one marker for each model, so that print needs no colour."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Panels = dict[str, Any]

RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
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


def wrap(text: str, width: int = 36) -> str:
    return textwrap.fill(text, width)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def panels(
    figure: Figure, data: Panels, *, width: float = 3.3, height: float = 2.6, columns: int = 0
) -> Iterator[tuple[Axes, Any]]:
    """A titled panel for each dataset, with its data."""
    columns = columns or (2 if len(data) == 4 else min(len(data), max(int(10 / width), 1)))
    rows = math.ceil(len(data) / columns)
    figure.set_size_inches(max(width * columns, 4.4), height * rows + 0.5)
    for place, (title, content) in enumerate(data.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(wrap(title))
        yield axes, content


def shared_legend(figure: Figure, handles: dict[str, Any]) -> None:
    """Under the panels. The figure grows, so that a long legend does not squeeze them."""
    names = [wrap(name, 50) for name in handles]
    entry_inches = 0.65 + 0.07 * min(max(map(len, names)), 50)
    rows = math.ceil(len(names) / max(1, int(figure.get_figwidth() / entry_inches)))
    figure.set_figheight(figure.get_figheight() + 0.19 * (rows - 1))
    figure.legend(
        handles.values(), names, loc="outside lower center", ncols=math.ceil(len(names) / rows)
    )
