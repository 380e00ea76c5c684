"""Drawing the confusion matrix, precision against recall, and calibration."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hpcgnn.report.diagnostics import wilson_interval
from hpcgnn.report.figures.style import (
    COLUMN_INCHES,
    PAGE_INCHES,
    Panels,
    look,
    panels,
    shared_legend,
    shorten,
    wrap,
)
from hpcgnn.task.diagnostics import RECALLS

_MOST_NUMBERED, _MOST_NAMED = 16, 40


def confusion(figure: Figure, data: Panels) -> None:
    most = max(len(panel["classes"]) for panel in data.values())
    side = min(2.1 + 0.24 * most, PAGE_INCHES - 0.3)
    for axes, panel in panels(figure, data, width=side + 0.3, height=side - 0.5):
        counts, names = panel["counts"], [shorten(name, 24) for name in panel["classes"]]
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set(xlabel="predicted class", ylabel="true class")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        if len(names) <= _MOST_NAMED:
            slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
            is_long = max(map(len, names)) * len(names) > 10 * side
            axes.set_xticks(range(len(names)), names, **(slant if is_long else {}))
            axes.set_yticks(range(len(names)), names)
        for row, column in np.ndindex(counts.shape) if len(names) <= _MOST_NUMBERED else ():
            colour = "white" if shares[row, column] > 0.55 else "black"
            text = f"{counts[row, column]:,}"
            axes.text(column, row, text, ha="center", va="center", color=colour)


def precision_recall(figure: Figure, data: Panels) -> None:
    for axes, curves in panels(figure, data, width=COLUMN_INCHES, height=2.6):
        handles = {}
        for curve in curves:
            style = look(curve["look"])
            axes.plot(RECALLS, curve["precision"], color=style["color"], linewidth=1.3)
            axes.axhline(curve["share"], color=style["color"], linewidth=0.8, ls=":")
            (handle,) = axes.plot(*curve["decision"], mec="white", ms=6, clip_on=False, **style)
            handles[wrap(curve["name"], 22)] = handle
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid()
        axes.legend(
            handles.values(), handles, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.2)
        )


def calibration(figure: Figure, data: Panels) -> None:
    handles = {}
    for axes, panel in panels(figure, data, width=COLUMN_INCHES, height=2.4):
        axes.plot([0, 1], [0, 1], color="#999999", linewidth=0.8, ls="--")
        for name, style in (("as trained", look(1)), ("calibrated", look(0))):
            nodes, stated, hits = panel[name][panel[name][:, 0] > 0].T
            errors = np.abs(np.array(wilson_interval(hits / nodes, nodes)) - hits / nodes)
            handles[name] = axes.errorbar(
                stated / nodes, hits / nodes, errors, ms=3, lw=1, elinewidth=0.5, **style
            )
        which = "the most probable class" if panel["class"] is None else panel["class"]
        axes.set(xlabel=wrap(f"stated probability of {which}", 44), ylabel="observed share")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid()
    shared_legend(figure, handles)
