"""What every table of a section gets: its cautions, display names and named metric columns."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.papers.numbering import numbered
from hpcgnn.report.section import Section
from hpcgnn.report.table import ReportTable
from hpcgnn.report.tables.inventory import unfinished_searches
from hpcgnn.report.wording import sentence
from hpcgnn.train.settings import describe_settings

_WITHOUT_SCORES = ("datasets", "gaps", "search-settings")
_NAMING_THEIR_PROTOCOL = ("answers", "main-table", "all-scores", "ablations")
_OF_ALL_LEVELS = ("noise", "datasets", "gaps", "search-choices")
_NAMING_THEIR_METRICS = (
    *("answers", "main-table", "all-scores", "ablations", "feature-noise", "label-noise"),
    *("metrics", "per-class", *_WITHOUT_SCORES),
)


def finished(section: Section, tables: Iterable[ReportTable]) -> list[ReportTable]:
    """Each table carries its cautions, since it may be copied into a paper on its own."""
    done = []
    for table in (table for table in tables if table.rows):
        notes = list(table.notes)
        if table.name not in _WITHOUT_SCORES:
            says_so = table.name in _NAMING_THEIR_PROTOCOL or "noise" in table.name
            notes += [*([] if says_so else _noise(section)), *_caveats(section)]
        if section.metric == "score" and table.name not in _NAMING_THEIR_METRICS:
            metrics = section.describe(section.asked, lambda problem: problem.metric)
            notes.append(f"The score is {metrics}.")
        if section.is_about_noise and not any(word in table.name for word in _OF_ALL_LEVELS):
            notes.append("This table covers only the lowest level of noise.")
        if section.follows_papers and section.settings:
            notes.append(
                f"Differs from the papers' protocol: {describe_settings(section.settings)}."
            )
        table = replace(table, notes=notes, frame=_with_metric_names(section, table.frame))
        table = _with_headings(section, table)
        done.append(numbered(table) if section.follows_papers else table)
    return done


def with_cautions(section: Section, figure: FigureSpec) -> FigureSpec:
    noise = [] if "noise" in figure.name else _noise(section)
    return replace(figure, caption=" ".join([figure.caption, *noise, *_caveats(section)]))


def _noise(section: Section) -> list[str]:
    """Scores under noise must not pass for clean ones."""
    runs = section.contenders
    problems = [section.problems[label] for label in runs["dataset"].unique()]
    if all(problem.as_run == problem.clean for problem in problems):
        return []
    return [sentence(section.describe(runs, lambda problem: problem.protocol))]


def _caveats(section: Section) -> list[str]:
    carried = section.asked.filter(pl.col("caveat").is_not_null(), pl.col("role") != "trial")
    notes = [section.of_models(runs, runs["caveat"][0]) for runs in carried.partition_by("caveat")]
    if len(interim := section.asked.filter(pl.col("trials_left") > 0, state="done")):
        notes.append(section.of_models(interim, unfinished_searches(interim)))
    return notes


def _with_headings(section: Section, table: ReportTable) -> ReportTable:
    """The datasets' display names, down the side or across the top."""
    headings = {label: section.heading(label) for label in section.problems}
    if table.header[0] == "Dataset":
        return replace(table, rows=[[headings.get(a, a), *rest] for a, *rest in table.rows])
    return replace(table, header=[headings.get(name, name) for name in table.header])


def _with_metric_names(section: Section, frame: pl.DataFrame) -> pl.DataFrame:
    """Name each row's `metric`, and repeat a column such as `test_score_mean` under that name."""
    objectives = {label: problem["objective"] for label, problem in section.problems.items()}
    if not (scored := [name for name in frame.columns if "_score" in name]):
        return frame
    if "dataset" in frame.columns:
        metric = pl.col("dataset").replace_strict(objectives, return_dtype=pl.String)
    else:
        first, *others = set(objectives.values())
        metric = pl.lit(None if others else first, pl.String)
    return frame.with_columns(metric=metric).with_columns(
        pl.when(metric=objective).then(name).alias(alias)
        for objective in dict.fromkeys(objectives.values())
        for name in scored
        if (alias := name.replace("_score", f"_{objective}")) not in frame.columns
    )
