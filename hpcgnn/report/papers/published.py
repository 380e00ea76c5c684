"""The two papers' own numbers, and where it is fair to show them."""

from functools import cache
from importlib.resources import files

import polars as pl

from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.info import Dataset
from hpcgnn.report.section import Section
from hpcgnn.train.settings import NOISE_KINDS

PAPERS = {
    "gnn-mlp": "Sejan et al., Mathematics, 2026, doi:10.3390/math14040680",
    "one-layer": "Sejan et al., Mathematics, 2023, doi:10.3390/math11173680",
}

IS_ONE_LAYER = pl.col("family") == "one-layer"

SCORED_TRAINING_NODES = (
    "The published scores of this table lie far above the same paper's Table 1 (90 against 75 on "
    "CiteSeer), which suggests that training nodes were scored. They are no target."
)
INCONSISTENT = (
    "The GNN+MLP paper disagrees with itself: its Table 4 exceeds the best of its Table 1 on "
    "Photo, CiteSeer and PubMed, and its Figure 2 differs from both."
)
UNDEFINED_SPREAD = "The papers do not define their ± values, so those are neither shown nor tested."
FEWER_LABELS = (
    "Most earlier methods had far fewer training labels, so the rows are not like for like."
)
OTHER_SIZES = "The published sizes differ from the files', and count edges now once and now twice."


@cache
def published_numbers() -> pl.DataFrame:
    """`paper`, `table`, `dataset`, `method`, `metric` and `value`, with scores in percent."""
    content = (files(__package__) / "published.csv").read_bytes()
    return pl.read_csv(content, schema_overrides={"value": pl.Float64})


def published(section: Section, paper: str, *tables: int) -> pl.DataFrame:
    """Those tables' numbers for the section's real datasets, under the names that it shows."""
    poses_their_problem = not section.settings.keys() & {"split", *NOISE_KINDS}
    real = {
        dataset.name: label
        for label, dataset in section.datasets.items()
        if poses_their_problem and _is_real(dataset)
    }
    return (
        published_numbers()
        .filter(pl.col("table").is_in(tables), pl.col("dataset").is_in(list(real)), paper=paper)
        .select(pl.col("dataset").replace(real), "method", "metric", published="value")
    )


def source(paper: str) -> str:
    return f"Published: {PAPERS[paper]}."


def _is_real(dataset: Dataset) -> bool:
    """PubMed can also be had as an npz file, which is known by its name and size."""
    if dataset.origin == "imported" and dataset.name == "pubmed":
        counts = ("nodes", "edges", "features", "classes")
        return all(getattr(dataset.size, n) == getattr(CATALOGUE["pubmed"].size, n) for n in counts)
    return dataset.origin == "built-in"
