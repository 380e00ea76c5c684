"""The whole report: its parts, and the files that they become."""

import base64
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import polars as pl

from hpcgnn import __version__
from hpcgnn.output_files import ForeignFile, OutputFolder
from hpcgnn.plan.spec import stable_hash
from hpcgnn.report.answers import answers
from hpcgnn.report.collect import RUN_COLUMNS, collect
from hpcgnn.report.figures.cache import FigureCache
from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.formats import latex_document, markdown, to_csv, to_latex, to_markdown
from hpcgnn.report.outline import make_figures, make_tables
from hpcgnn.report.section import Section
from hpcgnn.report.significance import model_pairs
from hpcgnn.report.table import Bold, ReportTable
from hpcgnn.store.contents import Contents, required_plans
from hpcgnn.store.layout import Store

_MANIFEST_OF_0_2 = ".written.json"


@dataclass(kw_only=True)
class Part:
    """What the report says about one section."""

    section: Section
    folder: str
    answers: list[ReportTable]
    tables: list[ReportTable]
    figures: list[FigureSpec] = field(default_factory=list)


@dataclass(kw_only=True)
class Report:
    store: Store
    parts: list[Part]
    notes: list[str]

    @property
    def folder(self) -> Path:
        return self.store.root / "report"

    @property
    def frames(self) -> dict[str, pl.DataFrame]:
        """Each table's numbers by its name, with the section in the column `protocol`."""
        found: dict[str, list[pl.DataFrame]] = {}
        for part in self.parts:
            for table in (*part.answers, *part.tables):
                labelled = table.frame.select(
                    pl.lit(part.section.title).alias("protocol"), pl.all()
                )
                found.setdefault(table.name, []).append(labelled)
        return {name: pl.concat(each, how="diagonal_relaxed") for name, each in found.items()}


def build_report(store: Store) -> Report:
    """The tables. Nothing is written."""
    plans = required_plans(store)
    contents = Contents.of(store, plans, RUN_COLUMNS)
    parts = [_part(section, contents) for section in collect(plans, contents)]
    notes = [f"{path.name} is damaged and was left out." for path in sorted(store.damaged)]
    asked = pl.concat(part.section.asked["run_id", "state"] for part in parts)
    # A run counts once, whatever its roles. A study that has not ended has no run yet.
    run_id = pl.col("run_id")
    states = asked.filter(run_id.is_first_distinct() | run_id.is_null())["state"]
    if (states != "done").any():
        notes.append(
            f"This report is partial. Results asked for: {len(states):,}. "
            f"Failed: {(states == 'failed').sum():,}. Missing: {(states == 'missing').sum():,}."
        )
    return Report(store=store, parts=parts, notes=notes)


def save_report(report: Report, *, figures: bool, force: bool, say: Callable[[str], None]) -> None:
    """Tables are saved first, and the page last. Files that an earlier report wrote are removed."""
    written: dict[str, bytes] = {}
    names_of_0_2 = _names_of_0_2(report.folder)
    folder = OutputFolder(report.folder, lambda path: path in names_of_0_2)

    def save(name: str, content: str | bytes) -> None:
        written[name] = data = content.encode() if isinstance(content, str) else content
        try:
            folder.write(name, data, force=force)
        except ForeignFile as error:
            say(f"Kept, and so out of date: {error}")

    pages = ["# Results\n", *(f"{markdown(note)}\n" for note in report.notes)]
    for part in report.parts:
        pages.append(f"## With {markdown(part.section.title)}\n")
        for table in (*part.answers, *part.tables):
            stem = f"{part.folder}/{table.name}"
            pages.append(to_markdown(table))
            save(f"{stem}.md", pages[-1])
            save(f"{stem}.csv", to_csv(table))
            save(f"{stem}.tex", to_latex(table, f"{part.folder}-{table.name}"))
    save("tables.tex", latex_document([name for name in written if name.endswith(".tex")]))
    save("tables.md", "\n".join(pages))

    if figures:
        cache = FigureCache(report.store, say)
        for part in report.parts:
            part.figures = make_figures(part.section, report.store, report.notes)
            for figure in part.figures:
                for suffix, content in cache.files(figure).items():
                    save(f"{part.folder}/{figure.name}.{suffix}", content)
        cache.forget_unused()
    save("index.html", _page(report, written))
    folder.remove_all_but(written)


def _part(section: Section, contents: Contents) -> Part:
    pairs = model_pairs(section)
    return Part(
        section=section,
        folder=_folder_name(section),
        answers=answers(section, pairs),
        tables=make_tables(section, contents, pairs),
    )


def _folder_name(section: Section) -> str:
    """It stays the same as the store grows, since a manuscript may point at it."""
    if not section.settings:
        return "papers-protocol"
    words = re.sub(r"[^a-z0-9]+", "-", section.title.lower())[:48].strip("-")
    return f"{words}-{stable_hash(section.title)[:4]}"


def _page(report: Report, written: dict[str, bytes]) -> str:
    import jinja2

    def image(part: Part, figure: FigureSpec) -> str:
        return base64.b64encode(written[f"{part.folder}/{figure.name}.png"]).decode()

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.tests["bold"] = lambda cell: isinstance(cell, Bold)
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    return template.render(report=report, image=image, version=__version__)


def _names_of_0_2(folder: Path) -> set[Path]:
    """That release listed a report's files without their checksums. The list itself is one."""
    with suppress(FileNotFoundError, ValueError):
        names = json.loads((folder / _MANIFEST_OF_0_2).read_text())
        return {folder / name for name in (*names, _MANIFEST_OF_0_2)}
    return set()
