"""Choosing among what a store holds: a study's trials, or all the runs of a dataset."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from hpcgnn.data.info import Dataset
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.plan.validation import Validation
from hpcgnn.search.selection import Candidate, choose, comparable_group
from hpcgnn.store.studies import StudyRecord, Trial
from hpcgnn.train.settings import NOISE_KINDS

COLUMNS = [
    *("run_id", "dataset_fingerprint", "model", "seed"),
    *("settings_json", "val_score", "parameters"),
]


def best_trial(trials: Sequence[Trial], validation: Validation, tolerance: float = 0) -> Trial:
    candidates = [
        Candidate(key=place, validation=validation, val_score=t.score, parameters=t.parameters)
        for place, t in enumerate(trials)
    ]
    return trials[choose(candidates, tolerance=tolerance).key]


def repeats_of(spec: StudySpec, record: StudyRecord) -> list[RunSpec]:
    """For a study that tunes once and has made its choice, that choice with each seed."""
    conclusion = record.final_conclusion(spec.search.trials)
    chosen = record.trial_of(conclusion.choice) if conclusion else None
    if not (spec.repeats and chosen):
        return []
    return list(map(spec.run(chosen.model, chosen.settings).with_seed, spec.repeats))


def best_first(
    runs: pl.DataFrame, dataset: Dataset, preferred: Mapping[str, Any], seed: int | None = None
) -> Iterator[str]:
    """The ids of the dataset's runs without noise: the choice, then the choice of the rest.

    All runs of one validation come before any of the next. `preferred` holds the dataset's default
    settings, and `runs` needs `COLUMNS`.
    """
    remaining = list(_candidates(runs, dataset, seed))
    while remaining:
        group = comparable_group(remaining, preferred)
        remaining = [other for other in remaining if other.validation != group[0].validation]
        while group:
            group.remove(choice := choose(group))
            yield choice.key


def _candidates(runs: pl.DataFrame, dataset: Dataset, seed: int | None) -> Iterator[Candidate[str]]:
    own = runs.filter(dataset_fingerprint=dataset.fingerprint)
    own = own if seed is None else own.filter(seed=seed)
    settings_of = {key: json.loads(text) for key, text in own["run_id", "settings_json"].rows()}
    # The order settles ties. Run ids depend on test labels, so it does not go by them.
    order = ("seed", "model", pl.col("settings_json").str.replace_all(r'"[0-9a-f]{20}"', ""))
    for row in own.sort(*order).iter_rows(named=True):
        members = settings_of[row["run_id"]].get("members", [])
        if not all(member in settings_of for member in members):
            continue
        sources = [settings_of[key] for key in members or [row["run_id"]]]
        if not any(settings.get(kind) for settings in sources for kind in NOISE_KINDS):
            yield Candidate(
                key=row["run_id"],
                validation=Validation.of(dataset, sources[0], row["seed"]),
                val_score=row["val_score"],
                parameters=row["parameters"],
                members=members,
            )
