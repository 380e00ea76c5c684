"""From a grid and the command line's choices to the runs that they ask for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.grid import Experiment, Grid, checked_with_trials
from hpcgnn.plan.search import Search, StudySpec
from hpcgnn.plan.spec import RunSpec, check_model
from hpcgnn.store.plans import Cell, Plan, Role, SearchCell
from hpcgnn.train.settings import NOISE_KINDS, science, written

MOST_RUNS = 100_000


@dataclass(frozen=True, kw_only=True)
class Selection:
    """What replaces the grid's own lists and settings."""

    datasets: Sequence[str] | None = None
    models: Sequence[str] | None = None
    seeds: Sequence[int] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)

    def options(self) -> list[str]:
        lists = {"datasets": self.datasets, "models": self.models, "seeds": self.seeds}
        return [
            *(f"--{name}={','.join(map(str, values))}" for name, values in lists.items() if values),
            *(f"--set={name}={written(value)}" for name, value in self.settings.items()),
        ]


@dataclass(frozen=True)
class Work:
    plan: Plan
    runs: dict[str, RunSpec]
    """By id: a run with several roles stands once."""
    studies: dict[tuple[str, int], StudySpec]
    """By id and budget."""
    pictured: set[str]
    """The runs that keep sampled embeddings: the first seed of each model that could be best."""


@dataclass(frozen=True, kw_only=True)
class _Part:
    """An experiment with nothing left to inherit."""

    experiment: Experiment
    datasets: list[str]
    models: list[str]
    seeds: list[int]
    axes: dict[str, list[Any]]
    search: Search | None

    @property
    def size(self) -> int:
        points = prod(len(values) for values in self.axes.values())
        points *= self.search.trials if self.search else 1
        return len(self.datasets) * len(self.models) * len(self.seeds) * points

    @property
    def role(self) -> Role:
        varies_noise = any(len(self.axes.get(kind, ())) > 1 for kind in NOISE_KINDS)
        return self.experiment.role or ("noise" if varies_noise else "main")

    def changes(self) -> Iterator[dict[str, Any]]:
        for values in product(*self.axes.values()):
            yield dict(zip(self.axes, values, strict=True))


class _Point(NamedTuple):
    """One combination of a part's lists, which every seed runs."""

    part: _Part
    dataset: Dataset
    models: tuple[str, ...]
    changes: dict[str, Any]
    settings: dict[str, Any]

    def cell(self, model: str, config_id: str) -> dict[str, Any]:
        """The fields that both kinds of cell have."""
        return {
            "experiment": self.part.experiment.name,
            "dataset": self.dataset.name,
            "model": model,
            "changes": science(self.changes),
            "config_id": config_id,
            "seeds": self.part.seeds,
        }


def expand(grid: Grid, selection: Selection, find_dataset: Callable[[str], Dataset]) -> Work:
    selection = replace(selection, settings=checked_with_trials(selection.settings))
    base = {**grid.settings, **selection.settings}
    parts = [_resolve(experiment, grid, selection) for experiment in grid.experiments]
    if base.pop("trials", None) and not any(part.search for part in parts):
        raise HpcgnnError(f"trials is the budget of a search, and {grid.name} holds none.")
    if (size := sum(part.size for part in parts)) > MOST_RUNS:
        raise HpcgnnError(f"The grid holds {size:,} runs; a launch takes {MOST_RUNS:,} at most.")
    names = dict.fromkeys(name for part in parts if part.models for name in part.datasets)
    datasets = {name: find_dataset(name) for name in names}

    plan = Plan(grid=grid.name, settings=science(base), datasets=datasets, cells=[], searches=[])
    work = Work(plan, runs={}, studies={}, pictured=set())
    for part in parts:
        across = part.search and part.search.across_models and part.models
        groups = [tuple(part.models)] if across else [(model,) for model in part.models]
        for name, models, changes in product(part.datasets, groups, part.changes()):
            point = _Point(part, datasets[name], models, changes, base | changes)
            if part.search:
                _add_studies(work, point, part.search)
            else:
                _add_runs(work, point)
    return work


def _add_runs(work: Work, point: _Point) -> None:
    (model,), role = point.models, point.part.role
    specs = [RunSpec.of(point.dataset, model, seed, point.settings) for seed in point.part.seeds]
    _try_plug_in(specs[0])
    work.runs.update({spec.run_id: spec for spec in specs})
    run_ids = [spec.run_id for spec in specs]
    work.plan.cells.append(
        Cell(**point.cell(model, specs[0].config_id), role=role, run_ids=run_ids)
    )
    if role == "main" or (role == "noise" and not any(map(point.changes.get, NOISE_KINDS))):
        work.pictured.add(min(specs, key=lambda spec: spec.seed).run_id)


def _add_studies(work: Work, point: _Point, search: Search) -> None:
    seeds = point.part.seeds
    specs = [
        StudySpec(
            dataset=point.dataset,
            models=point.models,
            seed=seed,
            settings={k: v for k, v in point.settings.items() if k not in search.space},
            search=search,
            is_pictured=seed == min(seeds) and (search.across_models or not work.runs),
        )
        for seed in seeds
    ]
    for spec in specs:
        _ = spec.typical_run  # refuses a bad seed or split before anything trains
        work.studies[spec.study_id, search.trials] = spec
    for model in specs[0].plug_ins:
        _try_plug_in(specs[0].run(model, {}), any_width="hidden" in search.space)
    cell = SearchCell(
        **point.cell(specs[0].label, specs[0].config_id),
        trials=search.trials,
        has_ensemble=search.ensemble > 0,
        study_ids=[spec.study_id for spec in specs],
    )
    work.plan.searches.append(cell)


def _try_plug_in(run: RunSpec, *, any_width: bool = False) -> None:
    if run.plug_in:
        # Only a plug-in makes planning need torch.
        from hpcgnn.train.foreign_layers import try_layer

        for width in {None} if any_width else set(run.settings.hidden):
            try_layer(run.model, run.settings.layer_args, width)


def _resolve(experiment: Experiment, grid: Grid, selection: Selection) -> _Part:
    datasets = selection.datasets or experiment.datasets or grid.datasets
    if not datasets:
        raise HpcgnnError(f"The grid {grid.name} names no datasets. Add them, or pass --datasets.")
    own = {name: [value] for name, value in experiment.settings.items() if name != "trials"}
    axes = grid.vary | own | experiment.vary
    if search := experiment.search or grid.search:
        settings = {**grid.settings, **experiment.settings, **selection.settings}
        fixed = axes.keys() | selection.settings.keys()
        space = {name: entry for name, entry in search.space.items() if name not in fixed}
        search = search.model_copy(
            update={"space": space, "trials": settings.get("trials", search.trials)}
        )
    elif "trials" in experiment.settings:
        raise HpcgnnError(f"trials is the budget of a search, and {experiment.name} holds none.")
    return _Part(
        experiment=experiment,
        datasets=list(dict.fromkeys(datasets)),
        models=list(dict.fromkeys(_models(experiment, grid, selection.models))),
        seeds=list(dict.fromkeys(selection.seeds or experiment.seeds or grid.seeds or [0])),
        axes={name: values for name, values in axes.items() if name not in selection.settings},
        search=search,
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
