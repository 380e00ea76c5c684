"""t-SNE pictures of the best networks' embeddings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.info import Dataset
from hpcgnn.plan.spec import ENSEMBLE
from hpcgnn.registry import MODELS
from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.papers.published import IS_ONE_LAYER
from hpcgnn.report.section import Section
from hpcgnn.report.whole_store import whole_store
from hpcgnn.report.winners import NAME_OR_FIND, best_results
from hpcgnn.store.artifacts import read_artifact
from hpcgnn.store.layout import Store

TSNE = "hpcgnn.report.figures.draw:tsne"
POINTS = "Each point is a sampled node, marked by its true class."

_MOST_POINTS = 1000


def best_networks(section: Section, *, one_layer: bool = False) -> pl.DataFrame:
    """Each split's best. The papers picture the one-layer GCN apart from the others."""
    without_embeddings = [ENSEMBLE, *(name for name in MODELS if not MODELS[name].is_network)]
    done = section.contenders.filter(~pl.col("run_model").is_in(without_embeddings), state="done")
    if section.follows_papers:
        done = done.filter(IS_ONE_LAYER if one_layer else ~IS_ONE_LAYER)
    return best_results(section, done)


def picture_pool(section: Section, sections: list[Section]) -> Section:
    """The papers' grids that share their settings are one study, with one best network."""
    alike = [s for s in sections if s.follows_papers and s.settings == section.settings]
    pool = whole_store(alike)
    asked = pool.asked.filter(
        pl.col("dataset").is_in(list(section.problems)), pl.col("study").is_null()
    )
    return replace(pool, follows_papers=True, asked=asked)


def is_pictured(section: Section) -> bool:
    """The papers' sections have pictures of their own, and the others share the whole store's."""
    return section.follows_papers and not section.is_about_noise


def pictured(sections: list[Section]) -> Iterator[pl.Series]:
    """For each picture of the report, the runs whose embeddings would do, the preferred first."""
    wanted = []
    for section in filter(is_pictured, sections):
        wanted.append(best_networks(picture_pool(section, sections)))
        wanted.append(best_networks(section, one_layer=True))
    if not all(map(is_pictured, sections)):
        wanted.append(best_networks(whole_store(sections)))
    return (seeds["run_id"] for runs in wanted for seeds in runs.partition_by("dataset"))


def tsne(section: Section, store: Store, notes: list[str]) -> Iterator[FigureSpec]:
    yield FigureSpec(
        name="tsne",
        title="t-SNE of the embeddings of each dataset's best single network on validation",
        caption=POINTS,
        drawing=TSNE,
        panels=samples(section, best_networks(section), store, notes),
    )


def samples(
    section: Section, runs: pl.DataFrame, store: Store, notes: list[str]
) -> dict[str, dict[str, Any]]:
    """For each dataset, the embeddings of the first seed that has them."""
    found = {}
    for (dataset,), seeds in runs.partition_by("dataset", as_dict=True).items():
        for run in seeds.select("run_id", "seed", "test_accuracy", name=NAME_OR_FIND).to_dicts():
            if arrays := read_artifact(store, run["run_id"], "embeddings"):
                drawn = _drawn(arrays, section.problems[dataset].dataset)
                found[section.heading(dataset)] = run | drawn
                break
        else:
            notes.append(
                f"There is no t-SNE of {seeds['model'][0]} on {dataset}, whose embeddings are not "
                "in the store. Launching its grid again makes them."
            )
    return found


def _drawn(arrays: dict[str, np.ndarray], dataset: Dataset) -> dict[str, Any]:
    """A sample from an older cache may have numbers where the catalogue has names."""
    count = len(arrays["labels"])
    points = np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int)
    names = CATALOGUE[dataset.name].class_names if dataset.origin == "built-in" else []
    return {
        "embeddings": arrays["embeddings"][points],
        "labels": arrays["labels"][points],
        "class_names": names or arrays["class_names"].tolist(),
        "test_hits": arrays["test_hits"],
    }
