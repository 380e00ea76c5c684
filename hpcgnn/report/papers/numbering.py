"""The papers' numbers for the tables and figures that every section gets."""

from dataclasses import replace

from hpcgnn.report.figures.spec import FigureSpec
from hpcgnn.report.table import ReportTable

_TABLES = {
    "table1-accuracy": ("", "Table 1"),
    "gains": ("table2-", "Table 2"),
    "metrics": ("table3-", "Table 3"),
    "datasets": ("one-layer-table2-", "One-layer GCN, Table 2"),
}
_FIGURES = {
    "heat-map": ("figure2-", "Figure 2"),
    "tsne": ("figure3-", "Figure 3"),
    "feature-noise": ("figure4-", "Figure 4"),
    "label-noise": ("figure5-", "Figure 5"),
}


def numbered[Item: (ReportTable, FigureSpec)](item: Item) -> Item:
    known = _TABLES if isinstance(item, ReportTable) else _FIGURES
    if item.name not in known:
        return item
    prefix, number = known[item.name]
    return replace(item, name=prefix + item.name, title=f"{number}. {item.title}")
