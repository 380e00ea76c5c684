"""What a store holds of what was asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import polars as pl

from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.record import Plan, SearchCell
from hpcgnn.plan.spec import run_id_of
from hpcgnn.store.failures import Failure, latest_failures
from hpcgnn.store.layout import Store
from hpcgnn.store.plans import read_plans
from hpcgnn.store.runs import read_runs
from hpcgnn.store.studies import Conclusion, StudyRecord, read_studies

STATUS_COLUMNS = ("val_baseline",)
"""What it takes to say how a study stands."""


class Tally(NamedTuple):
    done: int
    failed: int
    missing: int


@dataclass(frozen=True)
class Contents:
    runs: pl.DataFrame
    """The finished runs' ids, and any other columns that were asked for."""
    finished: set[str]
    failures: dict[str, Failure]
    """The latest failure of each run that is still wanted."""
    studies: dict[str, StudyRecord]
    repeats: dict[tuple[str, int], str] = field(default_factory=dict)
    """By the run that a study chose and a seed, the run that repeats it with that seed."""

    @classmethod
    def of(cls, store: Store, plans: Iterable[Plan], columns: Sequence[str] = ()) -> Self:
        asked: set[str] = set()
        studies: dict[str, StudyRecord] = {}
        stored, tuned_once = read_studies(store), []
        for plan in plans:
            asked |= plan.run_ids
            studies |= {key: stored[key] for key in stored.keys() & plan.study_ids}
            tuned_once += [cell for cell in plan.searches if cell.tuned_on is not None]
        repeats = _repeats(store, tuned_once, studies)
        asked.update(repeats.values())
        for study in studies.values():
            asked |= {t.run_id for t in study.trials if t.state in ("asked", "complete")}
            asked.update(*(conclusion.run_ids for conclusion in study.conclusions))
        runs = read_runs(store, ["run_id", *columns], among=asked)
        finished = set(runs["run_id"])
        failures = {
            run_id: failure
            for run_id, failure in latest_failures(store).items()
            if run_id in asked and run_id not in finished
        }
        return cls(runs, finished, failures, studies, repeats)

    def tally(self, run_ids: Iterable[str]) -> Tally:
        asked = set(run_ids)
        done, failed = len(asked & self.finished), len(asked & self.failures.keys())
        return Tally(done, failed, len(asked) - done - failed)

    def needs_training(self, run_id: str, *, retry_failed: bool) -> bool:
        """A diverged run would only diverge again. Other failures may have passed."""
        failure = self.failures.get(run_id)
        is_settled = failure is not None and failure.kind == "diverged" and not retry_failed
        return run_id not in self.finished and not is_settled

    def trials_spent(self, study_id: str, budget: int) -> int:
        return self.studies[study_id].spent(budget) if study_id in self.studies else 0

    def conclusion(self, study_id: str, budget: int) -> Conclusion | None:
        """How the study ended at this budget, provided that the store has the runs it names."""
        found = self.studies[study_id].conclusion(budget) if study_id in self.studies else None
        return found if found and found.run_ids <= self.finished else None

    def is_interim(self, study_id: str, budget: int) -> bool:
        found = self.conclusion(study_id, budget)
        return found is not None and found.is_interim

    def choice(self, cell: SearchCell, seed: int) -> str | None:
        """The run that stands for a search at one seed, once its study has chosen."""
        found = self.conclusion(cell.study_ids[cell.seeds.index(seed)], cell.trials)
        if not (found and found.choice):
            return None
        return found.choice if cell.tuned_on is None else self.repeats[found.choice, seed]


def _repeats(
    store: Store, cells: list[SearchCell], studies: dict[str, StudyRecord]
) -> dict[tuple[str, int], str]:
    seeds: dict[str, list[int]] = {}
    for cell in cells:
        study = studies.get(cell.study_ids[0])
        if study and (found := study.conclusion(cell.trials)) and found.choice:
            seeds.setdefault(found.choice, []).extend(cell.seeds)
    rows = read_runs(store, ["run_id", "config_id"], among=seeds).rows() if seeds else []
    return {(key, seed): run_id_of(config, seed) for key, config in rows for seed in seeds[key]}


def required_plans(store: Store) -> list[Plan]:
    plans = read_plans(store)
    if not plans:
        raise HpcgnnError(
            f"Nothing has been launched into {store.root}. Name another folder, or start with "
            "`hpcgnn launch --grid demo`."
        )
    return plans
