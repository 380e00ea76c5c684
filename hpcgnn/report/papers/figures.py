"""The one-layer GCN paper's pictures of single runs: its curves, t-SNE and test sample."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from hpcgnn.report.figures import embeddings
from hpcgnn.report.figures.spec import BANDS, FigureSpec, guesses
from hpcgnn.report.section import TEST, Section
from hpcgnn.report.summary import summarise
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs

_DRAW = "hpcgnn.report.papers.draw"


def one_layer(section: Section, store: Store, notes: list[str]) -> Iterator[FigureSpec]:
    runs = embeddings.best_networks(section, one_layer=True)
    warning = guesses(summarise(runs, TEST), TEST)
    for number, measure, suffix in ((3, "loss", "loss"), (4, "accuracy", "accuracy_curve")):
        yield FigureSpec(
            name=f"one-layer-figure{number}-{measure}",
            title=f"One-layer GCN, Figure {number}. {measure.capitalize()} by epoch",
            caption=f"{BANDS} The test curve is only plotted: it chooses nothing.{warning}",
            drawing=f"{_DRAW}:curves",
            panels=_curves(section, runs, store, suffix),
            labels=(measure,),
        )
    samples = embeddings.samples(section, runs, store, notes)
    yield FigureSpec(
        name="one-layer-figures5-6-tsne",
        title="One-layer GCN, Figures 5 and 6. t-SNE of its outputs",
        caption=embeddings.POINTS,
        drawing=embeddings.TSNE,
        panels=samples,
    )
    yield FigureSpec(
        name="one-layer-figure7-test-sample",
        title="One-layer GCN, Figure 7. Accuracy on 100 random test nodes",
        caption="Bars are the sample of one seed, and diamonds all test nodes of that seed."
        f"{warning}",
        drawing=f"{_DRAW}:test_sample",
        panels={
            dataset: (sample["test_hits"].tolist(), sample["test_accuracy"])
            for dataset, sample in samples.items()
        },
    )


def _curves(section: Section, runs: pl.DataFrame, store: Store, suffix: str) -> dict[str, Any]:
    columns = {part: f"{part}_{suffix}" for part in ("train", "val", "test")}
    panels = {}
    for seeds in runs.partition_by("dataset"):
        curves = read_runs(store, list(columns.values()), among=seeds["run_id"])
        if curves.is_empty():
            continue
        # With patience, seeds stop at different epochs. The plot ends where the first does.
        epochs = min(curves[columns["train"]].list.len())
        panels[section.heading(seeds["dataset"][0])] = {
            part: np.array(curves[column].list.head(epochs).to_list())
            for part, column in columns.items()
            if not curves[column].has_nulls()
        }
    return panels
