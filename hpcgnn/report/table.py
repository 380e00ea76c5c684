"""A table for people, and the forms that it is shown in. Users' text stays text in each."""

import re
from dataclasses import dataclass, field

import rich.box
import rich.table
from rich.text import Text


class Best(str):
    """A cell to show in bold."""


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    label_columns: int = 1
    """The columns after these hold numbers."""
    notes: list[str] = field(default_factory=list)


def to_terminal(table: Table) -> rich.table.Table:
    shown = rich.table.Table(
        title=Text(table.title, style="bold"),
        caption=Text("\n".join(table.notes)),
        title_justify="left",
        caption_justify="left",
        box=rich.box.SIMPLE_HEAD,
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    for column, name in enumerate(table.header):
        is_label = column < table.label_columns
        shown.add_column(Text(name), justify="left" if is_label else "right", overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(cell, style="bold" if isinstance(cell, Best) else "") for cell in row))
    return shown


def to_markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        shown = (f"**{_plain(c)}**" if isinstance(c, Best) else _plain(c) for c in cells)
        return f"| {' | '.join(shown)} |"

    numbers = len(table.header) - table.label_columns
    rule = "|" + "---|" * table.label_columns + "--:|" * numbers
    body = "\n".join([line(table.header), rule, *map(line, table.rows)])
    return "\n\n".join([f"## {_plain(table.title)}", body, *map(_plain, table.notes)]) + "\n"


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", text)
