"""The stored counts of each dataset's best result on its test nodes."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from hpcgnn.report.winners import tally
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs

_Z = 1.96


@dataclass(frozen=True)
class Diagnosis:
    model: str
    seeds: list[dict[str, Any]]
    """What `task.diagnostics` gave for each."""

    @property
    def classes(self) -> list[str]:
        return self.seeds[0]["classes"]

    @property
    def confusion(self) -> np.ndarray:
        """[true class, predicted class], summed over the seeds."""
        counts = np.zeros((len(self.classes),) * 2, np.int64)
        for seed in self.seeds:
            true, predicted, nodes = np.array(seed["confusion"], np.int64).reshape(-1, 3).T
            counts[true, predicted] += nodes
        return counts

    @property
    def has_curves(self) -> bool:
        return all("precision" in seed for seed in self.seeds)


def diagnoses(best: pl.DataFrame, store: Store) -> dict[str, Diagnosis]:
    """By dataset. Runs from before these counts were stored have none."""
    stored = read_runs(store, ["run_id", "test_diagnostics"], among=best["run_id"]).drop_nulls()
    found = best.join(stored, on="run_id", maintain_order="left")
    return {
        runs["dataset"][0]: Diagnosis(
            tally(runs["model"]), [json.loads(text) for text in runs["test_diagnostics"]]
        )
        for runs in found.partition_by("dataset")
    }


def wilson_interval(share: Any, nodes: Any) -> tuple[Any, Any]:
    """The 95% interval of a share of so many nodes. It takes numbers or arrays."""
    centre = share * nodes + _Z**2 / 2
    margin = _Z * np.sqrt(share * (1 - share) * nodes + _Z**2 / 4)
    return (centre - margin) / (nodes + _Z**2), (centre + margin) / (nodes + _Z**2)
