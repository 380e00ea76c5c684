"""Sorting a store's runs into sections. Plans say what each run was asked for as."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import polars as pl

from hpcgnn.data.info import Dataset
from hpcgnn.plan.record import Plan, SearchCell
from hpcgnn.report.entries import FRUITLESS, Entry, entries_of, launch_settings
from hpcgnn.report.labels import model_labels
from hpcgnn.report.papers.protocol import follows_papers
from hpcgnn.report.problem import DEFAULTS, Problem, problem_labels, qualified
from hpcgnn.report.section import TEST, VAL, Section, place_among
from hpcgnn.store.contents import Contents
from hpcgnn.store.schema import SCHEMA
from hpcgnn.task.metrics import METRICS
from hpcgnn.train.settings import NOISE_KINDS, describe_settings, written

_MEASURES = (*METRICS, "score", "baseline")
_SCORES = [f"{part}_{name}" for part in ("train", "val", "test") for name in _MEASURES]
RUN_COLUMNS = [
    *(column for column in _SCORES if column in SCHEMA.names),
    *("model", "settings_json", "train_seconds", "parameters"),
    *("device", "threads", "precision_used"),
]

_TEXTS = ("role", "experiment", "dataset", "model", "family", "departures", "cell", "caveat")
_ASKED = pl.Schema(
    dict.fromkeys((*_TEXTS, "noise_kind"), pl.String)
    | {"level": pl.Float64, "trials": pl.Int64, "place": pl.Int64}
    | {"seed": pl.Int64, "run_id": pl.String, "study": pl.String, "trials_left": pl.Int64}
)
_LONGEST_FOLDER = 48


class _Use(NamedTuple):
    """One of the roles that an entry has."""

    role: str
    problem: Problem
    noise_kind: str = ""
    level: float | None = None


def collect(plans: list[Plan], contents: Contents) -> list[Section]:
    """`plans` come oldest first, and `contents` must have been read with `RUN_COLUMNS`.

    A section keeps its folder as the store grows, since a manuscript may point at it.
    """
    launches: dict[tuple[str, str], list[Plan]] = defaultdict(list)
    siblings: dict[str, list[dict[str, Any]]] = defaultdict(list)
    settings_of: dict[tuple[str, str], dict[str, Any]] = {}
    for plan in plans:
        settings = launch_settings(plan)
        if (key := (plan.grid, describe_settings(settings))) not in launches:
            siblings[plan.grid].append(settings_of.setdefault(key, settings))
        launches[key].append(plan)
    runs = _with_states(contents)
    sections: list[Section] = []
    launched = [dataset for plan in plans for dataset in plan.datasets.values()]
    for key, own in launches.items():
        grid, settings = key[0], settings_of[key]
        title = next((plan.title for plan in reversed(own) if plan.title), grid)
        apart = {
            k: v for k, v in settings.items() if any(_differs(k, v, s) for s in siblings[grid])
        }
        new = {k: v for k, v in settings.items() if _differs(k, v, siblings[grid][0])}
        folder = _folder(f"{grid} {describe_settings(new)}", {s.folder for s in sections})
        title = qualified(title, describe_settings(apart))
        sections.append(_section(own, title, folder, settings, contents, runs, launched))
    return sections


def _differs(name: str, value: Any, settings: Mapping[str, Any]) -> bool:
    return written(value) != written(settings.get(name, DEFAULTS[name]))


def _folder(words: str, taken: set[str]) -> str:
    stem = "-".join(re.findall(r"[^\W_]+", words.lower()))[:_LONGEST_FOLDER].rstrip("-") or "grid"
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)


def _with_states(contents: Contents) -> pl.DataFrame:
    baselines = {"val_baseline": f"{VAL}_baseline", "test_baseline": f"{TEST}_baseline"}
    done = contents.runs.rename({"model": "run_model", **baselines}).fill_nan(None)
    done = done.with_columns(
        state=pl.lit("done"), members=pl.col("settings_json").str.json_path_match("$.members")
    )
    failed = pl.DataFrame({"run_id": list(contents.failures)}, {"run_id": pl.String})
    return pl.concat([done, failed.with_columns(state=pl.lit("failed"))], how="diagonal").rechunk()


def _section(
    plans: list[Plan],
    title: str,
    folder: str,
    settings: dict[str, Any],
    contents: Contents,
    runs: pl.DataFrame,
    launched: list[Dataset],
) -> Section:
    entries = [entry for plan in plans for entry in entries_of(plan, contents)]
    names = {key: name for plan in plans for key, name in plan.names.items()}
    is_papers = follows_papers(entries, settings)
    labels = model_labels(entries, names, follows_papers=is_papers)
    # A launch of the whole grid gives the order of the rows and columns, if there has been one.
    whole = next((plan for plan in reversed(plans) if _covers(plan, entries)), None)
    entries.sort(key=lambda entry: entry.plan is not whole)
    places = {label: place for place, label in enumerate(dict.fromkeys(map(labels.get, entries)))}
    uses = list(_uses(entries, labels, is_papers))
    datasets = problem_labels((use.problem for _, use in uses), launched)
    rows = []
    for entry, use in uses:
        caveat = entry.cell.caveat if isinstance(entry.cell, SearchCell) else None
        shared = (
            *(use.role, entry.cell.experiment, datasets[use.problem], labels[entry], entry.family),
            *(describe_settings(entry.departures), entry.key, caveat),
            *(use.noise_kind, use.level, entry.trials, places[labels[entry]]),
        )
        rows += [(*shared, *result) for result in entry.results]
    is_fruitless = pl.col("run_id").str.starts_with(FRUITLESS)
    asked = (
        pl.DataFrame(rows, schema=_ASKED, orient="row")
        .unique(["role", "dataset", "model", "cell", "seed"], keep="first", maintain_order=True)
        .join(runs, on="run_id", how="left", maintain_order="left")
        .with_columns(
            state=pl.coalesce(
                "state", pl.when(is_fruitless).then(pl.lit("failed")), pl.lit("missing")
            ),
        )
        .sort(place_among(datasets.values()), "place", maintain_order=True)
    )
    return Section(
        title=title,
        folder=folder,
        settings=settings,
        follows_papers=is_papers,
        caption=next((plan.caption for plan in reversed(plans) if plan.caption), None),
        captions={name: text for plan in plans for name, text in plan.captions.items()},
        names=names,
        problems={label: problem for problem, label in datasets.items()},
        launched=launched,
        asked=asked,
    )


def _covers(plan: Plan, entries: list[Entry]) -> bool:
    own = {(cell.dataset, cell.model) for cell in (*plan.cells, *plan.searches)}
    return all((entry.cell.dataset, entry.cell.model) in own for entry in entries)


def _uses(
    entries: list[Entry], labels: dict[Entry, str], is_papers: bool
) -> Iterator[tuple[Entry, _Use]]:
    """Where a dataset has several levels or kinds of a noise, they are its levels and no problems
    of their own. The mildest also stands in the main table.
    """
    conditions: dict[tuple[str, Problem], dict[tuple[float, str], set[str]]] = defaultdict(dict)
    for entry in entries:
        for noise in NOISE_KINDS:
            rest, condition = _split(entry.problem, noise)
            conditions[noise, rest].setdefault(condition, set()).add(labels[entry])
    # The papers' Table 1 holds their fixed widths, and not the width search.
    is_search_apart = is_papers and any(entry.role == "main" for entry in entries)
    for entry in entries:
        is_mildest = True
        for noise in NOISE_KINDS:
            rest, (level, kind) = _split(entry.problem, noise)
            if len(found := conditions[noise, rest]) == 1:
                continue
            is_mildest &= (level, kind) == min(found)
            is_swept = any(labels[entry] in models for (high, _), models in found.items() if high)
            if is_swept and entry.role != "trial":
                yield entry, _Use(noise, rest, kind, level)
        if is_mildest:
            has_kind = entry.problem["label_noise"] > 0
            problem = entry.problem if has_kind else entry.problem.without("label_noise_kind")
            is_main = entry.role == "noise" or (entry.role == "search" and not is_search_apart)
            yield entry, _Use("main" if is_main else entry.role, problem)


def _split(problem: Problem, noise: str) -> tuple[Problem, tuple[float, str]]:
    """The problem without this noise, and the noise's level and kind."""
    level = problem[noise]
    if noise != "label_noise":
        return problem.without(noise), (level, "")
    kind = problem["label_noise_kind"] if level else ""
    return problem.without(noise, "label_noise_kind"), (level, kind)
