"""Tables as LaTeX. Users' text stays text."""

import re
from collections.abc import Mapping
from dataclasses import replace

from hpcgnn.report.figures.fonts import font_with
from hpcgnn.report.table import Bold, ReportTable

_LATEX_WIDTH, _LATEX_LINES = 165, 40
_LONGEST_CELL = 60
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
        for block in table.blocks(_LATEX_WIDTH, _LONGEST_CELL)
        for rows in _pages(block.rows)
    ]
    # LaTeX numbers the tables, so the paper's number is left to the file's name.
    title = _latex(re.sub(r"^(One-layer GCN, )?Table \d\. ", "", table.title))
    captions = [f"{title}\\label{{tab:{label}}}"] + [f"{title} (continued)"] * (len(parts) - 1)
    return "\\clearpage\n".join(map(_latex_float, parts, captions, strict=False))


def latex_document(fragments: Mapping[str, str]) -> str:
    """`fragments` are by their paths. pdfLaTeX stops at a letter that it has no font for."""
    letters = sorted({letter for text in fragments.values() for letter in text if letter > "ÿ"})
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
    inputs = [f"\\input{{{path}}}\\clearpage" for path in fragments]
    return "\n".join([*lines, r"\begin{document}", *inputs, r"\end{document}", ""])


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
    return [max(map(len, column)) for column in zip(*table.rows, strict=True)]


def _latex_float(table: ReportTable, caption: str) -> str:
    def line(cells: list[str]) -> str:
        shown = (f"\\textbf{{{_latex(c)}}}" if isinstance(c, Bold) else _latex(c) for c in cells)
        return " & ".join(shown) + r" \\"

    columns = "".join(
        "r" if column >= table.label_columns else "p{9cm}" if width > _LONGEST_CELL else "l"
        for column, width in enumerate(_widths(table))
    )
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
