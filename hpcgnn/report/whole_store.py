"""All sections as one, so that each dataset gets one answer."""

import polars as pl

from hpcgnn.report.problem import problem_labels
from hpcgnn.report.section import Section, place_among


def whole_store(sections: list[Section]) -> Section:
    """A model that several grids ask for stands once, under the first of them."""
    parts = [s.of_role("main", "search", "ablation", "trial") for s in sections]
    problems = (
        section.problems[label].as_run
        for section, part in zip(sections, parts, strict=True)
        for label in part["dataset"].unique(maintain_order=True)
    )
    launched = sections[0].launched
    datasets = problem_labels(problems, launched)
    frames = [
        part.with_columns(
            pl.col("dataset").replace(
                {k: datasets.get(problem.as_run, k) for k, problem in section.problems.items()}
            ),
            pl.col("role").replace("search", "main"),
            section=pl.lit(section.title),
            number=pl.lit(number),
        )
        for number, (section, part) in enumerate(zip(sections, parts, strict=True))
    ]
    model = pl.col("model")
    is_shared = pl.col("number").n_unique().over("model") > 1
    asked = (
        pl.concat(frames)
        .with_columns(
            pl.col("model", "section", "number", "place").first().over("role", "dataset", "cell")
        )
        .unique(["role", "dataset", "cell", "seed"], keep="first", maintain_order=True)
        .with_columns(
            model=pl.when(is_shared).then(pl.format("{} in {}", model, "section")).otherwise(model),
            place=pl.struct("number", "place").rank("dense"),
        )
        .sort(place_among(datasets.values()), "place", maintain_order=True)
    )
    return Section(
        title="All grids",
        folder="",
        names={key: name for section in sections for key, name in section.names.items()},
        problems={label: problem for problem, label in datasets.items()},
        launched=launched,
        asked=asked,
    )
