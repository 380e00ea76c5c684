"""From a grid and the command line's choices to the runs that they ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, NamedTuple

from hpcgnn.data.cache import DataCache
from hpcgnn.data.info import Dataset
from hpcgnn.errors import HpcgnnError
from hpcgnn.plan.arguments import describe_one_by_one, setting_of
from hpcgnn.plan.budget import affordable_trials
from hpcgnn.plan.checks import check_run, check_study
from hpcgnn.plan.defaults import DataDefaults
from hpcgnn.plan.grid import Grid, checked_with_launch_settings
from hpcgnn.plan.parts import Overrides, Part, launch_settings, parts_of
from hpcgnn.plan.record import Cell, Plan, SearchCell
from hpcgnn.plan.search import Search, StudySpec
from hpcgnn.plan.spec import RunSpec
from hpcgnn.registry import is_plug_in
from hpcgnn.train.settings import NOISE_KINDS, science

MOST_RUNS = 100_000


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
    """Each default that planning decided, with its reason."""


class _Point(NamedTuple):
    """One combination of a part's lists, for the seeds that share its defaults."""

    part: Part
    dataset: Dataset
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
            "label": self.part.label,
            "named": self.part.named,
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
    parts = list(parts_of(grid, overrides))
    if (size := sum(part.size for part in parts)) > MOST_RUNS:
        raise HpcgnnError(f"The grid holds {size:,} runs; a launch takes {MOST_RUNS:,} at most.")
    names = dict.fromkeys(part.dataset for part in parts)
    datasets = {name: (known or {}).get(name) or data.find(name) for name in names}
    defaults = {name: DataDefaults(dataset, data.labels) for name, dataset in datasets.items()}

    plan = Plan(
        grid=grid.name,
        title=grid.title,
        caption=grid.caption,
        names=grid.names,
        captions={each.name: each.caption for each in grid.experiments if each.caption},
        settings=science(launch_settings(grid, overrides)),
        datasets=datasets,
        cells=[],
        searches=[],
    )
    sweep = Sweep(plan, runs={}, studies={}, pictured=set(), notes=[])
    for part in parts:
        for changes in part.changes():
            asked = part.base | changes
            for own, seeds in _settle(sweep, part, defaults[part.dataset], asked).items():
                dataset, settings = datasets[part.dataset], dict(own) | asked
                point = _Point(part, dataset, changes, dict(own), settings, seeds)
                if part.search:
                    _add_studies(sweep, point, part.search)
                else:
                    _add_runs(sweep, point)
    _refuse_unused_arguments(sweep)
    return sweep


def _settle(
    sweep: Sweep, part: Part, defaults: DataDefaults, settings: dict[str, Any]
) -> dict[tuple[tuple[str, Any], ...], list[int]]:
    """The part's seeds by the defaults that they get, which the sweep notes."""
    if not part.follows_data:
        return {(): part.seeds}
    search = part.search
    taken = {*settings, *(search.space.keys() - search.usual.keys() if search else ())}
    groups: dict[tuple[tuple[str, Any], ...], list[int]] = {}
    for seed in part.seeds:
        own = defaults.settle(settings, seed)
        if search and search.across_models:
            own |= defaults.for_best_of_all()
        own = {name: default for name, default in own.items() if name not in taken}
        values = tuple((name, default.value) for name, default in own.items())
        if values not in groups:
            sweep.notes.extend(note for note in defaults.explain(own) if note not in sweep.notes)
        groups.setdefault(values, []).append(seed)
    return groups


def _add_runs(sweep: Sweep, point: _Point) -> None:
    (model,), role = point.part.models, point.part.role
    unnamed = {k: v for k, v in science(point.changes).items() if k not in point.part.named}
    name = f"{point.part.label or model} {describe_one_by_one(unnamed)}".strip()
    first = RunSpec.of(point.dataset, model, point.seeds[0], point.settings, name=name)
    specs = [first.with_seed(seed) for seed in point.seeds]
    check_run(first)
    _note_use(sweep, first, point.settings)
    for spec in specs:
        earlier = sweep.runs.get(spec.run_id)
        sweep.runs[spec.run_id] = replace(spec, name=earlier.name) if earlier else spec
    run_ids = [spec.run_id for spec in specs]
    sweep.plan.cells.append(
        Cell(**point.cell(model, specs[0].config_id), role=role, run_ids=run_ids)
    )
    if role == "main" or (role == "noise" and not any(map(point.changes.get, NOISE_KINDS))):
        sweep.pictured.add(min(specs, key=lambda spec: spec.seed).run_id)


def _add_studies(sweep: Sweep, point: _Point, search: Search) -> None:
    usual = {name: point.defaults.get(name, value) for name, value in search.usual.items()}
    search, tuned_on = search.model_copy(update={"usual": usual}), search.tune_on_seed
    seeds = point.seeds if tuned_on is None else [tuned_on]
    specs = [
        StudySpec(
            dataset=point.dataset,
            models=point.part.models,
            seed=seed,
            settings={k: v for k, v in point.settings.items() if k not in search.space},
            search=search,
            name=point.part.label,
            repeats=() if tuned_on is None else tuple(point.seeds),
            is_pictured=seed == min(seeds) and (search.across_models or not sweep.runs),
        )
        for seed in seeds
    ]
    if (trials := affordable_trials(specs[0])) < search.trials:
        note = (
            f"{point.dataset.name} gets trials={trials} by default, in place of {search.trials}, "
            "because of its size. Raise trials to search longer."
        )
        if note not in sweep.notes:
            sweep.notes.append(note)
        search = search.model_copy(update={"trials": trials})
        specs = [replace(spec, search=search) for spec in specs]
    for spec in specs:
        _ = spec.typical_run  # refuses a bad seed or split before anything trains
        if other := sweep.studies.get(key := (spec.study_id, search.trials)):
            spec = replace(spec, repeats=tuple(dict.fromkeys(other.repeats + spec.repeats)))
        sweep.studies[key] = spec
    for run in check_study(specs[0]):
        _note_use(sweep, run, point.settings)
    cell = SearchCell(
        **point.cell(specs[0].label, specs[0].config_id),
        trials=search.trials,
        has_ensemble=search.ensemble > 0,
        study_ids=[spec.study_id for spec in specs] * (len(point.seeds) // len(specs)),
        tuned_on=tuned_on,
        overlapping=[]
        if tuned_on is None
        else list(filter(specs[0].splits_otherwise, point.seeds)),
    )
    sweep.plan.searches.append(cell)


def _note_use(sweep: Sweep, run: RunSpec, asked: Mapping[str, Any]) -> None:
    if run.plug_in and asked.get("use_as", "auto") == "auto":
        from hpcgnn.train.layer_or_model import explain_use

        if (note := explain_use(run.model, run.settings)) and note not in sweep.notes:
            sweep.notes.append(note)


def _refuse_unused_arguments(sweep: Sweep) -> None:
    """A plug-in that is given the other kind's table would train with its defaults."""
    uses: dict[str, str] = {}
    asked: set[str] = set()
    for run in sweep.runs.values():
        if run.plug_in:
            uses[run.settings.use_as] = run.model
            asked.update(name for name, value in vars(run.settings).items() if value != "{}")
    for study in sweep.studies.values():
        for model in filter(is_plug_in, study.models):
            uses[study.space.use_of(model)["use_as"]] = model
            asked.update(name for name, value in study.settings.items() if value != "{}")
            asked.update(map(setting_of, study.search.space))
    for use, other in permutations(("layer", "model")):
        if use in uses and other not in uses and f"{other}_args" in asked:
            raise HpcgnnError(
                f"{uses[use]} is used as a {use}, so its arguments are {use}_args, not "
                f"{other}_args. If it is a {other}, set use_as={other}."
            )
