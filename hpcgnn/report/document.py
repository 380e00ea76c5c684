"""The whole report: its parts, and the files that they become."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from hpcgnn.output_files import ForeignFile, OutputFolder
from hpcgnn.report.collect import RUN_COLUMNS, collect
from hpcgnn.report.figures.cache import FigureCache
from hpcgnn.report.figures.fonts import legible
from hpcgnn.report.formats import markdown, to_csv, to_markdown
from hpcgnn.report.latex import latex_document, to_latex
from hpcgnn.report.outline import Part, section_part, whole_store_parts
from hpcgnn.report.page import page
from hpcgnn.report.tables.inventory import distinct_results
from hpcgnn.store.contents import Contents, required_plans
from hpcgnn.store.layout import Store
from hpcgnn.train.settings import describe_settings

_MANIFEST_OF_0_2 = ".written.json"


@dataclass(kw_only=True)
class Report:
    store: Store
    answers: Part
    parts: list[Part]
    """One for each section."""
    closer_look: Part
    notes: list[str]
    """What a reader must know before any number."""
    missing_pictures: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.store.root / "report"

    @property
    def all_parts(self) -> list[Part]:
        return [self.answers, *self.parts, self.closer_look]

    @property
    def frames(self) -> dict[str, pl.DataFrame]:
        """Each table's numbers by name. `section` is its folder, and `protocol` its settings."""
        found: dict[str, list[pl.DataFrame]] = {}
        for part in self.all_parts:
            protocol = describe_settings(part.section.settings) or "the papers' protocol"
            labels = {"section": part.section.folder, "protocol": protocol}
            columns = [pl.lit(text).alias(name) for name, text in labels.items()]
            for table in part.tables:
                labelled = table.frame.select(*(columns if part.section.folder else ()), pl.all())
                found.setdefault(table.name, []).append(labelled)
        return {name: pl.concat(each, how="diagonal_relaxed") for name, each in found.items()}


def build_report(store: Store) -> Report:
    """The tables. Nothing is written."""
    plans = required_plans(store)
    contents = Contents.of(store, plans, RUN_COLUMNS)
    sections = collect(plans, contents)
    answers, closer_look = whole_store_parts(sections, store)
    parts = [section_part(section, sections, contents, store) for section in sections]
    notes = [f"{path.name} is damaged and was left out." for path in sorted(store.damaged)]
    asked = pl.concat(section.asked["role", "cell", "seed", "state"] for section in sections)
    if ((states := distinct_results(asked)["state"]) != "done").any():
        notes.append(
            f"This report is partial. Results asked for: {len(states):,}. "
            f"Failed: {(states == 'failed').sum():,}. Missing: {(states == 'missing').sum():,}."
        )
    return Report(store=store, answers=answers, parts=parts, closer_look=closer_look, notes=notes)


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
    latex_sections: list[tuple[str, dict[str, str]]] = []
    for part in (part for part in report.all_parts if part.tables):
        pages.append(f"## {markdown(part.title)}\n")
        latex_sections.append((part.title, fragments := {}))
        for table in part.tables:
            stem = part.path(table)
            pages.append(to_markdown(table))
            save(f"{stem}.md", pages[-1])
            save(f"{stem}.csv", to_csv(table))
            fragments[f"{stem}.tex"] = to_latex(table, stem.replace("/", "-"))
            save(f"{stem}.tex", fragments[f"{stem}.tex"])
    save("tables.tex", latex_document(latex_sections))
    save("tables.md", "\n".join(pages))

    if figures:
        cache, report.missing_pictures = FigureCache(report.store, say), []
        for part in report.all_parts:
            specs = [legible(s) for s in part.make_figures(report.missing_pictures) if s.panels]
            part.figures = [figure for figure, _ in specs]
            for figure, fonts in specs:
                for suffix, content in cache.files(figure, fonts).items():
                    save(f"{part.path(figure)}.{suffix}", content)
        cache.forget_unused()
    save("index.html", page(report.all_parts, report.notes, report.missing_pictures, written))
    folder.remove_all_but(written)


def _names_of_0_2(folder: Path) -> set[Path]:
    """That release listed a report's files without their checksums. The list itself is one."""
    with suppress(FileNotFoundError, ValueError):
        names = json.loads((folder / _MANIFEST_OF_0_2).read_text())
        return {folder / name for name in (*names, _MANIFEST_OF_0_2)}
    return set()
