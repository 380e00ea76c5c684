"""The sizes of the datasets."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.papers.published import OTHER_SIZES, published, source
from hpcgnn.report.section import Section
from hpcgnn.report.table import ABSENT, ReportTable

_COUNTS = ("nodes", "edges", "features", "classes")


def datasets(section: Section) -> Iterator[ReportTable]:
    theirs = {
        (row[0], row[2]): int(row[3]) for row in published(section, "one-layer", 2).iter_rows()
    }
    listed = {name: problem.dataset for name, problem in section.problems.items()}
    cells = pl.DataFrame(
        [
            {"dataset": name, "origin": dataset.origin, "fingerprint": dataset.fingerprint}
            | {count: getattr(dataset.size, count) for count in _COUNTS}
            | {f"published_{count}": theirs.get((name, count)) for count in _COUNTS[:2] if theirs}
            for name, dataset in listed.items()
        ],
        infer_schema_length=None,
    )
    shown, edges = cells.drop("fingerprint"), "An undirected edge counts twice."
    yield ReportTable(
        name="datasets",
        title="The datasets",
        header=[name.replace("_", " ").capitalize() for name in shown.columns],
        rows=[
            [name, origin, *(ABSENT if count is None else f"{count:,}" for count in counts)]
            for name, origin, *counts in shown.iter_rows()
        ],
        label_columns=2,
        notes=[edges, source("one-layer"), OTHER_SIZES] if theirs else [edges],
        frame=cells,
    )
