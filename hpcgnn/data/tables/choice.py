"""Choosing and fitting the encoder of one column, from its values alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from hpcgnn.data.tables.columns import (
    Block,
    CategoryEncoder,
    NumberEncoder,
    VectorEncoder,
    without_missing,
)
from hpcgnn.data.tables.identifiers import are_identifiers
from hpcgnn.data.tables.numbers import (
    Numbers,
    holds_vectors,
    read_numbers,
    read_vectors,
    required_numbers,
    vector_places,
)
from hpcgnn.data.tables.options import Kind
from hpcgnn.data.tables.table import Table, as_names
from hpcgnn.data.tables.text import TextEncoder, usual_words

ColumnEncoder = NumberEncoder | VectorEncoder | CategoryEncoder | TextEncoder

_FEW_CATEGORIES = 20
_FEWEST_WORDS_OF_TEXT = 2.5
"""Above the two words of a person's name."""


class FittedColumn(NamedTuple):
    use: str
    """How the column was taken, for the summary."""
    details: Sequence[str] = ()
    encoder: ColumnEncoder | None = None
    blocks: Sequence[Block] = ()


_EMPTY = FittedColumn("Left out as empty")


def fit_column(
    table: Table, column: pl.Series, kind: Kind | None, decimal: str | None
) -> FittedColumn:
    """`kind` is the option that named the column, if any did."""
    if kind == "category":
        return _categories(table.text(column), is_named=True)
    if kind == "text" or column.dtype == pl.List(pl.String):
        return _text(table.text(column))
    if holds_vectors(column):
        return _vectors(table, read_vectors(table, column))
    if kind == "number":
        return _numbers(column.name, required_numbers(table, column, decimal))
    if (numbers := read_numbers(table, column, decimal)) is None:
        return _categories(table.text(column), is_named=False)
    if numbers.seconds is None and are_identifiers(column.name, numbers.values):
        return FittedColumn("Left out as ids or row numbers, unless --number")
    return _numbers(column.name, numbers)


def _numbers(name: str, numbers: Numbers) -> FittedColumn:
    missing = np.isnan(numbers.values).sum()
    if missing == len(numbers.values):
        return _EMPTY
    encoder = NumberEncoder.fit(name, numbers)
    return FittedColumn(
        f"{numbers.kind.capitalize()}, {encoder.rescaler.how}",
        [f"{missing:,} missing and flagged"] if missing else [],
        encoder,
        [encoder.transform(numbers)],
    )


def _vectors(table: Table, vectors: pl.Series) -> FittedColumn:
    length = next(iter(vectors.list.len().drop_nulls()), 0)
    places = [_numbers("", numbers) for numbers in vector_places(table, vectors, length)]
    if not (blocks := [block for place in places for block in place.blocks]):
        return _EMPTY
    encoder = VectorEncoder.model_validate(
        {"name": vectors.name, "places": [place.encoder for place in places]}
    )
    use = "Vectors, each place as a column of numbers"
    return FittedColumn(use, [f"{length:,} places"], encoder, blocks)


def _categories(text: pl.Series, *, is_named: bool) -> FittedColumn:
    encoder = CategoryEncoder.fit(text, merges_spellings=not is_named)
    names = encoder.names(text)
    distinct, present = names.drop_nulls().n_unique(), names.count()
    if not present:
        return _EMPTY
    details = [f"{distinct:,} values" if distinct > 1 else "1 value"]
    seldom_repeats = distinct == len(text) or distinct > max(present / 2, _FEW_CATEGORIES)
    if not is_named and (seldom_repeats or encoder.has_rest):
        if usual_words(text) >= _FEWEST_WORDS_OF_TEXT:
            return _text(text)
        if seldom_repeats:
            return FittedColumn("Left out as names or ids, unless --category or --text", details)
    if (spellings := as_names(without_missing(text)).drop_nulls().n_unique()) > distinct:
        details.append(f"from {spellings:,} spellings")
    if encoder.has_rest:
        details.append(f"the rarest {distinct - len(encoder.values):,} merged")
    if present < len(text):
        details.append(f"{len(text) - present:,} missing")
    use = "Categories, a 0/1 feature for each value"
    return FittedColumn(use, details, encoder, [encoder.transform(names)])


def _text(text: pl.Series) -> FittedColumn:
    encoder = TextEncoder.fit(text)
    if not encoder.words:
        return FittedColumn("Left out as text in which no word recurs")
    details = [f"{len(encoder.words):,} words"]
    return FittedColumn("Text, as TF-IDF", details, encoder, [encoder.transform(text)])
