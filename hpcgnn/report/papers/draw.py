"""Drawing the one-layer GCN paper's curves and test sample."""

import numpy as np
from matplotlib.figure import Figure

from hpcgnn.report.figures.style import Panels, look, panels, shared_legend, wrap


def curves(figure: Figure, data: Panels, measure: str) -> None:
    styles = {"train": ("#555555", ":"), "val": ("#332288", "--"), "test": ("#999933", "-")}
    unit, label = (100, "accuracy (%)") if measure == "accuracy" else (1, measure)
    handles = {}
    for axes, parts in panels(figure, data):
        for part, seeds in parts.items():
            colour, dashes = styles[part]
            epochs, mean = np.arange(seeds.shape[1]) + 1, unit * seeds.mean(axis=0)
            (handles[part],) = axes.plot(epochs, mean, color=colour, ls=dashes, linewidth=1)
            if len(seeds) > 1:
                std = unit * seeds.std(axis=0, ddof=1)
                axes.fill_between(epochs, mean - std, mean + std, color=colour, alpha=0.15, lw=0)
        axes.set(xlabel="epoch", ylabel=label)
        axes.grid(axis="y")
    shared_legend(figure, handles)


def test_sample(figure: Figure, data: Panels) -> None:
    figure.set_size_inches(4.5, 0.6 + 0.3 * len(data))
    axes, rows = figure.add_subplot(), range(len(data))
    hits, accuracies = zip(*data.values(), strict=True)
    colour = look(5)["color"]
    axes.barh(rows, [100 * np.mean(each) for each in hits], height=0.6, color=colour)
    axes.plot(np.multiply(100, accuracies), rows, "D", color="black", markersize=4, clip_on=False)
    for row, each in enumerate(hits):
        axes.text(1.5, row, f"{sum(each)} of {len(each)}", va="center")
    axes.set_yticks(rows, [wrap(name, 22) for name in data])
    axes.set(xlim=(0, 100), xlabel="accuracy (%)")
    axes.invert_yaxis()
