"""How searches went: their progress, and which settings mattered. Only validation scores count."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from hpcgnn.plan.spec import ENSEMBLE
from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.section import Section
from hpcgnn.report.table import Record, ReportTable, percent
from hpcgnn.store.contents import Contents
from hpcgnn.store.studies import Trial

FEWEST_TRIALS = 10
_GROUPS, _MOST_SETTINGS = 3, 8

Searches = dict[tuple[str, str], list[list[Trial]]]
"""By dataset and search, the scored trials of each of its studies."""


def scored_trials(section: Section, contents: Contents) -> Searches:
    asked = section.of_role("main", "search", "ablation").filter(
        pl.col("study").is_in(list(contents.studies)), ~pl.col("family").str.ends_with(ENSEMBLE)
    )
    found: Searches = defaultdict(list)
    columns = ("dataset", "model", "study", "trials")
    for dataset, model, study, budget in asked[columns].unique(maintain_order=True).iter_rows():
        trials = contents.studies[study].trials[:budget]
        if scored := [t for t in trials if t.state in ("complete", "pruned") and t.steps]:
            found[dataset, model].append(scored)
    return found


def progress(section: Section, searches: Searches) -> Iterator[FigureSpec]:
    panels: dict[str, Any] = {}
    for (dataset, model), studies in searches.items():
        panel = panels.setdefault(
            section.heading(dataset),
            {"score": f"validation {section.problems[dataset].metric} (%)", "lines": []},
        )
        for trials in studies:
            panel["lines"].append(
                {
                    "model": model,
                    "look": section.places[model],
                    "seconds": np.cumsum([trial.train_seconds for trial in trials]),
                    "best": np.maximum.accumulate([trial.score for trial in trials]),
                }
            )
    yield FigureSpec(
        name="search-progress",
        title="The progress of the searches",
        caption="The best validation score so far, against the summed training time of the trials. "
        "Each line is one study, and a marker is a trial that did better than all before it.",
        drawing="hpcgnn.report.figures.draw:progress",
        panels=panels,
    )


def settings_that_mattered(searches: Searches) -> Iterator[ReportTable]:
    cells = [
        {"dataset": dataset, "model": model, **effect}
        for (dataset, model), studies in searches.items()
        for effect in sorted(_effects(studies), key=lambda effect: -effect["explained"])
    ]
    shown: dict[tuple[str, str], list[list[str]]] = defaultdict(list)
    for cell in cells:
        if cell["explained"] > 0:
            labels = [cell[name] for name in ("dataset", "model", "setting", "best_values")]
            row = [*labels, percent(cell["explained"]), str(cell["trials"])]
            shown[cell["dataset"], cell["model"]].append(row)
    yield ReportTable(
        name="search-settings",
        title="Which settings mattered in each search",
        header=["Dataset", "Search", "Setting", "Best values", "Explains %", "Trials"],
        rows=[row for rows in shown.values() for row in rows[:_MOST_SETTINGS]],
        label_columns=4,
        notes=[
            "A setting explains this share of the variance in the trials' ranks on validation, "
            "beyond what chance would (epsilon squared). Ranges are cut into thirds, and pruned "
            "trials count with the score that they reached. The sampler favours what has worked, "
            "so settings are not independent, and this is a guide and no test."
        ],
        frame=pl.DataFrame(cells),
    )


def _effects(studies: list[list[Trial]]) -> Iterator[Record]:
    """Trials are ranked within their study, since each seed has validation nodes of its own."""
    drawn: dict[str, list[tuple[Any, float]]] = defaultdict(list)
    for trials in studies:
        ranks = (pl.Series([trial.score for trial in trials]).rank() - 0.5) / len(trials)
        for trial, rank in zip(trials, ranks, strict=True):
            for name, value in trial.params.items():
                drawn[name].append((value, rank))
    drawn.pop("restart", None)  # one value of it is as good as another
    for name, pairs in drawn.items():
        values, ranks = zip(*pairs, strict=True)
        groups = defaultdict(list)
        for group, rank in zip(_groups(values), ranks, strict=True):
            groups[group].append(rank)
        count, total = len(ranks), np.var(ranks) * len(ranks)
        if count < FEWEST_TRIALS or not 1 < len(groups) <= count / 2 or not total:
            continue
        within = sum(np.var(own) * len(own) for own in groups.values())
        explained = 1 - (within / (count - len(groups))) / (total / (count - 1))
        yield {
            "setting": name,
            # A value that was drawn once or twice is drawn towards the middle.
            "best_values": max(groups, key=lambda g: (sum(groups[g]) + 1) / (len(groups[g]) + 2)),
            # A setting that few trials use can explain only their part of the whole.
            "explained": max(float(explained), 0.0) * count / sum(map(len, studies)),
            "trials": count,
        }


def _groups(values: tuple[Any, ...]) -> list[str]:
    """Optuna has a list's values as text, and a range's as numbers."""
    if isinstance(values[0], str):
        return list(values)
    numbers = np.array(values)
    edges = np.quantile(numbers, np.arange(1, _GROUPS) / _GROUPS)
    thirds = np.searchsorted(edges, numbers)
    ends = {n: (numbers[thirds == n].min(), numbers[thirds == n].max()) for n in set(thirds)}
    return [" to ".join(dict.fromkeys(_brief(end) for end in ends[third])) for third in thirds]


def _brief(number: float) -> str:
    return f"{float(f'{number:.2g}') if number % 1 else number:g}"
