"""The tables. Each maker yields those that a section has the runs for."""

from dataclasses import replace

import polars as pl

from hpcgnn.report.collect import Section
from hpcgnn.report.table import Table
from hpcgnn.report.tables import beside_papers, comparisons, inventory, scores
from hpcgnn.store.contents import Contents


def make_tables(section: Section, contents: Contents, pairs: pl.DataFrame) -> list[Table]:
    tables = [
        *scores.accuracy(section),
        *comparisons.gains(section),
        *scores.ablations(section),
        *scores.metrics(section),
        *beside_papers.earlier_methods(section),
        *inventory.datasets(section),
        *beside_papers.measured_and_published(section),
        *scores.noise(section),
        *comparisons.pairs(section, pairs),
        *comparisons.ranks(section),
        *inventory.choices(section, contents),
        *inventory.gaps(section, contents),
    ]
    protocol = [f"Differs from the papers' protocol: {section.title}."] if section.settings else []
    return [replace(table, notes=[*table.notes, *protocol]) for table in tables if table.rows]
