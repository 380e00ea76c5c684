"""What each model gains over its ablations, paired by seed."""

from collections.abc import Iterator

import polars as pl

from hpcgnn.plan.spec import ACROSS_MODELS, ENSEMBLE
from hpcgnn.report.papers.published import published, source
from hpcgnn.report.section import TEST, Section
from hpcgnn.report.significance import describe_method, paired_test
from hpcgnn.report.table import ABSENT, Record, ReportTable, interval, percent, pivot, with_seeds

_WITHOUT_AN_MLP_ABLATION = ("mlp", "one-layer", ACROSS_MODELS, ENSEMBLE)
_PUBLISHED_ABLATIONS = {"head=none": "gain_over_only_gnn", "mlp": "gain_over_only_mlp"}


def gains(section: Section) -> Iterator[ReportTable]:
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
            "experiment",
            model="model_main",
            family="family_main",
            family_right="family",
            settings="settings_main",
            settings_right="settings",
            difference=pl.col(f"{TEST}_main") - pl.col(TEST),
        )
        .filter(is_mlp | (is_same_model & has_the_model_s_settings))
        .with_columns(
            over=pl.when(is_mlp).then(pl.concat_str(pl.lit("mlp "), extra)).otherwise(extra)
        )
        .with_columns(pl.col("over").str.strip_chars())
    )
    cells = paired_test(section, differences, ["dataset", "experiment", "over", "model", "cell"])
    theirs = published(section, "gnn-mlp", 2).select(
        "dataset",
        model="method",
        over=pl.col("metric").replace({v: k for k, v in _PUBLISHED_ABLATIONS.items()}),
        published=pl.col("published") / 100,
    )
    cells = cells.drop("cell").join(
        theirs, on=["dataset", "model", "over"], how="left", maintain_order="left"
    )
    lines = ["gain", "95% interval"]
    notes = [f"The number of seeds is in brackets. {describe_method(section, cells)}"]
    if cells["published"].is_not_null().any():
        lines.append("published")
        notes.append(source("gnn-mlp"))

    def show(cell: Record) -> str:
        if cell["line"] == "gain":
            return with_seeds(percent(cell["difference_mean"], signed=True), cell)
        return (
            interval(cell)
            if cell["line"] != "published"
            else percent(cell["published"], signed=True)
        )

    is_named = pl.col("over").n_unique().over("experiment") == 1
    long = cells.with_columns(over=pl.when(is_named).then("experiment").otherwise("over")).join(
        pl.DataFrame({"line": lines}), how="cross", maintain_order="left_right"
    )
    models, rows = pivot(long, ["dataset", "over", "line"], "model", show)
    yield ReportTable(
        name="gains",
        title=f"Gain in test {section.metric} over the ablations, in points",
        header=["Dataset", "Over", "", *models],
        rows=[row for row in rows if set(row[3:]) - {"", ABSENT}],
        label_columns=3,
        notes=notes,
        frame=cells,
    )
