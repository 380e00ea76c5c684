"""Tables on the terminal and as Markdown and CSV. Users' text stays text in each."""

import re
from collections.abc import Iterator

import polars as pl
import rich.box
import rich.table
from rich.console import RenderableType
from rich.text import Text

from hpcgnn.report.table import Bold, ReportTable


def to_terminal(table: ReportTable, width: int) -> Iterator[RenderableType]:
    if table.title:
        yield Text(table.title, style="bold")
    for heading, *phrases in table.rows if table.is_prose else ():
        card = rich.table.Table.grid(padding=(0, 2))
        card.add_column(style="dim", no_wrap=True)
        for name, phrase in zip(table.header[1:], phrases, strict=True):
            if phrase:
                card.add_row(Text(f"  {name}"), Text(phrase))
        yield from (Text(f"\n{heading}", style="bold"), card)
    for block in () if table.is_prose else table.blocks(width):
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for column, name in enumerate(block.header):
            is_label = column < block.label_columns
            shown.add_column(Text(name), justify="left" if is_label else "right", overflow="fold")
        for _, row in block.grouped_rows():
            shown.add_row(*(Text(cell, "bold" if isinstance(cell, Bold) else "") for cell in row))
        yield shown
    yield Text("".join(f"{note}\n" for note in table.notes), style="dim")


def to_markdown(table: ReportTable) -> str:
    def line(cells: list[str]) -> str:
        shown = (f"**{markdown(c)}**" if isinstance(c, Bold) else markdown(c) for c in cells)
        return f"| {' | '.join(shown)} |"

    rule = "|" + "---|" * table.label_columns + "--:|" * (len(table.header) - table.label_columns)
    body = "\n".join([line(table.header), rule, *(line(row) for _, row in table.grouped_rows())])
    return "\n\n".join([f"### {markdown(table.title)}", body, *map(markdown, table.notes)]) + "\n"


def markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", text)


def to_csv(table: ReportTable) -> str:
    return inert_in_spreadsheets(table.frame).write_csv()


def inert_in_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    text = pl.col(pl.String)
    is_number = text.str.contains(r"^[+\-]\d+(\.\d+)?$")
    inert = text.str.replace(r"^[=+\-@\t\r]", "'$0")
    return frame.with_columns(pl.when(is_number).then(text).otherwise(inert))
