"""Sorting a store's runs into what may be compared. Plans say what each run was asked for as."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from hpcgnn.data.info import Dataset
from hpcgnn.plan.record import Cell, Plan, SearchCell
from hpcgnn.plan.spec import ACROSS_MODELS, ENSEMBLE
from hpcgnn.plan.validation import Validation
from hpcgnn.registry import MODELS, paper_settings, sees_edges, settings_in_use
from hpcgnn.report.section import Section
from hpcgnn.search.stored import best_trial
from hpcgnn.store.contents import Contents
from hpcgnn.store.schema import SCHEMA
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.settings import NOISE_KINDS, TASK_SETTINGS, Settings, describe_settings, written

_SCORES = [f"{part}_{name}" for part in ("train", "val", "test") for name in (*METRICS, "baseline")]
RUN_COLUMNS = [
    *(column for column in _SCORES if column in SCHEMA.names),
    *("model", "settings_json", "train_seconds", "parameters"),
    *("device", "threads", "precision_used"),
]

FRUITLESS = "no trial finished"
"""It stands for the run of a study that ended without a choice."""

_ASKED_SCHEMA = {
    "role": pl.String,
    "experiment": pl.String,
    "dataset": pl.String,
    "fingerprint": pl.String,
    "family": pl.String,
    "changes": pl.String,
    "departures": pl.String,
    "level": pl.Float64,
    "cell": pl.String,
    "seed": pl.Int64,
    "run_id": pl.String,
    "study": pl.String,
}
_DEFAULTS = vars(Settings())


class _Asked(NamedTuple):
    role: str
    """`main`, `ablation`, `search`, `trial`, or a kind of noise."""
    experiment: str
    dataset: str
    fingerprint: str
    family: str
    """The model's plain name."""
    changes: str
    departures: str
    """Those of `changes` that do not merely spell out what the section has anyway."""
    level: float | None
    cell: str
    """Runs are averaged only where this is equal."""
    seed: int
    run_id: str | None
    study: str | None = None


def collect(plans: list[Plan], contents: Contents) -> list[Section]:
    """`contents` must have been read with `RUN_COLUMNS`."""
    rows: dict[str, list[_Asked]] = defaultdict(list)
    settings_of = {}
    datasets: dict[tuple[str, str], Dataset] = {}
    for plan in plans:
        datasets |= {(name, found.fingerprint): found for name, found in plan.datasets.items()}
        base = _departures(plan)
        cells: list[Cell | SearchCell] = [*plan.cells, *plan.searches]
        for cell in cells:
            on_axis = NOISE_KINDS if isinstance(cell, Cell) and cell.role == "noise" else ()
            task = {k: v for k, v in cell.changes.items() if k in TASK_SETTINGS - {*on_axis}}
            settings = {
                name: value
                for name, value in (cell.defaults | base | task).items()
                if name not in on_axis or name not in cell.changes
                if name not in TASK_SETTINGS or value != _DEFAULTS[name]
            }
            settings_of[key := describe_settings(settings)] = settings
            own = {name: value for name, value in cell.changes.items() if name not in task}
            if isinstance(cell, SearchCell):
                rows[key] += _asked_of_search(cell, own, plan, contents)
            else:
                rows[key] += _asked_of_runs(cell, own, plan)
    return [_section(settings_of[key], rows[key], datasets, contents) for key in sorted(rows)]


def _departures(plan: Plan) -> dict[str, Any]:
    """The plan's settings, without those that only spell out a default."""
    pairs = {(cell.model, cell.dataset) for cell in (*plan.cells, *plan.searches)}
    defaults = [_DEFAULTS | paper_settings(*pair) for pair in pairs]
    return {
        name: value
        for name, value in plan.settings.items()
        if any(written(value) != written(default[name]) for default in defaults)
    }


def _asked_of_search(
    cell: SearchCell, changes: dict[str, Any], plan: Plan, contents: Contents
) -> Iterator[_Asked]:
    dataset = plan.datasets[cell.dataset]
    place = (cell.experiment, cell.dataset, dataset.fingerprint)
    role = "main" if cell.model == ACROSS_MODELS else "search"
    text, key = describe_settings(changes), f"{cell.trials} trials, {cell.tag}"
    for seed, study_id in zip(cell.seeds, cell.study_ids, strict=True):
        found = contents.conclusion(study_id, cell.trials)
        choice, ensemble = (found.choice, found.ensemble) if found else (None, None)
        if found and not choice:
            choice = ensemble = f"{FRUITLESS} {study_id}"
        results = [(role, cell.model, choice)]
        if cell.has_ensemble:
            name = ENSEMBLE if role == "main" else f"{cell.model} {ENSEMBLE}"
            results.append((role, name, ensemble))
        if found:
            study = contents.studies[study_id]
            fixed, sides = study.space["fixed"], defaultdict(list)
            for trial in study.complete(cell.trials):
                sides[sees_edges(trial.model, fixed | trial.settings)].append(trial)
            for has_edges, trials in sides.items():
                name = f"{cell.model} {'with' if has_edges else 'without'} edges"
                best = best_trial(trials, Validation.of(dataset, fixed, seed))
                results.append(("trial", name, best.run_id))
        for its_role, family, run_id in results:
            yield _Asked(its_role, *place, family, text, text, None, key, seed, run_id, study_id)


def _asked_of_runs(cell: Cell, changes: dict[str, Any], plan: Plan) -> Iterator[_Asked]:
    place = (cell.experiment, cell.dataset, plan.datasets[cell.dataset].fingerprint)
    if changes and cell.role != "noise":
        used = settings_in_use(cell.model, Settings(**plan.settings | cell.changes))
        changes = {name: value for name, value in changes.items() if name in used}
    otherwise = _DEFAULTS | paper_settings(cell.model, cell.dataset) | cell.defaults | plan.settings
    noise = {kind: changes[kind] for kind in NOISE_KINDS if kind in changes}
    roles = [(kind, level, {kind}) for kind, level in noise.items()]
    if not any(noise.values()):  # level 0 is the clean run itself
        roles.append(("main" if cell.role == "noise" else cell.role, None, set(noise)))
    for role, level, shown_apart in roles:
        shown = {name: value for name, value in changes.items() if name not in shown_apart}
        departures = {k: v for k, v in shown.items() if written(v) != written(otherwise[k])}
        # A noise experiment's clean run is no variant of a model unless its settings differ.
        is_level_zero = cell.role == "noise" and level is None
        named = departures if is_level_zero else shown
        texts = (describe_settings(named), describe_settings(departures))
        for seed, run_id in zip(cell.seeds, cell.run_ids, strict=True):
            yield _Asked(role, *place, cell.model, *texts, level, cell.config_id, seed, run_id)


def _section(
    settings: dict[str, Any],
    rows: list[_Asked],
    datasets: dict[tuple[str, str], Dataset],
    contents: Contents,
) -> Section:
    is_noise = pl.col("role").is_in(NOISE_KINDS)
    model_order = {model: place for place, model in enumerate(MODELS)}
    label = pl.when((pl.col("changes") == "") | is_noise).then("family")
    objective = settings.get("objective", Settings.objective)
    baselines = {f"{part}_baseline": f"{part}_{objective}_baseline" for part in ("val", "test")}
    runs = contents.runs.rechunk().rename({"model": "run_model", **baselines}).fill_nan(None)
    asked = (
        pl.DataFrame(rows, schema=_ASKED_SCHEMA, orient="row")
        # One configuration may have been asked for in several spellings. It keeps the first.
        .with_columns(
            changes=pl.when(is_noise)
            .then("changes")
            .otherwise(pl.col("changes").first().over("role", "dataset", "family", "cell"))
        )
        .filter(
            pl.struct(
                "role", "dataset", "family", "cell", "seed", pl.when(is_noise).then("changes")
            ).is_first_distinct()
        )
        .with_columns(
            name=pl.col("dataset"),
            dataset=_told_apart("dataset", by="fingerprint"),
            model=label.otherwise(pl.format("{} ({})", "family", "changes")),
        )
        .with_columns(
            model=_told_apart("model", by="cell", within=("role", "dataset", "changes", "level"))
        )
        .join(runs, on="run_id", how="left", maintain_order="left")
        .with_columns(
            members=pl.col("settings_json").str.json_path_match("$.members"),
            state=pl.when(pl.col("run_model").is_not_null())
            .then(pl.lit("done"))
            .when(pl.col("run_id").is_in(list(contents.failures)))
            .then(pl.lit("failed"))
            .when(pl.col("run_id").str.starts_with(FRUITLESS))
            .then(pl.lit("failed"))
            .otherwise(pl.lit("missing")),
        )
        .sort(
            "dataset",
            pl.col("family").replace_strict(model_order, default=len(MODELS)),
            maintain_order=True,
        )
    )
    names = asked.select("dataset", "name", "fingerprint").unique(maintain_order=True)
    shown = {label: datasets[name, fingerprint] for label, name, fingerprint in names.iter_rows()}
    is_trial = pl.col("role") == "trial"
    return Section(
        settings=settings,
        datasets=shown,
        asked=asked.filter(~is_trial),
        trials=asked.filter(is_trial),
    )


def _told_apart(label: str, *, by: str, within: tuple[str, ...] = ()) -> pl.Expr:
    """The label, with a suffix wherever it would otherwise stand for two different things."""
    is_ambiguous = pl.col(by).n_unique().over(label, *within) > 1
    suffix = pl.col(by).str.replace(r"^([0-9a-f]{6})[0-9a-f]+$", "$1")
    return pl.when(is_ambiguous).then(pl.format("{} [{}]", label, suffix)).otherwise(label)
