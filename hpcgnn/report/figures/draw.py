"""Turning a figure's data into PNG and PDF."""

import io
import math
import warnings
from collections import defaultdict
from pkgutil import resolve_name

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.figures.style import RC, Panels, look, model_look, panels, shared_legend, wrap
from hpcgnn.report.wording import GUESS_MARK

_MOST_CLASSES_IN_A_LEGEND = 16


def render(spec: FigureSpec) -> dict[str, bytes]:
    """The content of the figure's files, by suffix."""
    files = {}
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = draw(spec)
        for suffix, undated in (("png", {}), ("pdf", {"CreationDate": None})):
            file = io.BytesIO()
            figure.savefig(file, format=suffix, dpi=200, metadata=undated)
            files[suffix] = file.getvalue()
    return files


def draw(spec: FigureSpec) -> Figure:
    figure = Figure(layout="constrained")
    resolve_name(spec.drawing)(figure, spec.panels, *spec.labels)
    return figure


def heat_map(figure: Figure, data: Panels, score_label: str) -> None:
    models = list(dict.fromkeys(cell["model"] for cells in data.values() for cell in cells))
    grid = np.full((len(data), len(models)), np.nan)
    marks = {}
    for row, cells in enumerate(data.values()):
        for cell in cells:
            grid[place := (row, models.index(cell["model"]))] = 100 * cell["mean"]
            marks[place] = GUESS_MARK if cell["no_better_than_guessing"] else ""
    across, down = [wrap(model, 30) for model in models], [wrap(name, 22) for name in data]
    slant = 0.05 * min(max(map(len, models)), 30) if max(map(len, models)) > 9 else 0
    figure.set_size_inches(2.6 + 0.7 * len(models), max(0.5 * len(data), 1.2) + 0.5 + slant)
    axes = figure.add_subplot()
    low, high = math.floor(np.nanmin(grid)), math.floor(np.nanmax(grid)) + 1
    image = axes.imshow(grid, cmap="cividis", vmin=low, vmax=high, aspect="auto")
    axes.set_xticks(
        range(len(models)), across, rotation=40 if slant else 0, ha="right" if slant else "center"
    )
    axes.set_yticks(range(len(data)), down)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=wrap(score_label, 20), aspect=12)
    for (row, column), mark in marks.items():
        value = grid[row, column]
        colour = "black" if 2 * value > low + high else "white"
        weight = "bold" if value > np.nanmax(grid[row]) - 1e-7 else "normal"
        axes.text(
            column, row, f"{value:.1f}{mark}", ha="center", va="center", color=colour, weight=weight
        )


def noise(figure: Figure, data: Panels, axis_label: str, score_label: str) -> None:
    handles = {}
    for axes, cells in panels(figure, data):
        lines = defaultdict(list)
        for cell in cells:
            point = (cell["level"], cell["mean"], cell["std"] or 0)
            lines[cell["model"], cell["family"]].append(point)
        for (model, family), points in lines.items():
            level, mean, std = np.array(points).T * [[1], [100], [100]]
            style = model_look(family)
            (handles[model],) = axes.plot(level, mean, markersize=4, linewidth=1.2, **style)
            axes.fill_between(level, mean - std, mean + std, color=style["color"], alpha=0.12, lw=0)
        axes.set(xlabel=axis_label, ylabel=score_label)
        axes.grid(axis="y")
    shared_legend(figure, handles)


def cost(figure: Figure, data: Panels, score_label: str) -> None:
    handles = {}
    for axes, cells in panels(figure, data):
        for family in dict.fromkeys(cell["family"] for cell in cells):
            seconds, mean, std = np.array(
                [
                    (c["train_seconds_mean"], c["mean"], c["std"] or 0)
                    for c in cells
                    if c["family"] == family
                ]
            ).T
            handles[family], *_ = axes.errorbar(
                seconds, 100 * mean, 100 * std, ls="", elinewidth=0.8, **model_look(family)
            )
        axes.set(xscale="log", xlabel="training seconds", ylabel=score_label)
        low, high = axes.get_xlim()
        steps = (1, 2, 5) if high < 200 * low else (1,)
        axes.xaxis.set_major_locator(MaxNLocator(4) if high < 6 * low else LogLocator(subs=steps))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.grid(axis="y")
    shared_legend(figure, handles)


def tsne(figure: Figure, data: Panels) -> None:
    titled = {f"{name}: {s['model']}, seed {s['seed']}": s for name, s in data.items()}
    for axes, sample in panels(figure, titled, height=3.5):
        handles = {}
        for label in np.unique(sample["labels"]):
            x, y = sample["points"][sample["labels"] == label].T
            name = wrap(str(sample["class_names"][label]), 22)
            handles[name] = axes.scatter(x, y, s=7, linewidths=0, **look(label))
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        if len(handles) > _MOST_CLASSES_IN_A_LEGEND:
            axes.set_xlabel(f"{len(handles)} classes")
            continue
        longest = max(len(line) for name in handles for line in name.split("\n"))
        columns = max(1, min(math.floor(46 / (longest + 4)), 8))
        axes.legend(
            handles.values(),
            handles,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=columns,
            fontsize=7,
            markerscale=2,
            handletextpad=0.1,
            columnspacing=0.6,
        )
