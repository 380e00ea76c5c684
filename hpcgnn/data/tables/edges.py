"""The edge table: which columns hold the ends, and which nodes those are."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from hpcgnn.data.imported import listed, quoted
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.table import Table, folded, without_zero_decimals
from hpcgnn.errors import HpcgnnError

_END_NAMES = [
    (source + suffix, target + suffix)
    for source, target in (("source", "target"), ("src", "dst"), ("from", "to"), ("head", "tail"))
    for suffix in ("", "id", "node", "nodeid")
]
_ROWS_SAMPLED = 1000


def is_edge_header(options: TableOptions, cells: list[str]) -> bool:
    names = set(map(folded, cells))
    if options.source is not None and options.target is not None:
        return {folded(options.source), folded(options.target)} <= names
    return any(names.issuperset(pair) for pair in _END_NAMES)


def read_edges(table: Table, ids: pl.Series, options: TableOptions) -> tuple[np.ndarray, list[str]]:
    """[2, edges] node numbers, and notes on how the table was read."""
    for row, cells in table.titles:
        if len(cells) <= len(table.columns) + 1 and cells[0] in ids:
            raise HpcgnnError(
                f"{table.origin}, row {row}: {quoted(' '.join(cells).strip())} begins with an id "
                "but is not an edge like the rows below it."
            )
    if _has_header(table, ids, options):
        table = table.under_header()
        if not len(table):
            raise HpcgnnError(f"{table.origin} holds no edges.")
        source, target = _named_ends(table, ids, options)
        note = f"Edges run from column {quoted(source.name)} to {quoted(target.name)}."
    else:
        numbered = [column.alias(str(place)) for place, column in enumerate(table.columns, 1)]
        table = replace(table, columns=numbered)
        source, target = _leading_ends(table, ids)
        note = "The edge list has no header. Edges run from its first column to its second."
    if unused := [quoted(c.name) for c in table.columns if c is not source and c is not target]:
        note += f" Edges carry no values, so these columns are left out: {listed(unused)}."
    return np.stack([_ends(table, column, ids) for column in (source, target)]), [note]


def _has_header(table: Table, ids: pl.Series, options: TableOptions) -> bool:
    if table.separator is None or options.source is not None:
        return True
    cells = table.first_row()
    if is_edge_header(options, cells):
        return True
    if _node_numbers(pl.Series(cells), ids).count():
        return False
    # An edge between two unknown nodes must not pass for a header.
    shapes = {re.sub(r"\d+", "0", name) for name in ids.head(_ROWS_SAMPLED)}
    shapes = {"0", "-0", "0.0"} | {shape for shape in shapes if "0" in shape}
    return not any(re.sub(r"\d+", "0", cell) in shapes for cell in cells)


def _named_ends(table: Table, ids: pl.Series, options: TableOptions) -> list[pl.Series]:
    if options.source is not None and options.target is not None:
        ends = [table.column(options.source, "--source"), table.column(options.target, "--target")]
        if ends[0] is ends[1]:
            raise HpcgnnError(f"--source and --target both name {quoted(ends[0].name)}.")
        return ends
    for pair in _END_NAMES:
        ends = [column for name in pair if (column := table.find([name])) is not None]
        if len(ends) == 2:
            return ends
    ends = table.columns
    if len(ends) > 2:
        ends = [column for column in ends if _holds_ids(column, ids)]
    if len(ends) != 2:
        raise table.lacks("needs two columns of ids. Name them with --source and --target")
    return ends


def _leading_ends(table: Table, ids: pl.Series) -> list[pl.Series]:
    first, *others = table.columns
    if not others:
        raise HpcgnnError(f"{table.origin} has one column, and an edge needs two ids.")
    counts_rows = (first.cast(pl.Int64, strict=False).diff()[1:] == 1).all(ignore_nulls=False)
    if len(others) > 1 and counts_rows and _holds_ids(others[1], ids):
        raise HpcgnnError(
            f"{table.origin} has no header, and its first column may only number the rows. "
            "Add a header that names the source and the target."
        )
    return [first, others[0]]


def _holds_ids(column: pl.Series, ids: pl.Series) -> bool:
    if not (column.dtype == pl.String or column.dtype.is_numeric()):
        return False
    sample = column.head(_ROWS_SAMPLED).cast(pl.String)
    return 2 * _node_numbers(sample, ids).count() > len(sample)


def _ends(table: Table, column: pl.Series, ids: pl.Series) -> np.ndarray:
    text = table.text(column)
    numbers = _node_numbers(text, ids)
    if numbers.has_nulls():
        unknown = text.filter(numbers.is_null())[:1]
        alike = ids.filter(_loosely(ids).is_in(_loosely(unknown).implode()))
        hint = f", though {quoted(alike[0])} is" if len(alike) else ""
        table.refuse(text, numbers.is_null(), f"is not the id of a node{hint}")
    return numbers.to_numpy()


def _node_numbers(text: pl.Series, ids: pl.Series) -> pl.Series:
    def look_up(names: pl.Series) -> pl.Series:
        return names.replace_strict(ids, places, default=None, return_dtype=pl.Int32)

    places = pl.int_range(len(ids), dtype=pl.Int32, eager=True)
    numbers = look_up(text)
    if numbers.has_nulls():
        numbers = numbers.fill_null(look_up(without_zero_decimals(text)))
    return numbers


def _loosely(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().str.strip_chars_start("0")
