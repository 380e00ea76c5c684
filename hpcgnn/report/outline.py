"""Which tables and figures a section gets, and in which order."""

from dataclasses import replace

import polars as pl

from hpcgnn.report.figures import scores as score_figures
from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.papers import beside, datasets, figures, gains, metrics
from hpcgnn.report.section import Section
from hpcgnn.report.table import ReportTable
from hpcgnn.report.tables import comparisons, inventory, scores
from hpcgnn.store.contents import Contents
from hpcgnn.store.layout import Store


def make_tables(section: Section, contents: Contents, pairs: pl.DataFrame) -> list[ReportTable]:
    tables = [
        *scores.main_scores(section),
        *gains.gains(section),
        *scores.ablations(section),
        *metrics.metrics(section),
        *beside.earlier_methods(section),
        *datasets.datasets(section),
        *beside.measured_and_published(section),
        *scores.noise(section),
        *comparisons.pairs(section, pairs),
        *comparisons.ranks(section),
        *inventory.choices(section, contents),
        *inventory.gaps(section, contents),
    ]
    protocol = [f"Differs from the papers' protocol: {section.title}."] if section.settings else []
    return [replace(table, notes=[*table.notes, *protocol]) for table in tables if table.rows]


def make_figures(section: Section, store: Store, notes: list[str]) -> list[FigureSpec]:
    """`notes` gets a line on each picture that cannot be made."""
    specs = [
        *score_figures.heat_map(section),
        *figures.best_model(section, store, notes),
        *score_figures.noise(section),
        *score_figures.cost(section),
        *figures.one_layer(section, store, notes),
    ]
    return [spec for spec in specs if spec.panels]
