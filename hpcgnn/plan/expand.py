"""From a grid and the command line's choices to the runs that they ask for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

from hpcgnn.data.cache import DataCache
from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.defaults import DataDefaults
from hpcgnn.plan.grid import Experiment, Grid, checked_with_launch_settings, of_runs
from hpcgnn.plan.record import Cell, Plan, Role, SearchCell
from hpcgnn.plan.search import Search, StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import check_model
from hpcgnn.train.settings import NOISE_KINDS, science, written

MOST_RUNS = 100_000


@dataclass(frozen=True, kw_only=True)
class Overrides:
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
class Sweep:
    """A plan, with the runs and studies whose ids it lists."""

    plan: Plan
    runs: dict[str, RunSpec]
    """By id: a run with several roles stands once."""
    studies: dict[tuple[str, int], StudySpec]
    """By id and budget."""
    pictured: set[str]
    """The runs that keep sampled embeddings: the first seed of each model that could be best."""
    notes: list[str]
    """Each default that the data decided, with its reason."""


@dataclass(frozen=True, kw_only=True)
class _Part:
    """An experiment with nothing left to inherit."""

    experiment: Experiment
    datasets: list[str]
    models: list[str]
    seeds: list[int]
    axes: dict[str, list[Any]]
    search: Search | None
    follows_data: bool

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
    """One combination of a part's lists, for the seeds that share its defaults."""

    part: _Part
    dataset: Dataset
    models: tuple[str, ...]
    changes: dict[str, Any]
    defaults: dict[str, Any]
    settings: dict[str, Any]
    seeds: list[int]

    def cell(self, model: str, config_id: str) -> dict[str, Any]:
        """The fields that both kinds of cell have."""
        return {
            "experiment": self.part.experiment.name,
            "dataset": self.dataset.name,
            "model": model,
            "changes": science(self.changes),
            "config_id": config_id,
            "seeds": self.seeds,
            "defaults": self.defaults,
        }


def expand(
    grid: Grid, overrides: Overrides, data: DataCache, known: Mapping[str, Dataset] | None = None
) -> Sweep:
    """`known` says what some datasets' names mean, in place of the cache."""
    overrides = replace(overrides, settings=checked_with_launch_settings(overrides.settings))
    asked = {**grid.settings, **overrides.settings}
    base = of_runs(asked)
    parts = [_resolve(experiment, grid, overrides) for experiment in grid.experiments]
    if "trials" in asked and not any(part.search for part in parts):
        raise HpcgnnError(f"trials is the budget of a search, and {grid.name} holds none.")
    if (size := sum(part.size for part in parts)) > MOST_RUNS:
        raise HpcgnnError(f"The grid holds {size:,} runs; a launch takes {MOST_RUNS:,} at most.")
    names = dict.fromkeys(name for part in parts if part.models for name in part.datasets)
    datasets = {name: (known or {}).get(name) or data.find(name) for name in names}
    defaults = {name: DataDefaults(dataset, data.labels) for name, dataset in datasets.items()}

    plan = Plan(grid=grid.name, settings=science(base), datasets=datasets, cells=[], searches=[])
    sweep = Sweep(plan, runs={}, studies={}, pictured=set(), notes=[])
    for part in parts:
        across = part.search and part.search.across_models and part.models
        groups = [tuple(part.models)] if across else [(model,) for model in part.models]
        for name, models, changes in product(part.datasets, groups, part.changes()):
            for own, seeds in _settle(sweep, part, defaults[name], base | changes).items():
                settings = dict(own) | base | changes
                point = _Point(part, datasets[name], models, changes, dict(own), settings, seeds)
                if part.search:
                    _add_studies(sweep, point, part.search)
                else:
                    _add_runs(sweep, point)
    return sweep


def _settle(
    sweep: Sweep, part: _Part, defaults: DataDefaults, settings: dict[str, Any]
) -> dict[tuple[tuple[str, Any], ...], list[int]]:
    """The part's seeds by the defaults that they get, which the sweep notes."""
    if not part.follows_data:
        return {(): part.seeds}
    taken = {*settings, *(part.search.space if part.search else ())}
    groups: dict[tuple[tuple[str, Any], ...], list[int]] = {}
    for seed in part.seeds:
        own = {k: v for k, v in defaults.settle(settings, seed).items() if k not in taken}
        values = tuple((name, default.value) for name, default in own.items())
        if values not in groups:
            sweep.notes.extend(note for note in defaults.explain(own) if note not in sweep.notes)
        groups.setdefault(values, []).append(seed)
    return groups


def _add_runs(sweep: Sweep, point: _Point) -> None:
    (model,), role = point.models, point.part.role
    first = RunSpec.of(point.dataset, model, point.seeds[0], point.settings)
    specs = [first.with_seed(seed) for seed in point.seeds]
    _try_plug_in(first)
    sweep.runs.update({spec.run_id: spec for spec in specs})
    run_ids = [spec.run_id for spec in specs]
    sweep.plan.cells.append(
        Cell(**point.cell(model, specs[0].config_id), role=role, run_ids=run_ids)
    )
    if role == "main" or (role == "noise" and not any(map(point.changes.get, NOISE_KINDS))):
        sweep.pictured.add(min(specs, key=lambda spec: spec.seed).run_id)


def _add_studies(sweep: Sweep, point: _Point, search: Search) -> None:
    seeds = point.seeds
    specs = [
        StudySpec(
            dataset=point.dataset,
            models=point.models,
            seed=seed,
            settings={k: v for k, v in point.settings.items() if k not in search.space},
            search=search,
            is_pictured=seed == min(seeds) and (search.across_models or not sweep.runs),
        )
        for seed in seeds
    ]
    for spec in specs:
        _ = spec.typical_run  # refuses a bad seed or split before anything trains
        sweep.studies[spec.study_id, search.trials] = spec
    for model in specs[0].plug_ins:
        _try_plug_in(specs[0].run(model, {}), any_width="hidden" in search.space)
    cell = SearchCell(
        **point.cell(specs[0].label, specs[0].config_id),
        trials=search.trials,
        has_ensemble=search.ensemble > 0,
        study_ids=[spec.study_id for spec in specs],
    )
    sweep.plan.searches.append(cell)


def _try_plug_in(run: RunSpec, *, any_width: bool = False) -> None:
    if run.plug_in:
        # Only a plug-in makes planning need torch.
        from hpcgnn.train.foreign_layers import try_layer

        for width in {None} if any_width else set(run.settings.hidden):
            try_layer(run.model, run.settings.layer_args, width)


def _resolve(experiment: Experiment, grid: Grid, overrides: Overrides) -> _Part:
    datasets = overrides.datasets or experiment.datasets or grid.datasets
    if not datasets:
        raise HpcgnnError(f"The grid {grid.name} names no datasets. Add them, or pass --datasets.")
    own = {name: [value] for name, value in of_runs(experiment.settings).items()}
    axes = grid.vary | own | experiment.vary
    settings = {**grid.settings, **experiment.settings, **overrides.settings}
    if search := experiment.search or grid.search:
        fixed = axes.keys() | overrides.settings.keys()
        space = {name: entry for name, entry in search.space.items() if name not in fixed}
        search = search.model_copy(
            update={"space": space, "trials": settings.get("trials", search.trials)}
        )
    elif "trials" in experiment.settings:
        raise HpcgnnError(f"trials is the budget of a search, and {experiment.name} holds none.")
    return _Part(
        experiment=experiment,
        datasets=list(dict.fromkeys(datasets)),
        models=list(dict.fromkeys(_models(experiment, grid, overrides.models))),
        seeds=list(dict.fromkeys(overrides.seeds or experiment.seeds or grid.seeds or [0])),
        axes={name: values for name, values in axes.items() if name not in overrides.settings},
        search=search,
        follows_data=settings.get("data_defaults", True),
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
