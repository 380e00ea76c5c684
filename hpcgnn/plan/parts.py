"""What each model of each experiment takes from the grid, its definition and the command line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

from hpcgnn.errors import HpcgnnError, unknown_name
from hpcgnn.plan.arguments import folded, is_argument, names_in, setting_of
from hpcgnn.plan.grid import Definition, Experiment, Grid, of_runs
from hpcgnn.plan.record import Role
from hpcgnn.plan.search import Search
from hpcgnn.plan.spec import ACROSS_MODELS
from hpcgnn.registry import MODELS, check_model, is_plug_in
from hpcgnn.train.plug_ins import misnamed
from hpcgnn.train.settings import NOISE_KINDS, written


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


@dataclass(frozen=True, kw_only=True)
class Part:
    """One model of an experiment, or all those of a search across models, on one dataset."""

    experiment: Experiment
    dataset: str
    models: tuple[str, ...]
    label: str | None
    named: list[str]
    """The settings that the label stands for."""
    seeds: list[int]
    base: dict[str, Any]
    """The settings of the whole launch."""
    axes: dict[str, list[Any]]
    search: Search | None
    follows_data: bool

    @property
    def size(self) -> int:
        points, seeds = prod(len(values) for values in self.axes.values()), len(self.seeds)
        if self.search and self.search.tune_on_seed is not None:
            return points * (self.search.trials + seeds)
        return points * seeds * (self.search.trials if self.search else 1)

    @property
    def role(self) -> Role:
        varies_noise = any(len(self.axes.get(kind, ())) > 1 for kind in NOISE_KINDS)
        return self.experiment.role or ("noise" if varies_noise else "main")

    def changes(self) -> Iterator[dict[str, Any]]:
        for values in product(*self.axes.values()):
            yield folded(dict(zip(self.axes, values, strict=True)), self.base)


def launch_settings(grid: Grid, overrides: Overrides) -> dict[str, Any]:
    return folded(of_runs(folded(grid.settings) | dict(overrides.settings)))


def parts_of(grid: Grid, overrides: Overrides) -> Iterator[Part]:
    can_search = grid.search or any(definition.space for definition in grid.define.values())
    searches = [experiment.search or can_search for experiment in grid.experiments]
    if "trials" in {**grid.settings, **overrides.settings} and not any(searches):
        raise HpcgnnError(f"trials is the budget of a search, and {grid.name} holds none.")
    for experiment, has_search in zip(grid.experiments, searches, strict=True):
        if "trials" in experiment.settings and not has_search:
            raise HpcgnnError(
                f"trials is the budget of a search, and {experiment.name} holds none."
            )
        datasets = overrides.datasets or experiment.datasets or grid.datasets
        if not datasets:
            raise HpcgnnError(
                f"The grid {grid.name} names no datasets. Add them, or pass --datasets."
            )
        names = tuple(dict.fromkeys(_models(experiment, grid, overrides.models)))
        search = experiment.search or grid.search
        groups = [names] if search and search.across_models and names else [(n,) for n in names]
        for dataset, group in product(dict.fromkeys(datasets), groups):
            yield _part(grid, experiment, overrides, dataset, group)


def _part(
    grid: Grid, experiment: Experiment, overrides: Overrides, dataset: str, names: tuple[str, ...]
) -> Part:
    """`--set` comes first, then the model's definition, then the experiment, then the grid."""
    search, own, label = experiment.search or grid.search, Definition(), None
    definitions = [grid.define.get(name, own) for name in names]
    if search and search.across_models:
        label = grid.names.get(ACROSS_MODELS)
        for name, definition in zip(names, definitions, strict=True):
            if definition.settings or definition.space:
                raise HpcgnnError(
                    f"{name} has settings of its own, so it cannot join a search across models."
                )
    else:
        own = definitions[0]
        label = grid.names.get(names[0], names[0] if names[0] in grid.define else None)

    def single(settings: Mapping[str, Any]) -> dict[str, list[Any]]:
        return {name: [value] for name, value in of_runs(settings).items()}

    axes = grid.vary | single(experiment.settings) | experiment.vary
    fixed = {*axes, *names_in(experiment.settings), *names_in(own.settings)}
    space = {k: v for k, v in (search.space if search else {}).items() if k not in fixed}
    space |= own.space
    taken = {*own.space, *names_in(own.settings)}
    axes = {name: values for name, values in axes.items() if name not in taken}
    named = of_runs(own.settings).keys() - map(setting_of, filter(is_argument, axes))
    axes |= single(own.settings)

    def is_set(name: str) -> bool:
        return name in overrides.settings or setting_of(name) in overrides.settings

    axes = {name: values for name, values in axes.items() if not is_set(name)}
    for name in filter(is_argument, overrides.settings):
        if setting_of(name) in axes:  # whose table would hide the launch's
            axes[name] = [overrides.settings[name]]
    settings = {**grid.settings, **experiment.settings, **own.settings, **overrides.settings}
    if space or (search and search.space):
        search = search or Search(space=space)
        search = search.model_copy(
            update={
                "space": {name: entry for name, entry in space.items() if not is_set(name)},
                "trials": settings.get("trials", search.trials),
                "minutes": None if "trials" in settings else search.minutes,
            }
        )
    elif "trials" in own.settings:
        raise HpcgnnError(f"trials is the budget of a search, and {names[0]} has none.")
    elif search and not any(definition.space for definition in grid.define.values()):
        raise HpcgnnError(f"The search of {grid.name} has nothing to try. Add a [search.space].")
    else:
        search = None
    return Part(
        experiment=experiment,
        dataset=dataset,
        models=tuple(d.model or name for name, d in zip(names, definitions, strict=True)),
        label=label,
        named=sorted(set(map(setting_of, named))),
        seeds=list(dict.fromkeys(overrides.seeds or experiment.seeds or grid.seeds or [0])),
        base=launch_settings(grid, overrides),
        axes=axes,
        search=search,
        follows_data=settings.get("data_defaults", True),
    )


def _models(experiment: Experiment, grid: Grid, chosen: Sequence[str] | None) -> list[str]:
    """Chosen models keep to the experiments that list them, and new ones join the grid's list.

    So `--models gcn` does not put a GCN in the place of the only-MLP ablation.
    """
    usual = grid.models or list(grid.define)
    listed = experiment.models or usual
    for name in chosen or listed:
        if name in grid.define:
            check_model(grid.define[name].model or name)
        elif "." in name and not is_plug_in(name):
            raise misnamed(name)
        elif name not in MODELS and not is_plug_in(name):
            raise unknown_name("model", name, {*MODELS, *grid.define})
    if not chosen:
        if not listed:
            raise HpcgnnError(f"The grid {grid.name} names no models. Add them, or pass --models.")
        return listed
    placed = {model for other in grid.experiments for model in other.models or usual}
    takes_new = not experiment.models or all(other.models for other in grid.experiments)
    return [model for model in chosen if model in listed or (takes_new and model not in placed)]
