"""What the report says first: for each dataset, the best result in the whole store."""

from collections import defaultdict

import numpy as np
import polars as pl

from hpcgnn.plan.spec import ENSEMBLE
from hpcgnn.report.diagnostics import Diagnosis, wilson_interval
from hpcgnn.report.problem import Problem
from hpcgnn.report.section import TEST, Section
from hpcgnn.report.significance import FEWEST_SEEDS, LEVEL, paired_test
from hpcgnn.report.summary import summarise
from hpcgnn.report.table import Record, ReportTable, interval, p_value, percent
from hpcgnn.report.tables import noise, verdicts
from hpcgnn.report.tables.inventory import distinct_results, unfinished_searches
from hpcgnn.report.winners import NAME_OR_FIND, as_one_model, best_results, tally
from hpcgnn.report.wording import NO_BETTER_THAN_GUESSING, capitalised, sentence
from hpcgnn.words import counted

_OF_STUDIES = ("study", "trials", "trials_left")
_ABOUT_ENSEMBLES = "An ensemble averages the predictions of a search's best trials."


def answers(
    whole: Section,
    sections: list[Section],
    best: pl.DataFrame,
    pairs: pl.DataFrame,
    diagnoses: dict[str, Diagnosis],
) -> ReportTable:
    """`best` holds each split's best result, and `pairs` the tests between all models."""
    ranges = paired_test(whole, best.with_columns(difference=TEST), ["dataset"])
    gains = verdicts.graph_helps(whole).frame
    cells = (
        pl.DataFrame({"dataset": list(whole.problems)})
        .join(
            verdicts.best_models(whole, pairs).frame,
            on="dataset",
            how="left",
            maintain_order="left",
        )
        .join(ranges["dataset", "low", "high"], on="dataset", how="left", maintain_order="left")
    )
    helps = {cell["dataset"]: cell for cell in gains.iter_rows(named=True) if cell["seeds"]}
    under_noise, states = _under_noise(sections), _states(sections)
    named, rows = best.with_columns(name=NAME_OR_FIND), []
    for cell in cells.iter_rows(named=True):
        label, problem = cell["dataset"], whole.problems[cell["dataset"]]
        is_scored, metric = bool(cell["seeds"]), ("objective", problem["objective"])
        rows.append(
            [
                whole.heading(label),
                _result(cell, problem) if is_scored else "No result yet",
                tally(named.filter(dataset=label)["name"]) if is_scored else "",
                sentence(problem.protocol) if problem.as_run.changes - {metric} else "",
                _sureness(cell, problem, diagnoses.get(label)) if is_scored else "",
                _graph(helps.get(label)) if is_scored else "",
                *(" ".join(found.pop(problem.clean, [])) for found in under_noise.values()),
                states.pop(problem.clean, ""),
            ]
        )
    header = ["Dataset", "Best result", "Model", "Protocol", "How sure", "Does the graph help?"]
    header += [*under_noise, "Progress"]
    used = [column for column in range(len(header)) if any(row[column] for row in rows)]
    return ReportTable(
        name="answers",
        title="The best result for each dataset",
        header=[header[column] for column in used],
        rows=[[row[column] for column in used] for row in rows],
        label_columns=len(used),
        is_prose=True,
        notes=[
            "Each split chooses its model on its own validation nodes, and is scored on its test "
            "nodes.",
            *(["×2 means that two seeds chose that model."] if "×" in str(rows) else []),
            *([_ABOUT_ENSEMBLES] if ENSEMBLE in best["run_model"] else []),
        ],
        frame=cells.join(
            gains.select("dataset", gain_from_edges="difference_mean", gain_p="p"),
            on="dataset",
            how="left",
            maintain_order="left",
        ),
    )


def _result(cell: Record, problem: Problem) -> str:
    text = f"{percent(cell[f'{TEST}_mean'])}% {problem.metric}"
    return f"{text}, {NO_BETTER_THAN_GUESSING}" if cell[f"{TEST}_no_better_than_guessing"] else text


def _sureness(cell: Record, problem: Problem, diagnosis: Diagnosis | None) -> str:
    seeds = counted(cell["seeds"], "seed")
    if cell["low"] is not None and problem.overlap:
        bounds = {"low": max(cell["low"], 0), "high": min(cell["high"], 1)}
        text = f"The 95% interval over {seeds} is {interval(bounds)}."
    elif diagnosis:
        support = diagnosis.confusion.sum(axis=1) / len(diagnosis.seeds)
        bounds = _sampling_interval(cell[f"{TEST}_mean"], support, problem["objective"])
        nodes = f"{support.sum():,.0f} test nodes"
        text = f"With {seeds} and {nodes}, the 95% interval is roughly {interval(bounds)}."
    elif cell["seeds"] > 1:
        text = f"The standard deviation over {seeds} is {percent(cell[f'{TEST}_std'])} points."
    else:
        text = "One seed gives no interval."
    return f"{text} {_lead(cell)}".rstrip()


def _sampling_interval(score: float, support: np.ndarray, objective: str) -> Record:
    """A mean over classes is only as sure as its small classes allow."""
    counts = support[support > 0]
    if objective in ("accuracy", "micro_f1"):
        nodes = counts.sum()
    elif objective in ("roc_auc", "average_precision") and len(support) == 2:
        nodes = counts.min()
    else:
        nodes = len(counts) ** 2 / (1 / counts).sum()
    return dict(zip(("low", "high"), wilson_interval(score, nodes), strict=True))


def _lead(cell: Record) -> str:
    if cell["lead"] is None:
        return ""
    side, points = "ahead of" if cell["lead"] > 0 else "behind", percent(abs(cell["lead"]))
    if not float(points):
        return "On the test nodes it is level with validation's runner-up."
    text = f"On the test nodes it is {points} points {side} validation's runner-up"
    if cell["paired_seeds"] < FEWEST_SEEDS:
        return f"{text}. A test of that needs {FEWEST_SEEDS} seeds."
    if cell["is_unanimous"] and cell["least_lead"] > 0 and cell["p_holm"] < LEVEL:
        return f"{text}, and beats every other model (Holm {_p(cell['p_holm'])})."
    doubt = ", but does not beat every other model significantly" if cell["lead"] > 0 else ""
    return f"{text}{doubt}."


def _graph(cell: Record | None) -> str:
    if cell is None:
        return "Not tested: it takes a model that uses edges beside one that does not, such as mlp."
    scores = (percent(cell[f"{prefix}{TEST}_mean"]) for prefix in ("", "other_"))
    sides = "the best single model gets {}% with edges and {}% without".format(*scores)
    is_ahead = cell["difference_mean"] > 0
    if cell["p"] is None:
        verdict = "It seems to" if is_ahead else "It seems not to"
        return f"{verdict}: {sides} ({counted(cell['seeds'], 'seed')}, no test)."
    verdict = "Not clearly" if cell["p"] >= LEVEL else "Yes" if is_ahead else "No, it hurts"
    return f"{verdict}: {sides} ({_p(cell['p'])})."


def _p(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def _under_noise(sections: list[Section]) -> dict[str, dict[Problem, list[str]]]:
    """The best result at the highest level of each kind of noise, by that noise in words."""
    found: dict[str, dict[Problem, list[str]]] = defaultdict(lambda: defaultdict(list))
    for section in sections:
        for sweep in noise.sweeps(section):
            for kind in sweep.kinds:
                top = as_one_model(best_results(section, noise.at_highest_level(sweep, kind)))
                for cell in summarise(top, TEST, by=("dataset", "model", "level")).to_dicts():
                    level = sweep.level(cell["level"])
                    what = f"{level} {kind} {sweep.title}" if kind else f"{sweep.title} of {level}"
                    text = f"{percent(cell[f'{TEST}_mean'])}%, by {cell['model']}."
                    found[capitalised(what)][section.problems[cell["dataset"]].clean].append(text)
    return found


def _states(sections: list[Section]) -> dict[Problem, str]:
    numbers: dict[Problem, int] = {}
    parts = []
    for section in sections:
        own = {k: numbers.setdefault(p.clean, len(numbers)) for k, p in section.problems.items()}
        number = pl.col("dataset").replace_strict(own, return_dtype=pl.Int64)
        parts.append(section.asked.select("role", "cell", "seed", "state", *_OF_STUDIES, number))
    asked, texts = distinct_results(pl.concat(parts)), {}
    for problem, place in numbers.items():
        states = asked.filter(dataset=place)["state"]
        done, failed, missing = ((states == state).sum() for state in ("done", "failed", "missing"))
        words = [f"{done:,} of {len(states):,} finished"]
        words += [f"{failed:,} failed"] if failed else []
        words += [f"{missing:,} still running or not begun"] if missing else []
        studies = asked.filter(pl.col("trials_left") > 0, dataset=place)
        sentences = [f"{', '.join(words)}."] if words[1:] else []
        sentences += [unfinished_searches(studies)] if len(studies) else []
        texts[problem] = " ".join(sentences) or "Nothing is missing or has failed."
    return texts
