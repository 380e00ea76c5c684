"""What the plans asked for, as entries: one model on one problem, with a result for each seed."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hpcgnn.plan.record import Cell, Plan, SearchCell
from hpcgnn.plan.spec import ACROSS_MODELS, ENSEMBLE
from hpcgnn.plan.validation import Validation
from hpcgnn.registry import paper_settings, sees_edges, settings_in_use
from hpcgnn.report.problem import DEFAULTS, Problem
from hpcgnn.search.stored import best_trial
from hpcgnn.store.contents import Contents
from hpcgnn.train.settings import TASK_SETTINGS, Settings, describe_settings, written

FRUITLESS = "no trial finished"
"""It stands for the run of a study that ended without a choice."""


class Result(NamedTuple):
    seed: int
    run_id: str | None
    study: str | None = None
    trials_left: int = 0
    """Of its study. With a run as well, a time limit has cut the study short."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Entry:
    plan: Plan
    cell: Cell | SearchCell
    problem: Problem
    role: str
    """`main`, `ablation`, `noise`, `search`, or `trial`: a study's best with or without edges."""
    part: str = ""
    """Which of a search's results it is, unless its choice: `ensemble`, `with edges`, ..."""
    changes: dict[str, Any]
    """The experiment's settings that the model uses, besides the problem's."""
    departures: dict[str, Any]
    """Those of `changes` that do not merely spell out what the section has anyway."""
    results: list[Result]

    @property
    def trials(self) -> int | None:
        return self.cell.trials if isinstance(self.cell, SearchCell) else None

    @property
    def family(self) -> str:
        """The model's plain name."""
        if (self.cell.model, self.part) == (ACROSS_MODELS, ENSEMBLE):
            return ENSEMBLE
        return f"{self.cell.model} {self.part}".rstrip()

    @property
    def key(self) -> str:
        """Results are averaged only where this is equal."""
        if self.trials is None:
            return self.cell.config_id
        return f"{self.cell.config_id} {self.trials} {self.part}"

    @property
    def variant(self) -> tuple[str, bool, str]:
        """What it is, whatever the noise."""
        return self.family, self.trials is None, describe_settings(self.departures)


def entries_of(plan: Plan, contents: Contents) -> Iterator[Entry]:
    for cell in plan.cells:
        results = list(map(Result, cell.seeds, cell.run_ids, strict=True))
        yield _entry(plan, cell, cell.role, results)
    for search in plan.searches:
        choices = _entry(plan, search, "search", [])
        for part, results in _of_search(search, plan, contents).items():
            role = "search" if part in ("", ENSEMBLE) else "trial"
            yield replace(choices, role=role, part=part, results=results)


def launch_settings(plan: Plan) -> dict[str, Any]:
    """How the launch trains its models, without the settings that only spell out a default."""
    pairs = {(cell.model, cell.dataset) for cell in (*plan.cells, *plan.searches)}
    defaults = [DEFAULTS | paper_settings(*pair) for pair in pairs]
    return {
        name: value
        for name, value in plan.settings.items()
        if name not in TASK_SETTINGS
        if any(written(value) != written(default[name]) for default in defaults)
    }


def _entry(plan: Plan, cell: Cell | SearchCell, role: str, results: list[Result]) -> Entry:
    otherwise = paper_settings(cell.model, cell.dataset) | cell.defaults | plan.settings
    changes = {name: value for name, value in cell.changes.items() if name not in TASK_SETTINGS}
    if changes and isinstance(cell, Cell):
        used = settings_in_use(cell.model, Settings(**otherwise | cell.changes))
        changes = {name: value for name, value in changes.items() if name in used}
    return Entry(
        plan=plan,
        cell=cell,
        problem=Problem.of(plan.datasets[cell.dataset], otherwise | cell.changes),
        role=role,
        changes=changes,
        departures={
            name: value
            for name, value in changes.items()
            if written(value) != written(otherwise.get(name, DEFAULTS[name]))
        },
        results=results,
    )


def _of_search(cell: SearchCell, plan: Plan, contents: Contents) -> dict[str, list[Result]]:
    parts: dict[str, list[Result]] = defaultdict(list)
    for seed, study_id in zip(cell.seeds, cell.study_ids, strict=True):
        found = contents.conclusion(study_id, cell.trials)
        choice, ensemble = contents.choice(cell, seed), found.ensemble if found else None
        if found and not found.choice:
            choice = ensemble = f"{FRUITLESS} {study_id} {seed}"
        is_open = not found or contents.is_interim(study_id, cell.trials)
        left = cell.trials - contents.trials_spent(study_id, cell.trials) if is_open else 0
        parts[""].append(Result(seed, choice, study_id, left))
        if cell.has_ensemble:
            parts[ENSEMBLE].append(Result(seed, ensemble, study_id, left))
        if not found or cell.tuned_on not in (None, seed):
            continue
        study = contents.studies[study_id]
        fixed, sides = study.space["fixed"], defaultdict(list)
        for trial in study.complete(cell.trials):
            sides[sees_edges(trial.model, fixed | trial.settings)].append(trial)
        for has_edges, trials in sides.items():
            best = best_trial(trials, Validation.of(plan.datasets[cell.dataset], fixed, seed))
            parts["with edges" if has_edges else "without edges"].append(
                Result(seed, best.run_id, study_id)
            )
    return parts
