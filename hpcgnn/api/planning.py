"""What a grid asks for, and what of it a store still lacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from hpcgnn.cluster.machine import Machine
from hpcgnn.cluster.placement import Placer
from hpcgnn.data.cache import DataCache
from hpcgnn.plan.expand import Overrides, Sweep, expand
from hpcgnn.plan.grid import Grid, load_grid
from hpcgnn.plan.search import StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.report.collect import RUN_COLUMNS, collect
from hpcgnn.report.figures.embeddings import pictured
from hpcgnn.search.stored import repeats_of
from hpcgnn.store.artifacts import read_artifact
from hpcgnn.store.contents import STATUS_COLUMNS, Contents, Tally
from hpcgnn.store.layout import Store
from hpcgnn.store.plans import read_plans
from hpcgnn.train.ranges import ABOVE_ZERO, checked_number


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The work that a grid asks for, beside what the store holds of it."""

    grid: Grid
    overrides: Overrides
    sweep: Sweep
    store: Store
    contents: Contents
    retry_failed: bool
    grid_option: str
    """The grid's name or path, as it was given."""
    time_budget: float | None = None
    """The minutes after which it stops, and each study chooses among its finished trials."""

    def __post_init__(self) -> None:
        if self.time_budget is not None:
            checked_number("The time budget in minutes", self.time_budget, float, ABOVE_ZERO)

    @property
    def options(self) -> list[str]:
        """The same launch on a command line."""
        options = [f"--grid={self.grid_option}", *self.overrides.options()]
        options += [f"--out={self.store.root}"]
        options += [f"--time-budget={self.time_budget}"] if self.time_budget else []
        return [*options, "--retry-failed"] if self.retry_failed else options

    def refreshed(self) -> Self:
        return replace(self, contents=Contents.of(self.store, [self.sweep.plan], STATUS_COLUMNS))

    @cached_property
    def runs(self) -> dict[str, RunSpec]:
        """By id: the grid's own, and those that repeat a study's choice with other seeds."""
        runs = dict(self.sweep.runs)
        for (study_id, budget), study in self.sweep.studies.items():
            if self.contents.conclusion(study_id, budget):
                repeats = repeats_of(study, self.contents.studies[study_id])
                runs |= {run.run_id: run for run in repeats}
        return runs

    @property
    def to_train(self) -> list[RunSpec]:
        return [
            spec
            for run_id, spec in self.runs.items()
            if self.contents.needs_training(run_id, retry_failed=self.retry_failed)
        ]

    @property
    def to_search(self) -> list[StudySpec]:
        studies = self.sweep.studies.items()
        return [
            spec
            for key, spec in studies
            if self.contents.conclusion(*key) is None or self.contents.is_interim(*key)
        ]

    @property
    def interim(self) -> list[StudySpec]:
        """Those studies to search that have chosen among the trials which time allowed."""
        return [spec for key, spec in self.sweep.studies.items() if self.contents.is_interim(*key)]

    @property
    def fruitless(self) -> list[StudySpec]:
        """The studies that spent their budget without one finished trial."""
        endings = (
            (self.contents.conclusion(*key), spec) for key, spec in self.sweep.studies.items()
        )
        return [spec for conclusion, spec in endings if conclusion and not conclusion.choice]

    @property
    def to_picture(self) -> list[RunSpec]:
        """Finished runs to train again, for the embeddings that the store's report lacks."""
        specs = dict(self.runs)
        for (study_id, budget), study in self.sweep.studies.items():
            if record := self.contents.studies.get(study_id):
                specs |= {t.run_id: study.run(t.model, t.settings) for t in record.complete(budget)}
        plans = [*read_plans(self.store), self.sweep.plan]
        by_seed = pictured(collect(plans, Contents.of(self.store, plans, RUN_COLUMNS)))
        return [
            specs[run_ids[0]]
            for run_ids in by_seed
            if run_ids[0] in specs
            and not any(read_artifact(self.store, key, "embeddings") for key in run_ids)
        ]

    @property
    def at_once(self) -> int:
        """How many workers could train side by side."""
        studies = self.sweep.studies.values()
        trials = sum(s.search.parallel * s.typical_run.settings.workers for s in studies)
        return trials + sum(run.settings.workers for run in self.sweep.runs.values())

    def placer(self, machines: list[Machine]) -> Placer:
        """How the missing runs would lie on these machines. Refuses those that never could."""
        trials = [study.typical_run for study in self.to_search]
        return Placer(machines, self.to_train, self.at_once, trials)

    @property
    def tally(self) -> Tally:
        return self.contents.tally(self.runs)

    @property
    def is_complete(self) -> bool:
        return self.tally.done == len(self.runs) and not (self.to_search or self.fruitless)

    @property
    def is_usable(self) -> bool:
        """Complete, or else short only of the trials for which the time budget had no room."""
        cut_short = len(self.interim) if self.time_budget and not self.contents.failures else 0
        has_choices = len(self.to_search) == cut_short and not self.fruitless
        return self.tally.done == len(self.runs) and has_choices


def plan(
    grid: str | Path | Grid,
    *,
    datasets: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Path | str = "results",
    retry_failed: bool = False,
    time_budget: float | None = None,
) -> Launch:
    """Check and expand a grid. Nothing is downloaded, and nothing is written to the store."""
    overrides = Overrides(datasets=datasets, models=models, seeds=seeds, settings=settings or {})
    loaded = grid if isinstance(grid, Grid) else load_grid(grid)
    sweep, store = expand(loaded, overrides, DataCache.default()), Store.at(out)
    return Launch(
        grid=loaded,
        overrides=overrides,
        sweep=sweep,
        store=store,
        contents=Contents.of(store, [sweep.plan], STATUS_COLUMNS),
        retry_failed=retry_failed,
        grid_option=grid.name if isinstance(grid, Grid) else str(grid),
        time_budget=time_budget,
    )
