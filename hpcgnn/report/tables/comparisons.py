"""All pairs of models, and their ranks."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.section import Section
from hpcgnn.report.significance import LEVEL, MOST_MODELS, describe_method, mean_ranks
from hpcgnn.report.table import Bold, ReportTable, interval, p_value, percent, seeds


def pairs(section: Section, cells: pl.DataFrame) -> Iterator[ReportTable]:
    rows = [
        [
            *(cell[name] for name in ("dataset", "model", "other")),
            percent(cell["difference_mean"], signed=True),
            interval(cell),
            p_value(cell["p"]),
            (Bold if (cell["p_holm"] or 1) < LEVEL else str)(p_value(cell["p_holm"])),
            seeds(cell),
        ]
        for cell in cells.iter_rows(named=True)
    ]
    notes = [
        describe_method(section, cells),
        f"Holm's correction is over all pairs of a dataset; values below {LEVEL} are in bold.",
    ]
    if section.contenders["model"].n_unique() > MOST_MODELS:
        notes.append(
            f"Over {MOST_MODELS} models are compared only with each split's best on validation."
        )
    yield ReportTable(
        name="paired-tests",
        title=f"Differences in test {section.metric} between models, in points",
        header=["Dataset", "Model", "Minus", "Difference", "95% interval", "p", "Holm p", "Seeds"],
        rows=rows,
        label_columns=3,
        notes=notes,
        frame=cells,
    )


def ranks(section: Section) -> Iterator[ReportTable]:
    cells = mean_ranks(section)
    if len(cells) > 1 and cells["datasets"][0] > 1:
        first = cells["mean_rank"][0]
        yield ReportTable(
            name="mean-ranks",
            title=f"Mean rank by test {section.metric} across datasets",
            header=["Model", "Mean rank", "Datasets"],
            rows=[
                [model, (Bold if rank == first else str)(f"{rank:.2f}"), str(count)]
                for model, rank, count in cells.iter_rows()
            ],
            notes=["Over the datasets and seeds that every model has finished. It is no test."],
            frame=cells,
        )
