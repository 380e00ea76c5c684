"""The best model for each dataset, how sure its lead is, and whether the graph helps."""

import json

import polars as pl

from hpcgnn.plan.spec import ACROSS_MODELS, ENSEMBLE
from hpcgnn.registry import sees_edges
from hpcgnn.report.section import TEST, Section
from hpcgnn.report.significance import FEWEST_SEEDS, LEVEL, differences, paired_test
from hpcgnn.report.summary import summarise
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
from hpcgnn.report.winners import as_one_model, on_contested_seeds, winners

TOO_FEW = f"too few seeds (needs {FEWEST_SEEDS})"
EACH_SPLIT = "Each split chooses on its own validation nodes, and ×2 means that two seeds chose so."


def best_models(section: Section, pairs: pl.DataFrame) -> ReportTable:
    runs = on_contested_seeds(section, section.contenders)
    first = winners(section, runs)
    second = winners(
        section,
        runs.join(first, on=["dataset", "seed", "model"], how="anti", maintain_order="left"),
    )
    leads = (
        differences(as_one_model(first), as_one_model(second))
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
        summarise(as_one_model(first), TEST)
        .join(unanimous, on="dataset", maintain_order="left")
        .join(leads, on="dataset", how="left", maintain_order="left")
        .join(over_all, on=["dataset", "model"], how="left", maintain_order="left")
    )
    return ReportTable(
        name="best-models",
        title=f"The best model for each dataset, by {section.metric}",
        header=[
            *("Dataset", "Best on validation", "Lead significant?"),
            *("Test %", "Seeds", "Lead", "Over"),
        ],
        rows=[
            [
                *(cell["dataset"], cell["model"], _is_lead_significant(cell)),
                *(mean_and_spread(cell, TEST), seeds(cell)),
                *(percent(cell["lead"], signed=True), cell["rival"] or ABSENT),
            ]
            for cell in cells.iter_rows(named=True)
        ],
        label_columns=3,
        notes=[
            f"{EACH_SPLIT} The lead is in points of test {section.metric} over the runner-up on "
            "validation. It is significant if all splits choose one model, and that model beats "
            "every other one."
        ],
        frame=cells,
    )


def _is_lead_significant(cell: Record) -> str:
    if cell["rival"] is None:
        return "nothing to compare"
    if cell["paired_seeds"] < FEWEST_SEEDS:
        return TOO_FEW
    if not cell["is_unanimous"]:
        return "no: the splits choose differently"
    if cell["least_lead"] <= 0:
        return "no lead on test"
    return f"{'yes' if cell['p_holm'] < LEVEL else 'no'} (Holm p {p_value(cell['p_holm'])})"


def graph_helps(section: Section) -> ReportTable:
    """Ensembles are left out, or the gain of averaging would be put down to the edges."""
    runs = section.of_role("main", "ablation", "trial").filter(pl.col("run_model") != ENSEMBLE)
    # A search is named by the model that it found, and a model that the grid lists by its label.
    is_found = pl.col("family").str.starts_with(ACROSS_MODELS) | (pl.col("role") == "trial")
    runs = runs.with_columns(name=pl.when(is_found).then("run_model").otherwise("model"))
    flags = [
        sees_edges(m, json.loads(text)) for m, text in runs["run_model", "settings_json"].rows()
    ]
    has_edges = pl.Series(flags, dtype=pl.Boolean)
    graph, blind = (winners(section, runs.filter(side)) for side in (has_edges, ~has_edges))
    graph, blind = (
        as_one_model(side.join(other, on=["dataset", "seed"], how="semi"), "name")
        for side, other in ((graph, blind), (blind, graph))
    )
    gains = differences(graph, blind)
    cells = paired_test(section, gains, ["dataset", "model", "other"])
    for prefix, side in (("", graph), ("other_", blind)):
        scores = summarise(side, TEST, by=["dataset"]).drop("seeds", "seeds_asked")
        scores = scores.select("dataset", pl.exclude("dataset").name.prefix(prefix))
        cells = cells.join(scores, on="dataset", maintain_order="left")
    return ReportTable(
        name="graph-helps",
        title=f"Whether the graph helps, by test {section.metric} in percent",
        header=[
            *("Dataset", "Does it help?", "Best with edges", "Best without"),
            *("With", "Without", "Gain", "95% interval", "Seeds"),
        ],
        rows=[
            [
                *(cell["dataset"], does_it_help(cell), cell["model"], cell["other"]),
                *(mean_and_spread(cell, f"{prefix}{TEST}") for prefix in ("", "other_")),
                *(percent(cell["difference_mean"], signed=True), interval(cell), seeds(cell)),
            ]
            for cell in section.in_order(cells).iter_rows(named=True)
            if cell["seeds"]
        ],
        label_columns=4,
        notes=[f"Single models are compared, a search's trials among them. {EACH_SPLIT}"],
        frame=cells,
    )


def does_it_help(cell: Record) -> str:
    is_ahead = cell["difference_mean"] > 0
    if cell["p"] is None:
        cause = TOO_FEW if cell["seeds"] < FEWEST_SEEDS else "the seeds do not differ"
        return f"{'it seems to' if is_ahead else 'it seems not to'}: {cause}"
    verdict = "no clear gain" if cell["p"] >= LEVEL else "yes" if is_ahead else "no, it hurts"
    return f"{verdict} (p {p_value(cell['p'])})"
