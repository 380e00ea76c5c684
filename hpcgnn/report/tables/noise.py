"""Scores under noise: one table for each noise, over all its kinds and levels."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from hpcgnn.report.problem import qualified
from hpcgnn.report.section import TEST, VAL, Section
from hpcgnn.report.significance import FEWEST_SEEDS
from hpcgnn.report.summary import CELL, summarise
from hpcgnn.report.table import (
    ABSENT,
    Record,
    ReportTable,
    count_seeds,
    mean_and_spread,
    percent,
    pivot,
    with_highest,
    with_seeds,
)
from hpcgnn.report.tables.verdicts import TOO_FEW
from hpcgnn.report.winners import best_results, tally
from hpcgnn.report.wording import sentence
from hpcgnn.train.settings import NOISE_KINDS


class Sweep(NamedTuple):
    """The runs at all levels of one noise."""

    name: str
    """For files."""
    title: str
    caption: str
    """The grid's own, if it has one."""
    runs: pl.DataFrame
    cells: pl.DataFrame
    """By dataset, model, kind and level. Level 0 has no kind."""

    @property
    def kinds(self) -> list[str]:
        return (
            self.runs.filter(pl.col("level") > 0)["noise_kind"]
            .unique(maintain_order=True)
            .to_list()
        )

    def of_kind(self, frame: pl.DataFrame, kind: str) -> pl.DataFrame:
        return frame.filter(pl.col("noise_kind").is_in([kind, ""]))

    def level(self, level: float) -> str:
        return f"{100 * level:g}%" if self.name == "label-noise" else f"{level:g}"


def sweeps(section: Section) -> Iterator[Sweep]:
    for noise in NOISE_KINDS:
        if (runs := section.of_role(noise)).is_empty():
            continue
        own = section.caption_of(runs.filter(pl.col("level") > 0))
        caption = own or (section.caption if section.is_about_noise else None) or ""
        cells = summarise(runs, TEST, by=(*CELL, "noise_kind", "level"))
        yield Sweep(noise.replace("_", "-"), noise.replace("_", " "), caption, runs, cells)


def describe_noise(section: Section, sweep: Sweep) -> str:
    protocol = sentence(section.describe(sweep.cells, lambda problem: problem.protocol))
    if sweep.name != "label-noise":
        return f"{protocol} The level is the standard deviation of Gaussian noise on each feature."
    labels = section.describe(sweep.cells, lambda problem: f"{problem.noisy_labels} labels")
    return f"{protocol} The level is the share of flipped {labels}. Test labels are clean."


def scores(section: Section) -> Iterator[ReportTable]:
    def heading(dataset: str) -> str:
        return qualified(section.heading(dataset), section.own_metric(dataset))

    for sweep in sweeps(section):
        kinds = sweep.kinds
        cells, spread = count_seeds(
            with_highest(sweep.cells, TEST, "dataset", "noise_kind", "level")
        )
        conditions = sorted(
            cells["noise_kind", "level"].unique().rows(),
            key=lambda pair: (pair[1] > 0 and kinds.index(pair[0]) + 1, pair[1]),
        )
        headings = {
            (kind, level): f"{kind if kinds[1:] else ''} {sweep.level(level)}".lstrip()
            if level
            else "clean"
            for kind, level in conditions
        }
        column = pl.Series([headings[pair] for pair in cells["noise_kind", "level"].rows()])
        found, rows = pivot(
            cells.with_columns(column=column),
            ["dataset", "model"],
            "column",
            lambda cell: with_seeds(mean_and_spread(cell, TEST, cell["highest"]), cell),
        )
        places = [2 + found.index(name) for name in headings.values()]
        noise = sweep.title if kinds[1:] else f"{kinds[0]} {sweep.title}".lstrip()
        title = f"Test {section.metric} under {noise}, in percent"
        yield ReportTable(
            name=sweep.name,
            title=sweep.caption or title,
            header=["Dataset", "Model", *headings.values()],
            rows=[[heading(row[0]), row[1], *(row[n] for n in places)] for row in rows],
            label_columns=2,
            notes=[
                *([f"{title}."] if sweep.caption else []),
                spread,
                describe_noise(section, sweep),
                "Each dataset's highest mean in a column is in bold.",
            ],
            frame=sweep.cells,
        )


def at_highest_level(sweep: Sweep, kind: str) -> pl.DataFrame:
    done, level = sweep.of_kind(sweep.runs, kind).filter(state="done"), pl.col("level")
    return done.filter(level == level.max(), level > 0)


def resistance(section: Section) -> Iterator[ReportTable]:
    cells = pl.DataFrame(list(_resistance(section)))

    def results(cell: Record) -> list[str]:
        if cell["seeds"] < FEWEST_SEEDS:
            return [TOO_FEW, ABSENT, ABSENT, ABSENT]
        score = percent(cell[TEST], is_guess=cell["no_better_than_guessing"])
        return [cell["most_accurate"], cell["smallest_drop"], score, percent(cell["drop"])]

    yield ReportTable(
        name="noise-resistance",
        title=f"Which model stands noise best, by {section.metric}",
        header=["noise", "level", "best", "smallest drop", "best's test %", "drop", "seeds"],
        rows=[
            [cell["noise"], f"{cell['level']:g}", *results(cell), str(cell["seeds"])]
            for cell in cells.iter_rows(named=True)
        ],
        label_columns=4,
        notes=[
            "The test score at the highest level, and its drop in points from the lowest, as means "
            "over the datasets on which every model has both. Each split of each dataset chooses "
            "both models on its own validation nodes. This describes the runs and is no test."
        ],
        frame=cells,
    )


def _resistance(section: Section) -> Iterator[Record]:
    level = pl.col("level")
    for sweep, kind in ((each, kind) for each in sweeps(section) for kind in each.kinds):
        runs = sweep.of_kind(sweep.runs, kind)
        clean = runs.filter(level == level.min(), state="done")
        noisy = at_highest_level(sweep, kind).join(
            clean.select("dataset", "model", "seed", "level", VAL, TEST),
            on=["dataset", "model", "seed"],
            suffix="_clean",
            maintain_order="left",
        )
        has_all = pl.col("model").n_unique().over("dataset") == runs["model"].n_unique()
        noisy = noisy.filter(has_all, level > pl.col("level_clean"))
        if noisy["model"].n_unique() < 2:
            continue
        changes = noisy.with_columns(pl.col(name) - pl.col(f"{name}_clean") for name in (VAL, TEST))
        top, steadiest = (best_results(section, each) for each in (noisy, changes))
        means, drops = (summarise(each, TEST, by=["dataset"]) for each in (top, steadiest))
        yield {
            "noise": f"{kind} {sweep.title}" if sweep.kinds[1:] else sweep.title,
            "level": noisy["level"][0],
            "most_accurate": tally(top["model"]),
            TEST: means[f"{TEST}_mean"].mean(),
            "no_better_than_guessing": means[f"{TEST}_no_better_than_guessing"].any(),
            "smallest_drop": tally(steadiest["model"]),
            "drop": (-drops[f"{TEST}_mean"]).mean(),
            "seeds": means["seeds"].min(),
        }
