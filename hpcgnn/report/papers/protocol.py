"""Which launches follow the two papers, and so get their numbered tables and figures."""

from collections.abc import Mapping
from typing import Any

from hpcgnn.data.catalogue import CATALOGUE
from hpcgnn.data.info import Dataset
from hpcgnn.registry import ENCODERS, WIDTH_CLASSES
from hpcgnn.report.entries import Entry
from hpcgnn.train.settings import NOISE_KINDS, written

_GRIDS = ("paper", "full")
_MODELS = (*ENCODERS, "mlp", "one-layer")
_BUDGET = {"epochs", "patience", "precision"}
_CLASSES = {(key, written(value)) for row in WIDTH_CLASSES.values() for key, value in row.items()}


def follows_papers(entries: list[Entry], settings: Mapping[str, Any]) -> bool:
    """Their grids do, and so does a cut-down copy: their models, widths, datasets and splits."""

    def is_theirs(entry: Entry) -> bool:
        own = {**settings, **({} if entry.role == "ablation" else entry.departures)}
        return (
            entry.cell.model in _MODELS
            and not (entry.trials or entry.cell.label or entry.plan.title)
            and is_real(entry.problem.dataset)
            and not entry.problem.without(*NOISE_KINDS).changes
            and all(k in _BUDGET or (k, written(v)) in _CLASSES for k, v in own.items())
        )

    return entries[0].plan.grid in _GRIDS or all(map(is_theirs, entries))


def is_real(dataset: Dataset) -> bool:
    """PubMed can also be had as an npz file, which is known by its name and size."""
    if dataset.origin == "imported" and dataset.name == "pubmed":
        counts = ("nodes", "edges", "features", "classes")
        return all(getattr(dataset.size, n) == getattr(CATALOGUE["pubmed"].size, n) for n in counts)
    return dataset.origin == "built-in"
