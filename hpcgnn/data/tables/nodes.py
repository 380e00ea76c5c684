"""The nodes' ids, and finding nodes by them."""

import polars as pl

from hpcgnn.data.tables.table import Table, as_names, without_zero_decimals
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import quoted

ID_NAMES = ("id", "node_id", "node")

_ROWS_SAMPLED = 1000
_ROWS_AT_ONCE = 1 << 24


def read_ids(table: Table, column: pl.Series | None, labels: pl.Series | None = None) -> pl.Series:
    """The ids as text or, without a column of them, the row numbers as integers."""
    if column is None:
        if len(gaps := (table.rows.diff() > 1).arg_true()):
            raise HpcgnnError(
                f"{table.origin}, row {table.rows[gaps[0]] - 1} is empty. Without ids it may be "
                "a node or a blank line: remove it, or add a column of ids."
            )
        return pl.int_range(len(table), eager=True)
    text = table.keys(column).cast(pl.String)
    table.refuse(text, text.is_null(), "is no id. Every node needs one")
    is_header = text == text.name
    is_total = text.str.contains(r"(?i)^((grand |sub)?totals?|sum):?$")
    is_total &= table.rows == table.rows[-1]
    if labels is not None:
        labels = table.text(labels)
        is_header &= labels == labels.name
        # A spreadsheet also sums classes that are numbers.
        is_total &= labels.is_null() | labels.is_unique()
    table.refuse(text, is_header, "repeats the header")
    table.refuse(text, is_total, "looks like a row of totals. Remove it")
    ids = as_names(text)
    if (is_repeat := ~ids.is_first_distinct()).any():
        earlier = table.rows.filter(ids == ids.filter(is_repeat)[0])[0]
        table.refuse(text, is_repeat, f"repeats the id in row {earlier}")
    return ids


def node_numbers(keys: pl.Series, ids: pl.Series) -> pl.Series:
    """The place of each key among the distinct `ids`, or null."""
    places = pl.int_range(len(ids), dtype=pl.Int32, eager=True)
    if keys.dtype.is_integer():
        numbers = ids.cast(pl.Int64, strict=False)
        is_plain = (numbers.cast(pl.String) == ids.cast(pl.String)).fill_null(False)
        return _looked_up(keys, numbers.filter(is_plain), places.filter(is_plain))
    ids = ids.cast(pl.String)
    numbers = _looked_up(keys, ids, places)
    if numbers.has_nulls():
        numbers = numbers.fill_null(_looked_up(without_zero_decimals(keys), ids, places))
    return numbers


def known_nodes(table: Table, column: pl.Series, ids: pl.Series) -> pl.Series:
    """The node that each row names. One that names none is refused."""
    keys = table.keys(column)
    numbers = node_numbers(keys, ids)
    if numbers.has_nulls():
        unknown = _loosely(keys.filter(numbers.is_null())[:1])
        alike = ids.cast(pl.String).filter(_loosely(ids).is_in(unknown.implode()))
        hint = f", though {quoted(alike[0])} is" if len(alike) else ""
        if ids.dtype != pl.String:
            hint = ". The nodes have no column of ids, so they are numbered from 0. --id names one"
        table.refuse(keys, numbers.is_null(), f"is not the id of a node{hint}")
    return numbers


def holds_ids(column: pl.Series, ids: pl.Series) -> bool:
    """Whether most of the column's first cells are ids."""
    if not (column.dtype in (pl.String, pl.Categorical, pl.Enum) or column.dtype.is_numeric()):
        return False
    sample = without_zero_decimals(column.head(_ROWS_SAMPLED).cast(pl.String))
    text = ids.cast(pl.String)
    found = text.filter(text.is_in(sample.implode()))
    return 2 * sample.is_in(found.implode()).sum() > len(sample)


def _looked_up(keys: pl.Series, ids: pl.Series, places: pl.Series) -> pl.Series:
    return pl.concat(
        keys.slice(first, _ROWS_AT_ONCE)
        .cast(ids.dtype)
        .replace_strict(ids, places, default=None, return_dtype=pl.Int32)
        for first in range(0, max(len(keys), 1), _ROWS_AT_ONCE)
    )


def _loosely(keys: pl.Series) -> pl.Series:
    return keys.cast(pl.String).str.to_lowercase().str.strip_chars_start("0")
