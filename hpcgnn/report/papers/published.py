"""The two papers' own numbers, and where it is fair to show them."""

from functools import cache
from importlib.resources import files

import polars as pl

from hpcgnn.report.papers.protocol import is_real
from hpcgnn.report.section import Section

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
    "Most earlier methods had far fewer training labels, so the rows are not like for like, "
    "and none is in bold."
)
OTHER_SIZES = "The published sizes differ from the files', and count edges now once and now twice."


@cache
def published_numbers() -> pl.DataFrame:
    """`paper`, `table`, `dataset`, `method`, `metric` and `value`, with scores in percent."""
    content = (files(__package__) / "published.csv").read_bytes()
    return pl.read_csv(content, schema_overrides={"value": pl.Float64})


def published(section: Section, paper: str, *tables: int) -> pl.DataFrame:
    """Those tables' numbers for the section's real datasets, under the names that it shows."""
    real = {
        problem.dataset.name: label
        for label, problem in section.problems.items()
        if section.follows_papers and not problem.as_run.changes and is_real(problem.dataset)
    }
    return (
        published_numbers()
        .filter(pl.col("table").is_in(tables), pl.col("dataset").is_in(list(real)), paper=paper)
        .select(pl.col("dataset").replace(real), "method", "metric", published="value")
    )


def source(paper: str) -> str:
    return f"Published: {PAPERS[paper]}."
