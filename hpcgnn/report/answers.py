"""What the report says first: the best models, how sure that is, and whether the graph helps."""

import json
from collections.abc import Iterator

import polars as pl

from hpcgnn.plan.spec import ENSEMBLE
from hpcgnn.registry import sees_edges
from hpcgnn.report.section import Section
from hpcgnn.report.significance import FEWEST_SEEDS, LEVEL, differences, overlap, paired_test
from hpcgnn.report.summary import noise_experiments, summarise
from hpcgnn.report.table import (
    ABSENT,
    Record,
    ReportTable,
    interval,
    mean_and_spread,
    p_value,
    percent,
    seeds,
)
from hpcgnn.report.winners import as_one_model, on_shared_seeds, tally, winners

_TOO_FEW = f"too few seeds (needs {FEWEST_SEEDS})"
_EACH_SPLIT = (
    "Each split chooses on its own validation nodes, and ×2 means that two seeds chose so."
)


def answers(section: Section, pairs: pl.DataFrame) -> list[ReportTable]:
    tables = (_best_models(section, pairs), _graph_helps(section), _noise_resistance(section))
    return [table for table in tables if table.rows]


def _best_models(section: Section, pairs: pl.DataFrame) -> ReportTable:
    runs = on_shared_seeds(section.contenders)
    first = winners(section, runs)
    second = winners(
        section,
        runs.join(first, on=["dataset", "seed", "model"], how="anti", maintain_order="left"),
    )
    leads = (
        differences(section, as_one_model(first), as_one_model(second))
        .group_by("dataset")
        .agg(
            rival=pl.col("other").first(),
            lead=pl.col("difference").mean(),
            paired_seeds=pl.col("difference").count(),
        )
    )
    # A lead over all is only as sure as the least sure of them.
    mirrored = pairs.with_columns(-pl.col("difference_mean"), model="other", other="model")
    over_all = (
        pl.concat([pairs, mirrored])
        .group_by("dataset", "model")
        .agg(least_lead=pl.col("difference_mean").min(), p_holm=pl.col("p_holm").fill_null(1).max())
    )
    unanimous = first.group_by("dataset").agg(is_unanimous=pl.col("model").n_unique() == 1)
    cells = (
        summarise(as_one_model(first), section.test)
        .join(unanimous, on="dataset", maintain_order="left")
        .join(leads, on="dataset", how="left", maintain_order="left")
        .join(over_all, on=["dataset", "model"], how="left", maintain_order="left")
    )
    return ReportTable(
        name="best-models",
        title=f"The best model for each dataset, by {section.metric}",
        header=[
            *("dataset", "best on validation", "lead significant?"),
            *("test %", "seeds", "lead", "over"),
        ],
        rows=[
            [
                *(cell["dataset"], cell["model"], _is_lead_significant(cell)),
                *(mean_and_spread(cell, section.test), seeds(cell)),
                *(percent(cell["lead"], signed=True), cell["rival"] or ABSENT),
            ]
            for cell in cells.iter_rows(named=True)
        ],
        label_columns=3,
        notes=[
            f"{_EACH_SPLIT} The lead is in points of test {section.metric} over the runner-up on "
            "validation. It is significant if all splits choose one model, and that model beats "
            "every other one."
        ],
        frame=cells,
    )


def _is_lead_significant(cell: Record) -> str:
    if cell["rival"] is None:
        return "nothing to compare"
    if cell["paired_seeds"] < FEWEST_SEEDS:
        return _TOO_FEW
    if not cell["is_unanimous"]:
        return "no: the splits choose differently"
    if cell["least_lead"] <= 0:
        return "no lead on test"
    return f"{'yes' if cell['p_holm'] < LEVEL else 'no'} (Holm p {p_value(cell['p_holm'])})"


def _graph_helps(section: Section) -> ReportTable:
    """Ensembles are left out, or the gain of averaging would be put down to the edges."""
    listed = section.asked.filter(
        pl.col("role").is_in(["main", "ablation"]), pl.col("study").is_null()
    )
    runs = pl.concat([listed, section.trials]).filter(pl.col("run_model") != ENSEMBLE)
    runs = runs.unique(["dataset", "seed", "model"], keep="first", maintain_order=True)
    flags = [
        sees_edges(m, json.loads(text)) for m, text in runs["run_model", "settings_json"].rows()
    ]
    has_edges = pl.Series(flags, dtype=pl.Boolean)
    graph, blind = (winners(section, runs.filter(side)) for side in (has_edges, ~has_edges))
    graph, blind = (
        as_one_model(side.join(other, on=["dataset", "seed"], how="semi"), "run_model")
        for side, other in ((graph, blind), (blind, graph))
    )
    gains = differences(section, graph, blind)
    cells = paired_test(gains, ["dataset", "model", "other"], overlap(section))
    for prefix, side in (("", graph), ("other_", blind)):
        scores = summarise(side, section.test, by=["dataset"]).drop("seeds", "seeds_asked")
        scores = scores.select("dataset", pl.exclude("dataset").name.prefix(prefix))
        cells = cells.join(scores, on="dataset", maintain_order="left")
    return ReportTable(
        name="graph-helps",
        title=f"Whether the graph helps, by test {section.metric} in percent",
        header=[
            *("dataset", "does it help?", "best with edges", "best without"),
            *("with", "without", "gain", "95% interval", "seeds"),
        ],
        rows=[
            [
                *(cell["dataset"], _does_it_help(cell), cell["model"], cell["other"]),
                *(mean_and_spread(cell, f"{prefix}{section.test}") for prefix in ("", "other_")),
                *(percent(cell["difference_mean"], signed=True), interval(cell), seeds(cell)),
            ]
            for cell in cells.sort("dataset").iter_rows(named=True)
            if cell["seeds"]
        ],
        label_columns=4,
        notes=[f"Single models are compared, a search's trials among them. {_EACH_SPLIT}"],
        frame=cells,
    )


def _does_it_help(cell: Record) -> str:
    is_ahead = cell["difference_mean"] > 0
    if cell["p"] is None:
        cause = _TOO_FEW if cell["seeds"] < FEWEST_SEEDS else "the seeds do not differ"
        return f"{'it seems to' if is_ahead else 'it seems not to'}: {cause}"
    verdict = "no clear gain" if cell["p"] >= LEVEL else "yes" if is_ahead else "no, it hurts"
    return f"{verdict} (p {p_value(cell['p'])})"


def _noise_resistance(section: Section) -> ReportTable:
    cells = pl.DataFrame(list(_under_noise(section)))

    def results(cell: Record) -> list[str]:
        if cell["seeds"] < FEWEST_SEEDS:
            return [_TOO_FEW, ABSENT, ABSENT, ABSENT]
        is_guess = cell["no_better_than_guessing"]
        score, drop = percent(cell[section.test], is_guess=is_guess), percent(cell["drop"])
        return [cell["most_accurate"], score, cell["smallest_drop"], drop]

    return ReportTable(
        name="noise-resistance",
        title=f"Which model stands noise best, by {section.metric}",
        header=["noise", "level", "best", "test %", "smallest drop", "points", "seeds"],
        rows=[
            [cell["noise"], f"{cell['level']:g}", *results(cell), str(cell["seeds"])]
            for cell in cells.iter_rows(named=True)
        ],
        notes=[
            "The test score at the highest level, and its drop from the lowest, as means over the "
            "datasets on which every model has both. Each split of each dataset chooses both "
            "models on its own validation nodes. This describes the runs and is no test."
        ],
        frame=cells,
    )


def _under_noise(section: Section) -> Iterator[Record]:
    val, test, level = section.val, section.test, pl.col("level")
    for noise in noise_experiments(section):
        done = noise.runs.filter(state="done")
        clean = done.filter(level == level.min()).select("dataset", "model", "seed", val, test)
        noisy = done.filter(level == level.max(), level > level.min()).join(
            clean, on=["dataset", "model", "seed"], suffix="_clean", maintain_order="left"
        )
        models = noise.runs["model"].n_unique()
        noisy = noisy.filter(pl.col("model").n_unique().over("dataset") == models)
        if noisy["model"].n_unique() < 2:
            continue
        changes = noisy.with_columns(pl.col(name) - pl.col(f"{name}_clean") for name in (val, test))
        top, steadiest = (winners(section, on_shared_seeds(runs)) for runs in (noisy, changes))
        scores, drops = (summarise(runs, test, by=["dataset"]) for runs in (top, steadiest))
        yield {
            "noise": noise.title,
            "level": noisy["level"][0],
            "most_accurate": tally(top["model"]),
            test: scores[f"{test}_mean"].mean(),
            "no_better_than_guessing": scores[f"{test}_no_better_than_guessing"].any(),
            "smallest_drop": tally(steadiest["model"]),
            "drop": (-drops[f"{test}_mean"]).mean(),
            "seeds": scores["seeds"].min(),
        }
