"""How figures look: one colour and one marker for each model, so that print needs no colour."""

import math
import textwrap
import zlib
from collections.abc import Iterator
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcgnn.plan.spec import ACROSS_MODELS, ENSEMBLE
from hpcgnn.registry import MODELS

Panels = dict[str, Any]

RC: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "text.parse_math": False,
    "pdf.fonttype": 42,
}

# Okabe and Ito's palette without its yellow, then three of Paul Tol's muted colours.
_COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9"),
    *("#000000", "#999933", "#332288", "#882255"),
)
_MARKERS = "os^DvPX<*h>"
_MODELS = (*MODELS, ACROSS_MODELS, ENSEMBLE)

PANEL_WIDTH = 3.3


def look(index: int) -> dict[str, Any]:
    """Ten colours and eleven markers, so 110 looks before one repeats."""
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def model_look(family: str) -> dict[str, Any]:
    name = family.split()[-1]
    if name in _MODELS:
        return look(_MODELS.index(name))
    return look(len(_MODELS) + zlib.crc32(name.encode()) % 100)


def wrap(text: str, width: int = 36) -> str:
    return textwrap.fill(text, width)


def panels(figure: Figure, data: Panels, height: float = 2.6) -> Iterator[tuple[Axes, Any]]:
    """A titled panel for each dataset, with its data."""
    columns = 2 if len(data) == 4 else min(len(data), 3)
    rows = math.ceil(len(data) / columns)
    figure.set_size_inches(max(PANEL_WIDTH * columns, 4.4), height * rows + 0.5)
    for place, (title, content) in enumerate(data.items(), start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(wrap(title))
        yield axes, content


def shared_legend(figure: Figure, handles: dict[str, Any]) -> None:
    entry_inches = 0.65 + 0.07 * max(map(len, handles))
    columns = max(1, int(figure.get_figwidth() / entry_inches))
    rows = math.ceil(len(handles) / columns)
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=math.ceil(len(handles) / rows)
    )
