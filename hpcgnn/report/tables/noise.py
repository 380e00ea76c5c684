"""Scores under noise: one table for each noise, over all its kinds and levels."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import starmap
from typing import NamedTuple

import polars as pl

from hpcgnn.report.problem import qualified
from hpcgnn.report.section import TEST, VAL, Section
from hpcgnn.report.significance import FEWEST_SEEDS, LEVEL, describe_method, holm, paired_test
from hpcgnn.report.summary import CELL, summarise
from hpcgnn.report.table import (
    ABSENT,
    Bold,
    Record,
    ReportTable,
    Stacked,
    count_seeds,
    if_bold,
    mean_and_spread,
    percent,
    with_highest,
    with_seeds,
)
from hpcgnn.report.tables.verdicts import TOO_FEW
from hpcgnn.report.winners import best_results, tally
from hpcgnn.report.wording import capitalised, sentence
from hpcgnn.train.settings import NOISE_KINDS

_CONDITION = ("dataset", "noise_kind", "level")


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

    @property
    def full_title(self) -> str:
        """With the kind, if there is only one."""
        return self.title if self.kinds[1:] else f"{self.kinds[0]} {self.title}".lstrip()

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
    return f"{protocol} The level is the share of {labels} that are wrong. Test labels are clean."


def scores(section: Section) -> Iterator[ReportTable]:
    def show(cell: Record) -> str:
        return with_seeds(mean_and_spread(cell, TEST, cell["highest"]), cell)

    for sweep in sweeps(section):
        cells, spread = count_seeds(section, with_highest(sweep.cells, TEST, *_CONDITION))
        header, rows = _by_condition(section, sweep, cells, show)
        title = f"Test {section.metric} under {sweep.full_title}, in percent"
        yield ReportTable(
            name=sweep.name,
            title=sweep.caption or title,
            header=header,
            rows=rows,
            label_columns=2,
            has_bands=True,
            notes=[
                *([f"{title}."] if sweep.caption else []),
                spread,
                describe_noise(section, sweep),
                *if_bold(rows, "Each dataset's highest mean in a column is in bold."),
            ],
            frame=sweep.cells,
        )


def gains(section: Section) -> Iterator[ReportTable]:
    """Each model against the grid's first, on the same splits and the same noise."""

    def show(cell: Record) -> str:
        margin = None if cell["high"] is None else cell["high"] - cell["difference_mean"]
        text = percent(cell["difference_mean"], margin, signed=True)
        return Bold(text) if cell["p_holm"] is not None and cell["p_holm"] < LEVEL else text

    for sweep in sweeps(section):
        first = min(sweep.runs["model"], key=section.places.__getitem__)
        done = sweep.runs.filter(state="done").select(*_CONDITION, "seed", "model", TEST)
        pairs = done.filter(pl.col("model") != first).join(
            done.filter(model=first).drop("model"), on=[*_CONDITION, "seed"], maintain_order="left"
        )
        differences = pairs.with_columns(difference=pl.col(TEST) - pl.col(f"{TEST}_right"))
        cells = holm(paired_test(section, differences, [*_CONDITION, "model"]), "dataset")
        header, rows = _by_condition(section, sweep, cells, show)
        yield ReportTable(
            name=f"{sweep.name}-gains",
            title=f"Gain in test {section.metric} over {first} under {sweep.full_title}, in points",
            header=header,
            rows=rows,
            label_columns=2,
            has_bands=True,
            notes=[
                f"Mean ± half of the 95% interval. {describe_method(section, cells)}",
                f"A difference is in bold if p < {LEVEL} after Holm's correction over its dataset.",
            ],
            frame=cells.drop("seeds_asked").with_columns(other=pl.lit(first)),
        )


def _by_condition(
    section: Section, sweep: Sweep, cells: pl.DataFrame, show: Callable[[Record], str]
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a table with a column for each kind and level."""
    kinds = ["", *sweep.kinds]

    def heading(kind: str, level: float) -> str:
        if not level:
            return "Clean"
        upper, lower = capitalised(kind), sweep.level(level)
        return Stacked.of(upper, lower, in_one_line=f"{upper} {lower}") if kinds[2:] else lower

    conditions = sorted(
        set(cells["noise_kind", "level"].rows()), key=lambda pair: (kinds.index(pair[0]), pair[1])
    )
    shown: dict[tuple[str, str], dict[tuple[str, float], str]] = defaultdict(dict)
    for cell in cells.iter_rows(named=True):
        shown[cell["dataset"], cell["model"]][cell["noise_kind"], cell["level"]] = show(cell)
    rows = [
        [
            *(qualified(section.heading(dataset), section.own_metric(dataset)), model),
            *(row.get(condition, "") for condition in conditions),
        ]
        for (dataset, model), row in shown.items()
    ]
    return ["Dataset", "Model", *starmap(heading, conditions)], rows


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
        header=["Noise", "Level", "Best", "Smallest drop", "Best's test %", "Drop", "Seeds"],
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
