"""Turning a figure's data into PNG and PDF."""

import io
import logging
import math
from collections import Counter, defaultdict
from pkgutil import resolve_name
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from hpcgnn.report.figures.spec import DPI, FigureSpec
from hpcgnn.report.figures.style import RC, Panels, look, panels, shared_legend, wrap
from hpcgnn.report.wording import GUESS_MARK

_MOST_CLASSES_IN_A_LEGEND = 16
_FURTHEST_BEHIND = 10


def render(spec: FigureSpec, fonts: list[str]) -> dict[str, bytes]:
    """The content of the figure's files, by suffix."""
    files = {}
    # The fonts that stand in for other scripts may have no bold or regular weight.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(RC | {"font.family": fonts}):
        figure = draw(spec)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # or each file would lay it out again
        for suffix, undated in (("png", {}), ("pdf", {"CreationDate": None})):
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=DPI, metadata=undated)
            files[suffix] = file.getvalue()
    return files


def draw(spec: FigureSpec) -> Figure:
    figure = Figure(layout="constrained", dpi=DPI)
    resolve_name(spec.drawing)(figure, spec.panels, *spec.labels)
    return figure


def heat_map(figure: Figure, data: Panels) -> None:
    cells = [(n, cell) for n, panel in enumerate(data.values()) for cell in panel["cells"]]
    models = list(dict.fromkeys(c["model"] for _, c in sorted(cells, key=lambda p: p[1]["look"])))
    scores = np.full((len(models), len(data)), np.nan)
    for column, cell in cells:
        scores[models.index(cell["model"]), column] = 100 * cell["mean"]
    highest = np.nanmax(scores, axis=0)
    behind, is_highest = highest - scores, scores.round(1) == highest.round(1)
    # One model that failed should not wash out the differences between the others.
    limit = math.ceil(min(max(np.nanmax(behind), 2), _FURTHEST_BEHIND))
    down, across = [wrap(name, 36) for name in models], [wrap(name, 11) for name in data]
    lines = max(name.count("\n") for name in down)
    figure.set_size_inches(
        1.1 + 0.063 * min(max(map(len, models)), 36) + 0.72 * len(data),
        max((0.24 + 0.1 * lines) * len(models), 1.1)
        + 0.25
        + 0.12 * max(n.count("\n") for n in across),
    )
    axes = figure.add_subplot()
    image = axes.imshow(behind, cmap="Blues_r", vmin=0, vmax=limit, aspect="auto")
    axes.set_xticks(range(len(data)), across)
    axes.set_yticks(range(len(models)), down)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    extend = "max" if np.nanmax(behind) > limit else "neither"
    figure.colorbar(image, label="points behind", aspect=14, extend=extend).ax.invert_yaxis()
    for column, cell in cells:
        row = models.index(cell["model"])
        axes.text(
            column,
            row,
            f"{scores[row, column]:.1f}{GUESS_MARK if cell['no_better_than_guessing'] else ''}",
            ha="center",
            va="center",
            color="white" if behind[row, column] < 0.4 * limit else "black",
            weight="bold" if is_highest[row, column] else "normal",
        )


def noise(figure: Figure, data: Panels, axis_label: str) -> None:
    """Where there are several kinds of noise, each dataset has a row of panels with one scale."""
    handles = {}
    first_of_row: dict[str, Axes] = {}
    unit = 100 if "%" in axis_label else 1
    kinds = max(Counter(panel["row"] for panel in data.values()).values())
    for axes, panel in panels(figure, data, columns=kinds if kinds > 1 else 0):
        if (first := first_of_row.setdefault(panel["row"], axes)) is not axes:
            axes.sharey(first)
            axes.tick_params(labelleft=False)
        else:
            axes.set_ylabel(panel["score"])
        lines = defaultdict(list)
        for cell in panel["cells"]:
            lines[cell["model"], cell["look"]].append(
                (cell["level"], cell["mean"], cell["std"] or 0)
            )
        for (model, index), points in lines.items():
            level, mean, std = np.array(points).T * [[1], [100], [100]]
            style = look(index)
            (handles[model],) = axes.plot(level, mean, markersize=3.2, linewidth=1, **style)
            axes.fill_between(level, mean - std, mean + std, color=style["color"], alpha=0.1, lw=0)
        if len(levels := {cell["level"] for cell in panel["cells"]}) <= 6:
            axes.set_xticks(sorted(levels))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda level, _: f"{unit * level:g}"))
        axes.set_xlabel(axis_label)
        axes.grid(axis="y")
    shared_legend(figure, handles)


def cost(figure: Figure, data: Panels) -> None:
    handles = {}
    for axes, panel in panels(figure, data):
        for cell in panel["cells"]:
            point = (cell["train_seconds_mean"], 100 * cell["mean"], 100 * (cell["std"] or 0))
            style = look(cell["look"])
            handles[cell["model"]], *_ = axes.errorbar(*point, ls="", elinewidth=0.8, **style)
        axes.margins(x=0.15, y=0.08)
        _seconds_across(axes, "training seconds", panel["score"])
    shared_legend(figure, handles)


def progress(figure: Figure, data: Panels) -> None:
    handles = {}
    for axes, panel in panels(figure, data):
        for line in panel["lines"]:
            (handles[line["model"]],) = axes.step(
                line["seconds"],
                100 * line["best"],
                where="post",
                markevery=np.flatnonzero(np.diff(line["best"], prepend=-1)).tolist(),
                markersize=2.8,
                linewidth=0.8,
                **look(line["look"]),
            )
        _seconds_across(axes, "training seconds so far", panel["score"])
    shared_legend(figure, handles)


def _seconds_across(axes: Axes, label: str, score_label: str) -> None:
    axes.set(xscale="log", xlabel=label, ylabel=score_label)
    low, high = axes.get_xlim()
    steps = (1, 2, 5) if high < 60 * low else (1,)
    axes.xaxis.set_major_locator(MaxNLocator(4) if high < 6 * low else LogLocator(subs=steps))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(axis="y")


def tsne(figure: Figure, data: Panels) -> None:
    titled = {f"{name}: {s['name']}, seed {s['seed']}": s for name, s in data.items()}
    lines = max(math.ceil(len(names) / columns) for names, columns in map(_legend, data.values()))
    for axes, sample in panels(figure, titled, height=2.15 + 0.12 * lines):
        (x, y), labels = sample["points"].T, sample["labels"]
        handles = [
            axes.scatter(x[labels == label], y[labels == label], s=4, lw=0, **look(label))
            for label in np.unique(labels)
        ]
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        names, columns = _legend(sample)
        if not names:
            axes.set_xlabel(f"{len(handles)} classes")
            continue
        axes.legend(
            handles,
            names,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=columns,
            fontsize=6,
            markerscale=2,
            handletextpad=0.1,
            columnspacing=0.6,
        )


def _legend(sample: dict[str, Any]) -> tuple[list[str], int]:
    """The classes' names, unless they are too many, and how many fit side by side."""
    names = [wrap(sample["class_names"][label], 22) for label in np.unique(sample["labels"])]
    longest = max((len(line) for name in names for line in name.splitlines()), default=0)
    columns = max(1, min(48 // (longest + 4), 8))
    return names if len(names) <= _MOST_CLASSES_IN_A_LEGEND else [], columns
