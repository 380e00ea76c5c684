"""Differences paired by seed: gains over ablations, all pairs of models, and ranks."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.plan.spec import ACROSS_MODELS, ENSEMBLE
from hpcgnn.report.collect import Section
from hpcgnn.report.published import published, source
from hpcgnn.report.significance import (
    FEWEST_SEEDS,
    LEVEL,
    MOST_MODELS,
    mean_ranks,
    overlap,
    paired_test,
)
from hpcgnn.report.table import ABSENT, Best, Record, Table, percent, pivot, seeds, with_seeds

_WITHOUT_AN_MLP_ABLATION = ("mlp", "one-layer", ACROSS_MODELS, ENSEMBLE)
_PUBLISHED_ABLATIONS = {"head=none": "gain_over_only_gnn", "mlp": "gain_over_only_mlp"}


def gains(section: Section) -> Iterator[Table]:
    """An ablation pairs with the model that it changes. The MLP pairs with every encoder."""
    settings = pl.col("departures").str.extract_all(r"\S+")
    main, ablations = (
        section.of_role(role).with_columns(settings=settings) for role in ("main", "ablation")
    )
    is_mlp = (pl.col("family_right") == "mlp") & ~pl.col("family").is_in(_WITHOUT_AN_MLP_ABLATION)
    is_same_model = pl.col("family") == pl.col("family_right")
    has_the_model_s_settings = (
        pl.col("settings").list.set_difference("settings_right").list.len() == 0
    )
    extra = pl.col("settings_right").list.set_difference("settings").list.join(" ")
    differences = (
        ablations.join(main, on=["dataset", "seed"], suffix="_main", maintain_order="left_right")
        .select(
            "dataset",
            "cell",
            model="model_main",
            family="family_main",
            family_right="family",
            settings="settings_main",
            settings_right="settings",
            difference=pl.col("test_accuracy_main") - pl.col("test_accuracy"),
        )
        .filter(is_mlp | (is_same_model & has_the_model_s_settings))
        .with_columns(
            over=pl.when(is_mlp).then(pl.concat_str(pl.lit("mlp "), extra)).otherwise(extra)
        )
        .with_columns(pl.col("over").str.strip_chars())
    )
    cells = paired_test(differences, ["dataset", "over", "model", "cell"], overlap(section))
    theirs = published(section, "gnn-mlp", 2).select(
        "dataset",
        model="method",
        over=pl.col("metric").replace({v: k for k, v in _PUBLISHED_ABLATIONS.items()}),
        published=pl.col("published") / 100,
    )
    cells = cells.drop("cell").join(
        theirs, on=["dataset", "model", "over"], how="left", maintain_order="left"
    )
    lines = ["gain", "95% interval"] + ["published"] * cells["published"].is_not_null().any()

    def show(cell: Record) -> str:
        if cell["line"] == "gain":
            return with_seeds(percent(cell["difference_mean"], signed=True), cell)
        return (
            _interval(cell)
            if cell["line"] != "published"
            else percent(cell["published"], signed=True)
        )

    named = {"head=none": "only GNN", "mlp": "only MLP"}
    long = cells.with_columns(pl.col("over").replace(named)).join(
        pl.DataFrame({"line": lines}), how="cross", maintain_order="left_right"
    )
    models, rows = pivot(long, ["dataset", "over", "line"], "model", show)
    yield Table(
        name="table2-gains",
        title="Table 2. Gain in test accuracy over the ablations, in points",
        header=["dataset", "over", "", *models],
        rows=rows,
        label_columns=3,
        notes=[f"The number of seeds is in brackets. {_method(section)}"]
        + [source("gnn-mlp")] * ("published" in lines),
        frame=cells,
    )


def pairs(section: Section, cells: pl.DataFrame) -> Iterator[Table]:
    rows = [
        [
            *(cell[name] for name in ("dataset", "model", "other")),
            percent(cell["difference_mean"], signed=True),
            _interval(cell),
            p_value(cell["p"]),
            (Best if (cell["p_holm"] or 1) < LEVEL else str)(p_value(cell["p_holm"])),
            seeds(cell),
        ]
        for cell in cells.iter_rows(named=True)
    ]
    notes = [
        _method(section),
        f"Holm's correction is over all pairs of a dataset; values below {LEVEL} are in bold.",
    ]
    if section.contenders["model"].n_unique() > MOST_MODELS:
        notes.append(f"Only each dataset's first {MOST_MODELS} models on validation are compared.")
    yield Table(
        name="paired-tests",
        title="Differences in test accuracy between models, in points",
        header=["dataset", "model", "minus", "difference", "95% interval", "p", "Holm p", "seeds"],
        rows=rows,
        label_columns=3,
        notes=notes,
        frame=cells,
    )


def ranks(section: Section) -> Iterator[Table]:
    cells = mean_ranks(section)
    if len(cells) > 1 and cells["datasets"][0] > 1:
        first = cells["mean_rank"][0]
        yield Table(
            name="mean-ranks",
            title="Mean rank by test accuracy across datasets",
            header=["model", "mean rank", "datasets"],
            rows=[
                [model, (Best if rank == first else str)(f"{rank:.2f}"), str(count)]
                for model, rank, count in cells.iter_rows()
            ],
            notes=["Over the datasets and seeds that every model has finished. It is no test."],
            frame=cells,
        )


def p_value(p: float | None) -> str:
    return ABSENT if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _interval(cell: Record) -> str:
    return ABSENT if cell["low"] is None else f"{percent(cell['low'])} to {percent(cell['high'])}"


def _method(section: Section) -> str:
    test = (
        "Nadeau and Bengio's corrected t-test, which allows for the overlap of random splits"
        if overlap(section)
        else "a paired t-test, and hold for this dataset's own test nodes alone"
    )
    return (
        f"Differences are paired by seed. Intervals come from {test}. With fewer than "
        f"{FEWEST_SEEDS} seeds, or none that differ, nothing is claimed."
    )
