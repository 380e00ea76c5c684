"""Test scores by model, against noise and against cost."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from hpcgnn.report.figures.spec import BANDS, FigureSpec, guesses
from hpcgnn.report.section import TEST, Section
from hpcgnn.report.significance import MOST_MODELS
from hpcgnn.report.summary import summarise
from hpcgnn.report.tables.noise import describe_noise, sweeps

_DRAW = "hpcgnn.report.figures.draw"


def heat_map(section: Section) -> Iterator[FigureSpec]:
    cells, cut = _first_models(section)
    if cells["model"].n_unique() > 1:
        yield FigureSpec(
            name="heat-map",
            title=f"Test {section.metric} by dataset and model",
            caption="Means over seeds, in percent. The colour shows how far a model is behind the "
            f"highest mean on the same dataset, which is in bold.{cut}{guesses(cells, TEST)}",
            drawing=f"{_DRAW}:heat_map",
            panels=_panels(section, cells.drop("train_seconds_mean", "train_seconds_std")),
        )


def noise(section: Section) -> Iterator[FigureSpec]:
    for sweep in sweeps(section):
        panels = {}
        for cells in sweep.cells.sort("level", maintain_order=True).partition_by("dataset"):
            for kind in sweep.kinds:
                for title, panel in _panels(section, sweep.of_kind(cells, kind)).items():
                    panels[f"{title}, {kind} noise" if kind else title] = panel | {"row": title}
        yield FigureSpec(
            name=sweep.name,
            title=f"Test {section.metric} against {sweep.title}",
            caption=f"{BANDS} {describe_noise(section, sweep)}{guesses(sweep.cells, TEST)}",
            drawing=f"{_DRAW}:noise",
            panels=panels,
            labels=("wrong labels (%)" if sweep.name == "label-noise" else sweep.title,),
        )


def cost(section: Section) -> Iterator[FigureSpec]:
    cells, cut = _first_models(section)
    if cells["model"].n_unique() > 1:
        yield FigureSpec(
            name="accuracy-and-cost",
            title=f"Test {section.metric} against training time",
            caption="Means over seeds, with one standard deviation of the score. A search counts "
            "with the time of its choice, and an ensemble with that of its members."
            f"{cut}{guesses(cells, TEST)}",
            drawing=f"{_DRAW}:cost",
            panels=_panels(section, cells),
        )


def _first_models(section: Section) -> tuple[pl.DataFrame, str]:
    """The cells that fit into a figure, and the end of its caption."""
    cells = summarise(section.contenders.filter(state="done"), TEST, "train_seconds")
    models = sorted(set(cells["model"]), key=section.places.__getitem__)
    cut = f" Only the first {MOST_MODELS} models are shown." if models[MOST_MODELS:] else ""
    return cells.filter(pl.col("model").is_in(models[:MOST_MODELS])), cut


def _panels(section: Section, cells: pl.DataFrame) -> dict[str, Any]:
    """A model's `look` is the same in all figures of its section, and no other model's."""
    names = {f"{TEST}_{name}": name for name in ("mean", "std", "no_better_than_guessing")}
    look = pl.col("model").replace_strict(section.places, return_dtype=pl.Int64)
    scored = cells.filter(pl.col("seeds") > 0).rename(names).with_columns(look=look)
    return {
        section.heading(dataset): {
            "score": f"test {section.problems[dataset].metric} (%)",
            "cells": part.sort("look", maintain_order=True).to_dicts(),
        }
        for (dataset,), part in scored.partition_by("dataset", as_dict=True).items()
    }
