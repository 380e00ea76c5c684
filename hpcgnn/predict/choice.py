"""Which of a store's results predicts. Only validation scores decide."""

import json
import shlex
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.spec import ENSEMBLE, RunSpec
from hpcgnn.store.layout import Store
from hpcgnn.store.runs import read_runs
from hpcgnn.train.settings import NOISE_KINDS

_COLUMNS = [
    *("run_id", "dataset_fingerprint", "model", "seed", "settings_json", "best_epoch"),
    *("val_accuracy", "val_macro_f1", "test_accuracy", "parameters", "finished_at", *NOISE_KINDS),
]


class Member(NamedTuple):
    run: RunSpec
    best_epoch: int


@dataclass(frozen=True, kw_only=True)
class Choice:
    members: list[Member]
    """The best on validation comes first."""
    val_accuracy: float
    test_accuracy: float

    def __str__(self) -> str:
        first, count = self.members[0].run, len(self.members)
        what = f"the ensemble of {count} models" if count > 1 else first.model
        return (
            f"{what} of seed {first.seed} "
            f"(validation {self.val_accuracy:.1%}, test {self.test_accuracy:.1%})"
        )


def choose(store: Store, dataset: Dataset, seed: int | None = None) -> Choice:
    """The best ensemble without noise, or failing any, the best run without noise."""
    runs = read_runs(store, _COLUMNS).filter(dataset_fingerprint=dataset.fingerprint)
    rows = {row["run_id"]: row for row in runs.iter_rows(named=True)}
    clean = runs.filter(*(pl.col(kind) == 0 for kind in NOISE_KINDS))
    clean = clean if seed is None else clean.filter(seed=seed)
    singles = clean.filter(pl.col("model") != ENSEMBLE).sort("finished_at")
    latest = json.loads(singles["settings_json"][-1]) if len(singles) else {}
    score = f"val_{latest.get('objective', 'accuracy')}"
    # An ensemble's settings are run ids, which depend on test labels, so it has no say in a tie.
    settings = pl.when(pl.col("model") != ENSEMBLE).then("settings_json")
    ranked = clean.sort(
        pl.col("model") != ENSEMBLE, -pl.col(score), "parameters", "seed", "model", settings
    )
    for row in ranked.iter_rows(named=True):
        ids = json.loads(row["settings_json"]).get("members", [row["run_id"]])
        members = [_member(rows[key], dataset) if key in rows else None for key in ids]
        if all(members):
            scores = {name: row[name] for name in ("val_accuracy", "test_accuracy")}
            return Choice(members=list(filter(None, members)), **scores)
    of_seed = "" if seed is None else f" and seed {seed}"
    options = ["--datasets", dataset.name, *["--seeds", str(seed)] * (seed is not None)]
    raise HpcgnnError(
        f"{store.root} holds no run without noise for the present data of {dataset.name}{of_seed}"
        f"{', whose layer is as it was' * bool(len(ranked))}. "
        f"Start with: hpcgnn launch --grid best {shlex.join([*options, '--out', str(store.root)])}"
    )


def _member(row: dict[str, Any], dataset: Dataset) -> Member | None:
    """None for a run that cannot be made again, because its layer's source has changed."""
    settings = json.loads(row["settings_json"]) | {"workers": 1}
    run = RunSpec.of(dataset, row["model"], row["seed"], settings)
    return Member(run, row["best_epoch"]) if run.run_id == row["run_id"] else None
