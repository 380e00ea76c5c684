"""Telling whether a column of text holds numbers, and in which notation."""

import re

import polars as pl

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
_QUANTITY = r"^[-+(]?\p{Sc}?\s?[-+]?[0-9][0-9.,'\s]*([%\p{Sc})]|\s[a-z]{1,3})?$"
_WAYS_OUT = "or use --category or --ignore"


def read_numbers(
    table: Table, text: pl.Series, decimal: str | None
) -> tuple[pl.Series, str] | None:
    """The values and what kind they were, or None for a column of names."""
    if (is_padded := text.str.contains(_PADDED)).any() and not text.str.contains("[.,]").any():
        widths = text.filter(text.str.contains("^[0-9]+$")).str.len_bytes()
        if widths.n_unique() > 1 and 2 * len(widths) > text.count():
            problem = f"may be a code or a number. Remove its leading zeros, {_WAYS_OUT}"
            table.refuse(text, is_padded, problem)
        return None
    plain = text.cast(pl.Float64, strict=False)
    expects_points = decimal == "." or (decimal is None and table.separator != ";")
    if plain.count() == text.count() and (expects_points or not text.str.contains(r"\.").any()):
        return plain.fill_nan(None), "numbers"

    words = text.str.to_lowercase().str.replace("−", "-", literal=True)
    words = words.set(words.is_in(_NO_NUMBER).fill_null(False), None)
    if words.is_in(list(_BOOLEANS)).all():
        return words.replace_strict(_BOOLEANS, default=None, return_dtype=pl.Float64), "booleans"

    readings = {mark: _parsed(words, mark) for mark in decimal or ".,"}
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
    if 2 * (numbers.is_not_null() | words.str.contains(_QUANTITY)).sum() > words.count():
        table.refuse(
            text,
            numbers.is_null() & words.is_not_null(),
            f"is not a plain number, in a column that looks numeric. Mend it, {_WAYS_OUT}",
        )
    return None


def _parsed(words: pl.Series, decimal: str) -> pl.Series:
    """Null wherever the text is no number with this decimal mark."""
    others = "[" + ("," if decimal == "." else ".") + r"'\s]"
    grouped = rf"^[-+]?[1-9][0-9]{{0,2}}({others}[0-9]{{3}})+({re.escape(decimal)}[0-9]*)?$"
    is_misgrouped = words.str.contains(others) & ~words.str.contains(grouped)
    digits = words.set(is_misgrouped.fill_null(False), None).str.replace_all(others, "")
    return digits.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _dates(table: Table, text: pl.Series, words: pl.Series) -> pl.Series:
    days = words.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    table.refuse(
        text,
        words.is_not_null() & (days.is_null() | ~words.str.contains(_ISO_DATE)),
        f"is not a date like 2024-12-31. Write it so, {_WAYS_OUT}",
    )
    clock = words.str.slice(11).str.extract(r"^([0-9:]+)") + ":00"
    times = clock.str.head(8).str.to_time("%H:%M:%S", strict=False)
    return days.dt.epoch("s") + times.cast(pl.Int64).fill_null(0) / 1e9
