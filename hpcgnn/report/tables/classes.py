"""Precision, recall and F1 for each class of a user's graph."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from hpcgnn.report.diagnostics import Diagnosis
from hpcgnn.report.table import ReportTable, percent

POOLED = "The test nodes of all seeds are counted together."


def per_class(diagnoses: dict[str, Diagnosis]) -> Iterator[ReportTable]:
    if not diagnoses:
        return
    cells = pl.concat(_scores(dataset, found) for dataset, found in diagnoses.items())
    models = "; ".join(f"{found.model} on {dataset}" for dataset, found in diagnoses.items())
    yield ReportTable(
        name="per-class",
        title="The best result's test scores for each class, in percent",
        header=["Dataset", "Class", "Precision", "Recall", "F1", "Test nodes"],
        rows=[
            [dataset, name, *map(percent, scores), f"{nodes:,}"]
            for dataset, name, *scores, nodes in cells.iter_rows()
        ],
        label_columns=2,
        notes=[
            f"The result is {models}.",
            POOLED,
            "A class that is never predicted has no precision.",
        ],
        frame=cells,
    )


def _scores(dataset: str, found: Diagnosis) -> pl.DataFrame:
    counts = found.confusion
    hits, actual, called = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
    with np.errstate(invalid="ignore"):
        scores = {
            "precision": hits / called,
            "recall": hits / actual,
            "f1": 2 * hits / (actual + called),
        }
    return pl.DataFrame(
        {"dataset": dataset, "class": found.classes, **scores, "test_nodes": actual}
    ).fill_nan(None)
