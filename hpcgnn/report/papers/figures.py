"""The papers' pictures of single runs: t-SNE, and the one-layer GCN's curves and test sample."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from hpcgnn.plan.spec import ENSEMBLE
from hpcgnn.registry import MODELS
from hpcgnn.report.figures.spec import BANDS, FigureSpec, by_dataset, guesses
from hpcgnn.report.papers.published import IS_ONE_LAYER
from hpcgnn.report.section import Section
from hpcgnn.report.summary import summarise
from hpcgnn.report.winners import winners
from hpcgnn.store.artifacts import read_artifact
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs

_DRAW = "hpcgnn.report.papers.draw"
_POINTS = "Each point is a sampled node, marked by its true class."


def pictured(section: Section) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each split's best network other than the one-layer GCN, and its best one-layer GCN."""
    without_embeddings = [ENSEMBLE, *(name for name in MODELS if not MODELS[name].is_network)]
    done = section.contenders.filter(~pl.col("run_model").is_in(without_embeddings), state="done")
    return winners(section, done.filter(~IS_ONE_LAYER)), winners(section, done.filter(IS_ONE_LAYER))


def best_model(section: Section, store: Store, notes: list[str]) -> Iterator[FigureSpec]:
    yield FigureSpec(
        name="figure3-tsne",
        title="Figure 3. t-SNE of the embeddings of each dataset's best model on validation",
        caption=f"{_POINTS} Only networks are pictured here, and not the one-layer GCN.",
        drawing="hpcgnn.report.figures.draw:tsne",
        panels=_samples(pictured(section)[0], store, notes),
    )


def one_layer(section: Section, store: Store, notes: list[str]) -> Iterator[FigureSpec]:
    runs = pictured(section)[1]
    warning = guesses(summarise(runs, section.test), section.test)
    for number, measure, suffix in ((3, "loss", "loss"), (4, "accuracy", "accuracy_curve")):
        yield FigureSpec(
            name=f"one-layer-figure{number}-{measure}",
            title=f"One-layer GCN, Figure {number}. {measure.capitalize()} by epoch",
            caption=f"{BANDS} The test curve is only plotted: it chooses nothing.{warning}",
            drawing=f"{_DRAW}:curves",
            panels=_curves(runs, store, suffix),
            labels=(measure,),
        )
    samples = _samples(runs, store, notes)
    yield FigureSpec(
        name="one-layer-figures5-6-tsne",
        title="One-layer GCN, Figures 5 and 6. t-SNE of its outputs",
        caption=_POINTS,
        drawing="hpcgnn.report.figures.draw:tsne",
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


def _curves(runs: pl.DataFrame, store: Store, suffix: str) -> dict[str, Any]:
    columns = {part: f"{part}_{suffix}" for part in ("train", "val", "test")}
    panels = {}
    for seeds in runs.partition_by("dataset"):
        curves = read_runs(store, list(columns.values()), among=seeds["run_id"])
        if curves.is_empty():
            continue
        # With patience, seeds stop at different epochs. The plot ends where the first does.
        epochs = min(curves[columns["train"]].list.len())
        panels[seeds["dataset"][0]] = {
            part: np.array(curves[column].list.head(epochs).to_list())
            for part, column in columns.items()
            if not curves[column].has_nulls()
        }
    return panels


def _samples(runs: pl.DataFrame, store: Store, notes: list[str]) -> dict[str, dict[str, Any]]:
    """For each dataset, the embeddings of the first seed that has them."""
    samples = {}
    for dataset, seeds in by_dataset(runs).items():
        for run in seeds:
            if arrays := read_artifact(store, run["run_id"], "embeddings"):
                samples[dataset] = arrays | {k: run[k] for k in ("model", "seed", "test_accuracy")}
                break
        else:
            notes.append(
                f"There is no t-SNE of {seeds[0]['model']} on {dataset}, whose embeddings are not "
                "in the store. Launching its grid again makes them."
            )
    return samples
