"""Which figures a section has the runs for, and the plain data that each one shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hpcgnn.report.collect import Section
from hpcgnn.report.significance import MOST_MODELS
from hpcgnn.report.summary import by_validation, pictured, summarise
from hpcgnn.report.tables.scores import noise_cells
from hpcgnn.store.artifacts import read_artifact
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs

_BANDS = "Lines are means over seeds, and bands one standard deviation."


@dataclass(frozen=True, kw_only=True)
class Figure:
    name: str
    title: str
    caption: str
    kind: str
    """The function of `draw` that takes the data."""
    panels: dict[str, Any]
    """The data by dataset. A figure is drawn again only when this changes."""
    options: tuple[str, ...] = ()


def plan_figures(section: Section, store: Store) -> tuple[list[Figure], list[str]]:
    """The figures, and a note on each picture that cannot be made."""
    best, one_layer = pictured(section)
    notes: list[str] = []
    best_samples, one_layer_samples = (_samples(runs, store, notes) for runs in (best, one_layer))
    tsne = "Each point is a sampled node, marked by its true class."
    figures = [
        _heat_map(section),
        Figure(
            name="figure3-tsne",
            title="Figure 3. t-SNE of the embeddings of each dataset's best model on validation",
            caption=f"{tsne} Ensembles and the one-layer GCN are left out here.",
            kind="tsne",
            panels=best_samples,
        ),
        *_noise(section),
        _cost(section),
        *_curves(one_layer, store),
        Figure(
            name="one-layer-figures5-6-tsne",
            title="One-layer GCN, Figures 5 and 6. t-SNE of its outputs",
            caption=tsne,
            kind="tsne",
            panels=one_layer_samples,
        ),
        Figure(
            name="one-layer-figure7-test-sample",
            title="One-layer GCN, Figure 7. Accuracy on 100 random test nodes",
            caption="Bars are the sample of one seed, and diamonds all test nodes of that seed.",
            kind="test_sample",
            panels={
                dataset: (sample["test_hits"].tolist(), sample["test_accuracy"])
                for dataset, sample in one_layer_samples.items()
            },
        ),
    ]
    return [figure for figure in figures if figure.panels], notes


def _by_dataset(cells: pl.DataFrame) -> dict[str, list[dict[str, Any]]]:
    return {part["dataset"][0]: part.to_dicts() for part in cells.partition_by("dataset")}


def _heat_map(section: Section) -> Figure:
    cells = summarise(section.contenders.filter(state="done"), "test_accuracy")
    ranked = by_validation(section).sort(
        pl.int_range(pl.len()).over("dataset"), maintain_order=True
    )
    models = ranked["model"].unique(maintain_order=True)
    cut = (
        f" Only {MOST_MODELS} leaders on validation are shown." if len(models) > MOST_MODELS else ""
    )
    return Figure(
        name="figure2-heat-map",
        title="Figure 2. Test accuracy by dataset and model",
        caption=f"Means over seeds, in percent; each dataset's highest is in bold.{cut}",
        kind="heat_map",
        panels=_by_dataset(cells.filter(pl.col("model").is_in(models[:MOST_MODELS].to_list()))),
    )


def _noise(section: Section) -> Iterator[Figure]:
    for name, words, cells in noise_cells(section):
        number = 4 if name.startswith("feature") else 5
        yield Figure(
            name=f"figure{number}-{name}",
            title=f"Figure {number}. Test accuracy against {words}",
            caption=_BANDS,
            kind="noise",
            panels=_by_dataset(cells.filter(pl.col("seeds") > 0)),
            options=("feature noise δ" if number == 4 else "label noise p",),
        )


def _cost(section: Section) -> Figure:
    runs = section.contenders.filter(state="done")
    return Figure(
        name="accuracy-and-cost",
        title="Test accuracy against training time",
        caption="Means over seeds, with one standard deviation of accuracy. A search counts with "
        "the time of its choice, and an ensemble with that of its members.",
        kind="cost",
        panels=_by_dataset(summarise(runs, "test_accuracy", "train_seconds")),
    )


def _curves(runs: pl.DataFrame, store: Store) -> Iterator[Figure]:
    for number, measure, suffix in ((3, "loss", "loss"), (4, "accuracy", "accuracy_curve")):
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
            }
        yield Figure(
            name=f"one-layer-figure{number}-{measure}",
            title=f"One-layer GCN, Figure {number}. {measure.capitalize()} by epoch",
            caption=f"{_BANDS} The test curve is only plotted: it chooses nothing.",
            kind="curves",
            panels=panels,
            options=(measure,),
        )


def _samples(runs: pl.DataFrame, store: Store, notes: list[str]) -> dict[str, dict[str, Any]]:
    """For each dataset, the embeddings of the first seed that has them."""
    samples = {}
    for dataset, seeds in _by_dataset(runs).items():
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
