"""Tables as LaTeX. Users' text stays text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import count

from hpcgnn.report.figures.fonts import font_with
from hpcgnn.report.table import Bold, ReportTable

_LATEX_WIDTH, _LATEX_LINES = 165, 40
_LONGEST_CELL = 60
_ONE_COLUMN = 64
"""In characters. A wider table spans both columns of a paper that has two."""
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


def to_latex(table: ReportTable, label: str) -> str:
    """One float for each part that fits a page. It needs booktabs and graphicx."""
    if table.is_prose:
        rows = [
            [row[0], name, phrase]
            for row in table.rows
            for name, phrase in zip(table.header[1:], row[1:], strict=True)
            if phrase
        ]
        table = replace(table, header=[table.header[0], "", ""], rows=rows, label_columns=3)
    parts = [
        replace(block, rows=rows)
        for block in table.blocks(_LATEX_WIDTH, _LONGEST_CELL, stacks=True)
        for rows in _pages(block.rows)
    ]
    # LaTeX numbers the tables, so the paper's number is left to the file's name.
    title = _latex(re.sub(r"^(One-layer GCN, )?Table \d\. ", "", table.title))
    title = title if table.title.endswith((".", "?", "!")) else f"{title}."
    captions = [f"{title}\\label{{tab:{label}}}"] + [f"{title} Continued."] * (len(parts) - 1)
    return "\\clearpage\n".join(map(_latex_float, parts, captions, strict=False))


def latex_document(sections: Iterable[tuple[str, Mapping[str, str]]]) -> str:
    """Each section has a title, and its tables' LaTeX by their paths."""
    body, text = [], ""
    for title, fragments in sections:
        body += [f"\\section*{{{_latex(title)}}}", *(f"\\input{{{path}}}" for path in fragments)]
        body.append(r"\clearpage")
        text += _latex(title) + "".join(fragments.values())
    # pdfLaTeX stops at a letter that it has no font for.
    letters = sorted({letter for letter in text if letter > "ÿ"})
    stand_ins = [
        f"\\ifcsname u8:\\detokenize{{{letter}}}\\endcsname\\else"
        f"\\DeclareUnicodeCharacter{{{ord(letter):04X}}}{{{_stand_in(letter)}}}\\fi"
        for letter in letters
    ]
    families = dict.fromkeys(filter(None, map(font_with, letters)))
    fallbacks = ", ".join(f'"{family}:mode=harf"' for family in families)
    lines = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\setcounter{totalnumber}{9}\renewcommand{\textfraction}{0}",
    ]
    if letters:
        lines += [
            "% Use lualatex to see names in other scripts. pdflatex shows their code points.",
            r"\ifdefined\directlua",
            r"\usepackage{fontspec}",
            f'\\directlua{{luaotfload.add_fallback("names", {{{fallbacks}}})}}',
            r"\setmainfont{Latin Modern Roman}[RawFeature={fallback=names}]",
            r"\else",
            *stand_ins,
            r"\fi",
        ]
    return "\n".join([*lines, r"\begin{document}", *body, r"\end{document}", ""])


def _pages(rows: list[list[str]]) -> list[list[list[str]]]:
    """A long cell is wrapped, and so takes several lines."""
    pages: list[list[list[str]]] = []
    room = 0
    for row in rows:
        lines = 1 + max(map(len, row)) // _LONGEST_CELL
        if lines > room:
            pages.append([])
            room = _LATEX_LINES
        pages[-1].append(row)
        room -= lines
    return pages


def _stand_in(letter: str) -> str:
    return f"\\texttt{{[{ord(letter):04X}]}}"


def _widths(table: ReportTable) -> list[int]:
    return [max(map(len, column)) for column in zip(table.lower_header, *table.rows, strict=True)]


def _latex_float(table: ReportTable, caption: str) -> str:
    """The notes are as wide as the table, unless that is very narrow."""
    table, bands = table.with_bands()
    labels, widths = table.label_columns, _widths(table)

    def show(cell: str, column: int) -> str:
        text = _latex(cell)
        if column >= labels and "±" in cell:
            mean, spread = cell.split("±", 1)
            text = f"{_latex(mean)}{{\\scriptsize{_latex(f'±{spread}')}}}"
        if widths[column] > _LONGEST_CELL:
            text = f"\\parbox[t]{{9cm}}{{\\raggedright {text}\\strut}}"
        # The usual bold is wider, and would push the digits out of line.
        return f"{{\\fontseries{{b}}\\selectfont {text}}}" if isinstance(cell, Bold) else text

    def line(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    rows = []
    for place, (is_new, row) in enumerate(table.grouped_rows()):
        if place in bands:
            band = f"\\multicolumn{{{len(row)}}}{{l}}{{\\itshape {_latex(bands[place])}}}"
            rows += [r"\midrule", line([band])] if place else [line([band])]
        rows += [r"\addlinespace"] if is_new else []
        rows.append(line(map(show, row, count())))
    float_type = "table*" if sum(widths) + 2 * len(widths) > _ONE_COLUMN else "table"
    lines = [
        f"\\begin{{{float_type}}}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{5pt}",
        f"\\caption{{{caption}}}",
        r"\sbox0{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        f"\\begin{{tabular}}{{{'l' * labels}{'r' * (len(widths) - labels)}}}",
        r"\toprule",
        *_upper_header(table),
        line(map(_latex, table.lower_header)),
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}}",
        r"\smallskip\usebox0\par\smallskip",
        r"\parbox{\ifdim\wd0>.6\linewidth\wd0\else.6\linewidth\fi}{\footnotesize\raggedright",
        f"{_latex(' '.join(table.notes))}}}",
        f"\\end{{{float_type}}}",
    ]
    return "\n".join(lines) + "\n"


def _upper_header(table: ReportTable) -> list[str]:
    cells, rules, end = [], [], 0
    for text, columns in table.spans:
        end += columns
        side = "c" if columns > 1 else "r"
        cells.append(f"\\multicolumn{{{columns}}}{{{side}}}{{{_latex(text)}}}")
        if text and columns > 1:
            rules.append(f"\\cmidrule(lr){{{end - columns + 1}-{end}}}")
    return [" & ".join(cells) + r" \\", *rules] if cells else []


def _latex(text: str) -> str:
    return text.translate(_LATEX_TEXT).replace("--", "-{}-")
