"""Our measurements beside the papers' published numbers."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.report.papers.published import (
    FEWER_LABELS,
    INCONSISTENT,
    IS_ONE_LAYER,
    PAPERS,
    UNDEFINED_SPREAD,
    published,
    source,
)
from hpcgnn.report.section import Section
from hpcgnn.report.summary import summarise
from hpcgnn.report.table import (
    Record,
    ReportTable,
    mean_and_spread,
    percent,
    pivot,
    seeds,
    with_seeds,
)
from hpcgnn.report.winners import as_one_model, best_results


def measured_and_published(section: Section) -> Iterator[ReportTable]:
    theirs = pl.concat(
        [
            published(section, "gnn-mlp", 1),
            published(section, "one-layer", 3, 4).filter(method="one-layer"),
        ]
    ).filter(metric="test_accuracy")
    cells = (
        summarise(section.of_role("main"), "test_accuracy")
        .filter(pl.col("seeds") > 0)
        .join(
            theirs.select("dataset", model="method", published=pl.col("published") / 100),
            on=["dataset", "model"],
            maintain_order="left",
        )
        .with_columns(difference=pl.col("test_accuracy_mean") - pl.col("published"))
    )
    yield ReportTable(
        name="measured-and-published",
        title="Test accuracy as measured and as published, in percent",
        header=["Dataset", "Model", "Measured", "Seeds", "Published", "Difference"],
        rows=[
            [
                *(
                    cell["dataset"],
                    cell["model"],
                    mean_and_spread(cell, "test_accuracy"),
                    seeds(cell),
                ),
                *(_as_published(cell["published"]), percent(cell["difference"], signed=True)),
            ]
            for cell in cells.iter_rows(named=True)
        ],
        label_columns=2,
        notes=[
            f"Published: Table 1 of {PAPERS['gnn-mlp']}, which gives whole percents, and for "
            f"one-layer, Tables 3 and 4 of {PAPERS['one-layer']}.",
            INCONSISTENT,
            UNDEFINED_SPREAD,
        ],
        frame=cells,
    )


def earlier_methods(section: Section) -> Iterator[ReportTable]:
    best, one_layer = (
        as_one_model(best_results(section, section.contenders.filter(kind)))
        for kind in (~IS_ONE_LAYER, IS_ONE_LAYER)
    )
    yield _beside(section, best, "gnn-mlp", 4, "best on validation")
    yield _beside(section, one_layer, "one-layer", 3, "one-layer")
    yield _beside(section, one_layer, "one-layer", 4, "one-layer")


def _beside(
    section: Section, runs: pl.DataFrame, paper: str, number: int, ours: str
) -> ReportTable:
    theirs = published(section, paper, number).select(
        "dataset",
        "method",
        origin=pl.lit("published"),
        test_accuracy_mean=pl.col("published") / 100,
    )
    measured = (
        summarise(runs, "test_accuracy")
        .join(theirs, on="dataset", how="semi", maintain_order="left")
        .with_columns(method=pl.lit(ours), origin=pl.lit("measured"))
    )
    theirs = theirs.join(measured, on="dataset", how="semi", maintain_order="left")
    cells = pl.concat([theirs, measured], how="diagonal")

    def show(cell: Record) -> str:
        if cell["origin"] == "measured":
            return with_seeds(mean_and_spread(cell, "test_accuracy"), cell)
        return _as_published(cell["test_accuracy_mean"])

    datasets, rows = pivot(cells, ["origin", "method"], "dataset", show)
    notes = [source(paper), FEWER_LABELS, UNDEFINED_SPREAD, "The number of seeds is in brackets."]
    name, title = f"table{number}-earlier-methods", f"Table {number}. Test accuracy"
    if paper == "one-layer":
        name, title = f"one-layer-{name}", f"One-layer GCN, {title} of the one-layer GCN"
    else:
        pairs = measured["model", "dataset"].rows()
        chosen = "; ".join(f"{model} on {section.heading(label)}" for model, label in pairs)
        notes += [INCONSISTENT, f"Best on each split's own validation nodes: {chosen}."]
    return ReportTable(
        name=name,
        title=f"{title} beside earlier methods, in percent",
        header=["", "Method", *datasets],
        rows=rows,
        label_columns=2,
        notes=notes,
        frame=cells,
    )


def _as_published(fraction: float) -> str:
    """Rounding again, or adding a zero, would misquote it."""
    return f"{100 * fraction:.4g}"
