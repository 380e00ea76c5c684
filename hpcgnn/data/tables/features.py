"""From a node table's remaining columns to the feature matrix. No label is involved."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from hpcgnn.data.imported import listed, quoted
from hpcgnn.data.limits import check_size
from hpcgnn.data.tables.numbers import read_numbers
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.rescale import rescaled
from hpcgnn.data.tables.table import MISSING_WORDS, Table, as_names, spelling

MOST_CATEGORIES = 256

_FEW_CATEGORIES = 20
_MOST_COLUMNS_NAMED = 12


class _Encoded(NamedTuple):
    block: sp.csc_array | None
    use: str
    details: tuple[str, ...] = ()


def read_features(
    table: Table, columns: list[pl.Series], options: TableOptions
) -> tuple[sp.csr_array | None, list[str]]:
    """The matrix, or None where the columns say nothing, and a note for each use of a column."""
    categories = {table.column(name, "--category").name for name in options.category}
    blocks, width, names_by_use = [], 0, defaultdict(list)
    for column in _flattened(table, columns):
        if column.name in categories:
            block, use, details = _categories(table.text(column), forced=True)
        else:
            block, use, details = _encoded(table, column, options.decimal)
        names_by_use[use].append(
            quoted(column.name) + (f" ({', '.join(details)})" if details else "")
        )
        if block is not None:
            blocks.append(block)
            check_size(features=(width := width + block.shape[1]))
    notes = [
        f"  {use}: {listed(names, _MOST_COLUMNS_NAMED)}." for use, names in names_by_use.items()
    ]
    if not (values := sum(block.nnz for block in blocks)):
        return None, notes
    check_size(values=values)
    return sp.hstack(blocks, format="csc").tocsr(), notes


def _flattened(table: Table, columns: list[pl.Series]) -> Iterator[pl.Series]:
    """A column of vectors, such as embeddings, becomes one column for each place."""
    for column in columns:
        if not (isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric()):
            yield column
            continue
        vectors = column.cast(pl.List(pl.Float64))
        lengths = vectors.list.len()
        length = next(iter(lengths.drop_nulls()), 0)
        table.refuse(lengths, lengths != length, f"values stand here, and {length} above")
        check_size(columns=length)
        for place in range(length):
            yield vectors.list.get(place).alias(f"{column.name}[{place}]")


def _encoded(table: Table, column: pl.Series, decimal: str | None) -> _Encoded:
    if column.dtype == pl.Boolean:
        return _numbers(table, column, column, "booleans")
    if column.dtype.is_numeric():
        return _numbers(table, column, column, "numbers")
    if column.dtype.is_temporal():
        return _numbers(table, column, column.to_physical(), "dates")
    text = table.text(column)
    if column.dtype == pl.String and (numbers := read_numbers(table, text, decimal)):
        return _numbers(table, text, *numbers)
    return _categories(text, forced=False)


def _numbers(table: Table, column: pl.Series, numbers: pl.Series, kind: str) -> _Encoded:
    numbers = numbers.cast(pl.Float64)
    table.refuse(
        column, numbers.is_infinite(), "is infinite. Leave the cell empty if it is unknown"
    )
    values = numbers.to_numpy(writable=True)
    is_missing = np.isnan(values)
    if is_missing.all():
        return _Encoded(None, "Left out as empty")
    values[~is_missing], how = rescaled(values[~is_missing])
    values[is_missing] = 0
    use = f"{kind.capitalize()}, {how}"
    if not is_missing.any():
        return _Encoded(_sparse(values), use)
    block = sp.hstack([_sparse(values), _sparse(is_missing)], format="csc")
    return _Encoded(block, use, (f"{is_missing.sum():,} missing and flagged",))


def _sparse(values: np.ndarray) -> sp.csc_array:
    rows = np.flatnonzero(values).astype(np.int32)
    offsets = np.array([0, len(rows)], np.int32)
    return sp.csc_array((values[rows].astype(np.float32), rows, offsets), shape=(len(values), 1))


def _categories(text: pl.Series, *, forced: bool) -> _Encoded:
    is_missing = text.str.to_lowercase().is_in(MISSING_WORDS).fill_null(True)
    text = as_names(text.set(is_missing, None)).alias("name")
    spellings = text.drop_nulls().n_unique()
    text = text if forced else spelling(text)
    counts = text.drop_nulls().value_counts().sort("count", "name", descending=[True, False])
    distinct, present = len(counts), text.count()
    if not present:
        return _Encoded(None, "Left out as empty")
    details = [f"{distinct:,} values"]
    if not forced and (distinct == len(text) or distinct > max(present / 2, _FEW_CATEGORIES)):
        return _Encoded(None, "Left out as free text or ids, unless --category", tuple(details))
    kept = counts["name"].head(MOST_CATEGORIES).sort()
    codes = text.drop_nulls().cast(pl.Enum(kept), strict=False).to_physical().cast(pl.Int32)
    if spellings > distinct:
        details.append(f"from {spellings:,} spellings")
    if distinct > len(kept):
        details.append(f"the rarest {distinct - len(kept):,} merged")
    if present < len(text):
        details.append(f"{len(text) - present:,} missing")
    places = (
        (~is_missing).arg_true().cast(pl.Int32).to_numpy(),
        codes.fill_null(len(kept)).to_numpy(),
    )
    shape = len(text), min(distinct, MOST_CATEGORIES + 1)
    block = sp.csc_array((np.ones(present, np.float32), places), shape=shape)
    return _Encoded(block, "Categories, a 0/1 feature for each value", tuple(details))
