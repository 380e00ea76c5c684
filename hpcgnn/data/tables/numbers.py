"""Telling whether a column holds numbers or vectors, and in which notation."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from hpcgnn.data.limits import check_size
from hpcgnn.data.tables.table import MISSING_WORDS, Table

_NO_NUMBER = [*MISSING_WORDS, "none", "-", "–", "—", "."]
_BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_PADDED = r"^0[0-9]+$"
_ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([t ][0-9:.]+(z|[-+][0-9:]+)?)?$"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"^([0-9]{1,4}[-./][0-9]{1,2}[-./][0-9]{2,4}"
    rf"|([0-9]{{1,2}}[- ]{_MONTH}|{_MONTH} [0-9]{{1,2}}),?[- ][0-9]{{2,4}})([t ,]|$)"
)
_QUANTITY = r"^[-+(]?\p{Sc}?\s?[-+]?[0-9][0-9.,'\s]*([-%\p{Sc})]|\s[a-z]{1,3})?$"
_LIST = r"^[0-9]+([,\s]+[0-9]+){2,}$"
_SECONDS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}

_NUMBER = r"([-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?|nan|NaN)"
_VECTOR = (
    rf"^((c?\(|\[|\{{)\s*{_NUMBER}([,;\s]+{_NUMBER})*\s*[)\]}}]"
    rf"|{_NUMBER}([,;|\s]+{_NUMBER}){{2,}})$"
)
_GROUPED = r"^[-+]?[1-9][0-9]{0,2}([,\s][0-9]{3})+([.,][0-9]*)?$"
_ACCOUNTING_NEGATIVE = r"^\([0-9.]+\)$"
_ROWS_SAMPLED = 200


class Numbers(NamedTuple):
    values: np.ndarray
    """In float64, and NaN where missing."""
    kind: str
    seconds: float | None = None
    """Of one unit, in a column of times."""


def read_numbers(
    table: Table, column: pl.Series, decimal: str | None, *, may_be_codes: bool = True
) -> Numbers | None:
    """None for a column of names."""
    seconds, dtype = None, column.dtype
    if dtype == pl.Boolean or dtype.is_numeric() or dtype == pl.Null:
        numbers, kind = column, "booleans" if dtype == pl.Boolean else "numbers"
    elif dtype.is_temporal():
        numbers, kind = column.to_physical(), "dates"
        seconds = 86400 if dtype == pl.Date else _SECONDS[getattr(dtype, "time_unit", "ns")]
    elif dtype != pl.String or (may_be_codes and _are_codes(table, column)):
        return None
    elif parsed := _from_text(table, column, decimal):
        numbers, kind = parsed
        seconds = 1 if kind == "dates" else None
    else:
        return None
    numbers = numbers.cast(pl.Float64)
    table.refuse(
        column, numbers.is_infinite(), "is infinite. Leave the cell empty if it is unknown"
    )
    return Numbers(numbers.to_numpy(), kind, seconds)


def required_numbers(table: Table, column: pl.Series, decimal: str | None) -> Numbers:
    if column.dtype in (pl.Categorical, pl.Enum) or column.dtype.is_nested():
        column = table.text(column)
    if (numbers := read_numbers(table, column, decimal, may_be_codes=False)) is None:
        text = table.text(column)
        is_word = text.is_not_null() & text.cast(pl.Float64, strict=False).is_null()
        raise table.fault(text, is_word, "is not a number")
    return numbers


def holds_vectors(column: pl.Series) -> bool:
    """Whether it holds lists of numbers, or text such as `[0.1 0.2]` or `1,0,1` of one length."""
    if isinstance(column.dtype, pl.List | pl.Array):
        return column.dtype.inner.is_numeric()
    if column.dtype != pl.String:
        return False
    sample = column.drop_nulls().head(_ROWS_SAMPLED)
    is_vector = sample.str.contains(_VECTOR) & ~sample.str.contains(_ACCOUNTING_NEGATIVE)
    return (
        2 * is_vector.sum() > len(sample)
        and not sample.filter(is_vector).str.contains(_GROUPED).all()
        and 10 * sample.str.count_matches(_NUMBER).unique_counts().sort()[-1] >= 9 * len(sample)
    )


def read_vectors(table: Table, column: pl.Series) -> pl.Series:
    if isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric():
        return column.cast(pl.List(column.dtype.inner))
    text = table.text(column)
    text = text.set(text.str.to_lowercase().is_in([*_NO_NUMBER, "[]"]).fill_null(False), None)
    table.refuse(text, ~text.str.contains(_VECTOR), f"is not a vector. Mend it{table.ways_out}")
    return text.str.extract_all(r"[^c\[\](){},;|\s]+").cast(pl.List(pl.Float64))


def vector_places(table: Table, vectors: pl.Series, length: int) -> Iterator[Numbers]:
    lengths = vectors.list.len()
    table.refuse(lengths, lengths != length, f"values stand here, where {length} are due")
    check_size(columns=length)
    for place in range(length):
        yield required_numbers(table, vectors.list.get(place), None)


def _are_codes(table: Table, text: pl.Series) -> bool:
    if (is_padded := text.str.contains(_PADDED)).any() and not text.str.contains("[.,]").any():
        widths = text.filter(text.str.contains("^[0-9]+$")).str.len_bytes()
        if widths.n_unique() > 1 and 2 * len(widths) > text.count():
            problem = "may be a code or a number. Say which with --category or --number"
            table.refuse(text, is_padded, problem)
        return True
    return False


def _from_text(table: Table, text: pl.Series, decimal: str | None) -> tuple[pl.Series, str] | None:
    plain = text.cast(pl.Float64, strict=False)
    expects_points = decimal == "." or (decimal is None and table.separator != ";")
    if plain.count() == text.count() and (expects_points or not text.str.contains(r"\.").any()):
        return plain.fill_nan(None), "numbers"

    words = text.str.to_lowercase().str.replace("−", "-", literal=True)
    words = words.set(words.is_in(_NO_NUMBER).fill_null(False), None)
    if words.is_in(list(_BOOLEANS)).all():
        return words.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Float64), "booleans"

    words, scale = _without_unit(words)
    readings = {mark: _parsed(words, mark) * scale for mark in decimal or ".,"}
    mark = max(readings, key=lambda mark: readings[mark].count())
    numbers = readings[mark]
    if numbers.count() == words.count():
        other = readings.get("," if mark == "." else ".", numbers)
        is_usual = expects_points and not words.str.contains(",").any()
        if other.count() == numbers.count() and not is_usual:
            problem = "may hold a decimal mark or a thousands mark. Name the former with --decimal"
            table.refuse(text, other != numbers, problem)
        return numbers.fill_nan(None), "numbers" if mark == "." else "numbers with decimal commas"
    if 2 * words.str.contains(_DATE).sum() > words.count():
        return _dates(table, text, words), "dates"
    is_quantity = words.str.contains(_QUANTITY) & ~words.str.contains(_LIST)
    if 2 * (numbers.is_not_null() | is_quantity).sum() > words.count():
        table.refuse(
            text,
            numbers.is_null() & words.is_not_null(),
            f"is not a plain number, in a column that looks numeric. Mend it{table.ways_out}",
        )
    return None


def _without_unit(words: pl.Series) -> tuple[pl.Series, float]:
    """Without a currency or percent sign that every cell has, as spreadsheets save them."""
    unit = next(iter(words.drop_nulls().head(1).str.extract(r"([\p{Sc}%])")), None)
    if unit is None or not words.str.contains(unit, literal=True).all():
        return words, 1
    bare = words.str.replace(rf"^([-+]?)[{unit}]\s*|\s*[{unit}]$", "${1}")
    return bare, 0.01 if unit == "%" else 1


def _parsed(words: pl.Series, decimal: str) -> pl.Series:
    """Null wherever the text is no number with this decimal mark."""
    others = "[" + ("," if decimal == "." else ".") + r"'\s]"
    grouped = rf"^[-+]?[1-9][0-9]{{0,2}}({others}[0-9]{{3}})+({re.escape(decimal)}[0-9]*)?$"
    is_misgrouped = words.str.contains(others) & ~words.str.contains(grouped)
    # Not null: polars would still rewrite the text behind it, which for free text takes seconds.
    digits = words.set(is_misgrouped.fill_null(False), "").str.replace_all(others, "")
    return digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _dates(table: Table, text: pl.Series, words: pl.Series) -> pl.Series:
    days = words.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    table.refuse(
        text,
        words.is_not_null() & (days.is_null() | ~words.str.contains(_ISO_DATE)),
        "is not a date like 2024-12-31. Write it so, or give its --date-format",
    )
    clock = words.str.slice(11).str.extract(r"^([0-9:]+)") + ":00"
    times = clock.str.head(8).str.to_time("%H:%M:%S", strict=False)
    return days.dt.epoch("s") + times.cast(pl.Int64).fill_null(0) / 1e9
