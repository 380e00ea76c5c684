"""What the report says first: the best models, and how sure that is."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.collect import Section
from hpcgnn.report.significance import FEWEST_SEEDS, LEVEL
from hpcgnn.report.summary import leaders, summarise
from hpcgnn.report.table import ABSENT, Record, Table, percent, score, seeds
from hpcgnn.report.tables.comparisons import p_value
from hpcgnn.report.tables.scores import noise_cells

_TOO_FEW = f"too few seeds (needs {FEWEST_SEEDS})"


def answers(section: Section, pairs: pl.DataFrame) -> list[Table]:
    return [
        table for table in (_best_models(section, pairs), _noise_resistance(section)) if table.rows
    ]


def _best_models(section: Section, pairs: pl.DataFrame) -> Table:
    pairs = pairs.select("dataset", "model", "other", "seeds", "difference_mean", "p_holm")
    mirrored = pairs.with_columns(-pl.col("difference_mean"), model="other", other="model")
    closest = (
        pl.concat([pairs, mirrored])
        .sort("difference_mean", "other")
        .group_by("dataset", "model")
        .agg(
            rival=pl.col("other").first(),
            lead=pl.col("difference_mean").first(),
            paired_seeds=pl.col("seeds").min(),
            # A lead over all is only as sure as the least sure of them.
            p_holm=pl.col("p_holm").fill_null(1).max(),
        )
    )
    cells = summarise(leaders(section, section.contenders, 1), "test_accuracy").join(
        closest, on=["dataset", "model"], how="left", maintain_order="left"
    )
    return Table(
        name="best-models",
        title="The best model for each dataset",
        header=[
            "dataset",
            "best on validation",
            "lead significant?",
            "test %",
            "seeds",
            "lead",
            "over",
        ],
        rows=[
            [
                *(cell["dataset"], cell["model"], _verdict(cell)),
                *(score(cell, "test_accuracy"), seeds(cell)),
                *(percent(cell["lead"], signed=True), cell["rival"] or ABSENT),
            ]
            for cell in cells.iter_rows(named=True)
        ],
        label_columns=3,
        notes=[
            "The model is chosen on validation nodes. Its lead is in points of test accuracy over "
            "the strongest other model, and is significant if it beats every other one."
        ],
        frame=cells,
    )


def _verdict(cell: Record) -> str:
    if cell["rival"] is None:
        return "nothing to compare"
    if cell["paired_seeds"] < FEWEST_SEEDS:
        return _TOO_FEW
    if cell["lead"] <= 0:
        return "no lead on test"
    return f"{'yes' if cell['p_holm'] < LEVEL else 'no'} (Holm p {p_value(cell['p_holm'])})"


def _noise_resistance(section: Section) -> Table:
    cells = pl.DataFrame(list(_under_noise(section)))
    return Table(
        name="noise-resistance",
        title="Which model stands noise best",
        header=["noise", "level", "most accurate", "test %", "smallest drop", "points", "seeds"],
        rows=[
            [cell["noise"], f"{cell['level']:g}", *_winners(cell), str(cell["seeds"])]
            for cell in cells.iter_rows(named=True)
        ],
        notes=[
            "Test accuracy at the highest level, and its drop from the lowest, as means over the "
            "datasets on which every model has both. This describes the runs and is no test."
        ],
        frame=cells,
    )


def _winners(cell: Record) -> list[str]:
    if cell["seeds"] < FEWEST_SEEDS:
        return [_TOO_FEW, ABSENT, ABSENT, ABSENT]
    accuracy, drop = percent(cell["test_accuracy"]), percent(cell["drop"])
    return [cell["most_accurate"], accuracy, cell["smallest_drop"], drop]


def _under_noise(section: Section) -> Iterator[Record]:
    for _, words, cells in noise_cells(section):
        level, accuracy = pl.col("level"), pl.col("test_accuracy_mean")
        done = cells.filter(pl.col("seeds") > 0)
        ends = done.filter((level == level.min()) | (level == level.max()))
        complete = ends.filter(pl.len().over("dataset") == 2 * cells["model"].n_unique())
        if complete["model"].n_unique() < 2:
            continue
        noisy, clean = (accuracy.filter(level == end).mean() for end in (level.max(), level.min()))
        models = complete.group_by("model", maintain_order=True).agg(
            noisy=noisy, drop=clean - noisy
        )
        top = models.sort("noisy", descending=True, maintain_order=True).row(0, named=True)
        steadiest = models.sort("drop", maintain_order=True).row(0, named=True)
        yield {
            "noise": words,
            "level": complete["level"].max(),
            "most_accurate": top["model"],
            "test_accuracy": top["noisy"],
            "smallest_drop": steadiest["model"],
            "drop": steadiest["drop"],
            "seeds": complete["seeds"].min(),
        }
