"""A closer look at a user's graph: confusions, precision against recall, and calibration."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcgnn.report.diagnostics import Diagnosis
from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.tables.classes import POOLED

_DRAW = "hpcgnn.report.figures.draw_classes"


def of_classes(diagnoses: dict[str, Diagnosis]) -> Iterator[FigureSpec]:
    """`diagnoses` are by the dataset's heading."""
    yield FigureSpec(
        name="confusion-matrix",
        title="Which classes the best result confuses",
        caption=f"Numbers are test nodes, and colours their share of the true class. {POOLED}",
        drawing=f"{_DRAW}:confusion",
        panels={
            dataset: {"classes": found.classes, "counts": found.confusion}
            for dataset, found in diagnoses.items()
        },
    )
    curved = {dataset: found for dataset, found in diagnoses.items() if found.has_curves}
    yield FigureSpec(
        name="precision-recall",
        title="Precision against recall",
        caption="The curves show what other thresholds would give on the test nodes, as means over "
        "seeds, for the rarer of two classes or for up to eight of the rarest. A marker is the "
        "model's own decision, and a dotted line is the precision of guessing.",
        drawing=f"{_DRAW}:precision_recall",
        panels={dataset: curves for dataset, found in curved.items() if (curves := _curves(found))},
    )
    yield FigureSpec(
        name="calibration",
        title="Whether the probabilities can be trusted",
        caption="Test nodes are grouped by the probability that the model states. On the diagonal, "
        "that is how often it is right. Calibration is fitted on the validation nodes, as "
        f"hpcgnn predict does, and bars are 95% intervals. {POOLED}",
        drawing=f"{_DRAW}:calibration",
        panels={dataset: _bins(found) for dataset, found in curved.items()},
    )


def _curves(found: Diagnosis) -> list[dict[str, Any]]:
    by_class: dict[int, list[list[float]]] = {}
    for seed in found.seeds:
        for label, precision in seed["precision"]:
            by_class.setdefault(label, []).append(precision)
    counts = found.confusion
    actual, called = counts.sum(axis=1), counts.sum(axis=0)
    return [
        {
            "name": found.classes[label],
            "look": label,
            "precision": np.mean(curves, axis=0),
            "share": actual[label] / counts.sum(),
            "decision": counts[label, label] / np.array([actual[label], max(called[label], 1)]),
        }
        for label, curves in sorted(by_class.items())
    ]


def _bins(found: Diagnosis) -> dict[str, Any]:
    """Where two classes are about even, seeds may disagree on which is the rarer."""
    positive = found.seeds[0]["positive"]
    seeds = [seed["reliability"] for seed in found.seeds if seed["positive"] == positive]
    return {
        "class": None if positive is None else found.classes[positive],
        "as trained": np.sum([seed["raw"] for seed in seeds], axis=0),
        "calibrated": np.sum([seed["calibrated"] for seed in seeds], axis=0),
    }
