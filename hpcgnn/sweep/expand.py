"""From a grid and the command line's choices to the runs that they ask for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.store.plans import Cell, Plan
from hpcgnn.sweep.grid import Experiment, Grid
from hpcgnn.train.settings import PLACEMENT_SETTINGS, checked_settings
from hpcgnn.train.spec import RunSpec, check_model

MOST_RUNS = 100_000


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What replaces the grid's own lists and settings."""

    datasets: Sequence[str] | None = None
    models: Sequence[str] | None = None
    seeds: Sequence[int] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Work:
    plan: Plan
    runs: dict[str, RunSpec]
    """By id: a run with several roles stands once."""


@dataclass(frozen=True, kw_only=True)
class _Part:
    """An experiment with nothing left to inherit."""

    experiment: Experiment
    datasets: list[str]
    models: list[str]
    seeds: list[int]
    axes: dict[str, list[Any]]

    @property
    def size(self) -> int:
        points = prod(len(values) for values in self.axes.values())
        return len(self.datasets) * len(self.models) * len(self.seeds) * points

    def changes(self) -> Iterator[dict[str, Any]]:
        for values in product(*self.axes.values()):
            yield dict(zip(self.axes, values, strict=True))


def expand(grid: Grid, selection: Selection, find_dataset: Callable[[str], Dataset]) -> Work:
    fixed = checked_settings(selection.settings)
    base = grid.settings | fixed
    parts = [_resolve(experiment, grid, selection) for experiment in grid.experiments]
    if (size := sum(part.size for part in parts)) > MOST_RUNS:
        raise HpcgnnError(f"The grid holds {size:,} runs; a launch takes {MOST_RUNS:,} at most.")
    names = dict.fromkeys(name for part in parts if part.models for name in part.datasets)
    datasets = {name: find_dataset(name) for name in names}

    cells, runs = [], {}
    for part in parts:
        for name, model, changes in product(part.datasets, part.models, part.changes()):
            specs = [RunSpec.of(datasets[name], model, seed, base | changes) for seed in part.seeds]
            runs.update({spec.run_id: spec for spec in specs})
            cell = Cell(
                experiment=part.experiment.name,
                role=part.experiment.role,
                dataset=name,
                model=model,
                changes=_science(changes),
                config_id=specs[0].config_id,
                seeds=part.seeds,
                run_ids=[spec.run_id for spec in specs],
            )
            cells.append(cell)
    return Work(Plan(grid=grid.name, settings=_science(base), datasets=datasets, cells=cells), runs)


def _resolve(experiment: Experiment, grid: Grid, selection: Selection) -> _Part:
    datasets = selection.datasets or experiment.datasets or grid.datasets
    if not datasets:
        raise HpcgnnError(f"The grid {grid.name} names no datasets. Add them, or pass --datasets.")
    own = {name: [value] for name, value in experiment.settings.items()}
    axes = grid.vary | own | experiment.vary
    return _Part(
        experiment=experiment,
        datasets=list(dict.fromkeys(datasets)),
        models=list(dict.fromkeys(_models(experiment, grid, selection.models))),
        seeds=list(dict.fromkeys(selection.seeds or experiment.seeds or grid.seeds or [0])),
        axes={name: values for name, values in axes.items() if name not in selection.settings},
    )


def _models(experiment: Experiment, grid: Grid, chosen: Sequence[str] | None) -> list[str]:
    """Chosen models keep to the experiments that list them, and new ones join the grid's list.

    So `--models gcn` does not put a GCN in the place of the only-MLP ablation.
    """
    listed = experiment.models or grid.models or []
    for model in chosen or listed:
        check_model(model)
    if not chosen:
        if not listed:
            raise HpcgnnError(f"The grid {grid.name} names no models. Add them, or pass --models.")
        return listed
    placed = {model for other in grid.experiments for model in other.models or grid.models or []}
    takes_new = not experiment.models or all(other.models for other in grid.experiments)
    return [model for model in chosen if model in listed or (takes_new and model not in placed)]


def _science(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in PLACEMENT_SETTINGS}
