"""Tables on the terminal and as Markdown, CSV and LaTeX. Users' text stays text in each."""

import re
from collections.abc import Iterator
from dataclasses import replace

import polars as pl
import rich.box
import rich.table
from rich.console import RenderableType
from rich.text import Text

from hpcgnn.report.table import Bold, ReportTable

_LATEX_WIDTH, _LATEX_ROWS = 125, 40
_LATEX_TEXT = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a line break, LaTeX would take these for its arguments; the others form ligatures.
    | {character: f"{{{character}}}" for character in "[]*!?"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "−": "$-$",
        "×": r"$\times$",
        "†": r"$^\dagger$",
        "–": r"\textendash{}",
    }
)


def to_terminal(table: ReportTable, width: int) -> Iterator[RenderableType]:
    if table.title:
        yield Text(table.title, style="bold")
    for block in table.blocks(width):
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


def to_latex(table: ReportTable, label: str) -> str:
    """One float for each part that fits a page. It needs booktabs and graphicx."""
    parts = [
        replace(block, rows=block.rows[start : start + _LATEX_ROWS])
        for block in table.blocks(_LATEX_WIDTH)
        for start in range(0, len(block.rows), _LATEX_ROWS)
    ]
    # LaTeX numbers the tables, so the paper's number is left to the file's name.
    title = _latex(re.sub(r"^[^.]*Tables? \d[^.]*\. ", "", table.title))
    captions = [f"{title}\\label{{tab:{label}}}"] + [f"{title} (continued)"] * (len(parts) - 1)
    return "\\clearpage\n".join(map(_latex_float, parts, captions, strict=False))


def latex_document(fragments: list[str]) -> str:
    preamble = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\begin{document}",
    ]
    inputs = [f"\\input{{{fragment}}}\\clearpage" for fragment in fragments]
    return "\n".join([*preamble, *inputs, r"\end{document}", ""])


def _latex_float(table: ReportTable, caption: str) -> str:
    def line(cells: list[str]) -> str:
        shown = (f"\\textbf{{{_latex(c)}}}" if isinstance(c, Bold) else _latex(c) for c in cells)
        return " & ".join(shown) + r" \\"

    columns = "l" * table.label_columns + "r" * (len(table.header) - table.label_columns)
    notes = _latex(" ".join(table.notes))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        f"\\caption{{{caption}}}",
        r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line(table.header),
        r"\midrule",
        *(
            f"\\addlinespace\n{line(row)}" if is_new else line(row)
            for is_new, row in table.grouped_rows()
        ),
        r"\bottomrule",
        r"\end{tabular}}",
        f"\\par\\smallskip\\parbox{{\\linewidth}}{{\\footnotesize {notes}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex(text: str) -> str:
    return text.translate(_LATEX_TEXT).replace("--", "-{}-")
