"""The figures that any store gets: test scores by model, against noise and against cost."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from hpcgnn.report.figures.spec import BANDS, FigureSpec, by_dataset, guesses
from hpcgnn.report.section import Section
from hpcgnn.report.significance import MOST_MODELS
from hpcgnn.report.summary import noise_experiments, summarise

_DRAW = "hpcgnn.report.figures.draw"
_NOISE_FIGURES = {"feature_noise": (4, "feature noise δ"), "label_noise": (5, "label noise p")}


def heat_map(section: Section) -> Iterator[FigureSpec]:
    cells = summarise(section.contenders.filter(state="done"), section.test)
    models = cells["model"].unique(maintain_order=True).to_list()
    cells = cells.filter(pl.col("model").is_in(models[:MOST_MODELS]))
    cut = f" Only the first {MOST_MODELS} models are shown." if len(models) > MOST_MODELS else ""
    yield FigureSpec(
        name="figure2-heat-map",
        title=f"Figure 2. Test {section.metric} by dataset and model",
        caption=f"Means over seeds, in percent; each dataset's highest is in bold.{cut}"
        f"{guesses(cells, section.test)}",
        drawing=f"{_DRAW}:heat_map",
        panels=_panels(section, cells),
        labels=(_axis(section),),
    )


def noise(section: Section) -> Iterator[FigureSpec]:
    for experiment in noise_experiments(section):
        number, axis = _NOISE_FIGURES[experiment.kind]
        yield FigureSpec(
            name=f"figure{number}-{experiment.name}",
            title=f"Figure {number}. Test {section.metric} against {experiment.title}",
            caption=BANDS + guesses(experiment.cells, section.test),
            drawing=f"{_DRAW}:noise",
            panels=_panels(section, experiment.cells),
            labels=(axis, _axis(section)),
        )


def cost(section: Section) -> Iterator[FigureSpec]:
    cells = summarise(section.contenders.filter(state="done"), section.test, "train_seconds")
    yield FigureSpec(
        name="accuracy-and-cost",
        title=f"Test {section.metric} against training time",
        caption="Means over seeds, with one standard deviation of the score. A search counts with "
        "the time of its choice, and an ensemble with that of its members."
        f"{guesses(cells, section.test)}",
        drawing=f"{_DRAW}:cost",
        panels=_panels(section, cells),
        labels=(_axis(section),),
    )


def _axis(section: Section) -> str:
    return f"test {section.metric} (%)"


def _panels(section: Section, cells: pl.DataFrame) -> dict[str, Any]:
    names = {f"{section.test}_{name}": name for name in ("mean", "std", "no_better_than_guessing")}
    return by_dataset(cells.filter(pl.col("seeds") > 0).rename(names))
