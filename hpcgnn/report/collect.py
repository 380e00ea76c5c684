"""Sorting a store's runs into what may be compared. Plans say what each run was asked for as."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from hpcgnn.data.info import Dataset
from hpcgnn.plan.record import Cell, Plan, SearchCell
from hpcgnn.plan.spec import ACROSS_MODELS, ENSEMBLE
from hpcgnn.registry import MODELS, paper_settings, settings_in_use
from hpcgnn.store.contents import Contents
from hpcgnn.train.settings import NOISE_KINDS, TASK_SETTINGS, Settings, describe_settings, written

RUN_COLUMNS = [
    *("train_accuracy", "val_accuracy", "val_macro_f1", "test_accuracy"),
    *("test_macro_f1", "test_micro_f1", "test_macro_precision", "test_macro_recall"),
    *("train_seconds", "parameters", "device", "threads", "precision_used"),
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
}
_DEFAULTS = vars(Settings())


class _Asked(NamedTuple):
    role: str
    """`main`, `ablation`, `search`, or a kind of noise."""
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


@dataclass(frozen=True, kw_only=True)
class Section:
    """The runs that were launched with the same settings, and so share splits and labels."""

    settings: Mapping[str, Any]
    """How they differ from the papers' protocol."""
    datasets: dict[str, Dataset]
    """By the name that tables show."""
    asked: pl.DataFrame
    """A row for each run asked for, with a `model` label and a `state`; scores where it is done."""

    @property
    def title(self) -> str:
        return describe_settings(self.settings) or "the papers' protocol"

    @property
    def is_clean(self) -> bool:
        """Whether it poses the papers' problem: a random split and no noise."""
        return not self.settings.keys() & {"split", *NOISE_KINDS}

    @property
    def objective(self) -> str:
        return f"val_{self.settings.get('objective', 'accuracy')}"

    def of_role(self, role: str) -> pl.DataFrame:
        return self.asked.filter(role=role)

    @property
    def contenders(self) -> pl.DataFrame:
        """The models that compete: the main ones, or failing those, the searches' choices."""
        main = self.of_role("main")
        return self.of_role("search") if main.is_empty() else main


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
            rows[key] += _asked(cell, own, plan, contents)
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


def _asked(
    cell: Cell | SearchCell, changes: dict[str, Any], plan: Plan, contents: Contents
) -> Iterator[_Asked]:
    place = (cell.experiment, cell.dataset, plan.datasets[cell.dataset].fingerprint)
    if isinstance(cell, SearchCell):
        role = "main" if cell.model == ACROSS_MODELS else "search"
        text, key = describe_settings(changes), f"{cell.trials} trials, {cell.tag}"
        for seed, study_id in zip(cell.seeds, cell.study_ids, strict=True):
            found = contents.conclusion(study_id, cell.trials)
            choice, ensemble = (found.choice, found.ensemble) if found else (None, None)
            if found and not choice:
                choice = ensemble = f"{FRUITLESS} {study_id}"
            yield _Asked(role, *place, cell.model, text, text, None, key, seed, choice)
            if cell.has_ensemble:
                name = ENSEMBLE if role == "main" else f"{cell.model} {ENSEMBLE}"
                yield _Asked(role, *place, name, text, text, None, key, seed, ensemble)
        return

    if changes and cell.role != "noise":
        used = settings_in_use(cell.model, Settings(**plan.settings | cell.changes))
        changes = {name: value for name, value in changes.items() if name in used}
    otherwise = _DEFAULTS | paper_settings(cell.model, cell.dataset) | plan.settings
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
        .join(contents.runs, on="run_id", how="left", maintain_order="left")
        .with_columns(
            state=pl.when(pl.col("test_accuracy").is_not_null())
            .then(pl.lit("done"))
            .when(pl.col("run_id").is_in(list(contents.failures)))
            .then(pl.lit("failed"))
            .when(pl.col("run_id").str.starts_with(FRUITLESS))
            .then(pl.lit("failed"))
            .otherwise(pl.lit("missing"))
        )
        .sort(
            "dataset",
            pl.col("family").replace_strict(model_order, default=len(MODELS)),
            maintain_order=True,
        )
    )
    names = asked.select("dataset", "name", "fingerprint").unique(maintain_order=True)
    shown = {label: datasets[name, fingerprint] for label, name, fingerprint in names.iter_rows()}
    return Section(settings=settings, datasets=shown, asked=asked)


def _told_apart(label: str, *, by: str, within: tuple[str, ...] = ()) -> pl.Expr:
    """The label, with a suffix wherever it would otherwise stand for two different things."""
    is_ambiguous = pl.col(by).n_unique().over(label, *within) > 1
    suffix = pl.col(by).str.replace(r"^([0-9a-f]{6})[0-9a-f]+$", "$1")
    return pl.when(is_ambiguous).then(pl.format("{} [{}]", label, suffix)).otherwise(label)
