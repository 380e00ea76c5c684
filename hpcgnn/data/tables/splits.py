"""A split in a table: a column of train, val and test, a mask for each, or a column of times."""

import numpy as np
import polars as pl

from hpcgnn.data.given_splits import PART_WORDS, codes_by_time, part_named
from hpcgnn.data.graph import TEST, TRAIN, UNLABELLED, UNUSED
from hpcgnn.data.tables.numbers import required_numbers
from hpcgnn.data.tables.table import MISSING_WORDS, Table
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import quoted

_SPLIT_WORDS = PART_WORDS | dict.fromkeys(("none", "unused", *MISSING_WORDS), UNUSED)
_TRUE, _FALSE = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")


def holds_split(column: pl.Series) -> bool:
    """Whether its values are train, test and their like, whatever it is called."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    if not _words(column.head(100)).is_in(list(_SPLIT_WORDS)).all():
        return False
    parts = {_SPLIT_WORDS.get(word) for word in _words(column.unique()).drop_nulls()}
    return None not in parts and parts >= {TRAIN, TEST}


def is_mask(column: pl.Series) -> bool:
    is_plain = column.dtype in (pl.String, pl.Boolean) or column.dtype.is_numeric()
    return is_plain and _words(column.unique()).is_in([*_TRUE, *_FALSE]).all()


def read_split(table: Table, columns: list[pl.Series]) -> np.ndarray:
    """Each row's part."""
    if not (part_named(columns[0].name) and is_mask(columns[0])):
        text = table.text(columns[0])
        words = _words(text).fill_null("none")
        table.refuse(
            text,
            ~words.is_in(list(_SPLIT_WORDS)),
            "is not train, val, test or empty. If this is no split, use --category or --ignore",
        )
        return words.replace_strict(_SPLIT_WORDS).to_numpy(writable=True)
    codes = np.full(len(table), UNUSED)
    for column in columns:
        is_in = _words(column).is_in(_TRUE).fill_null(False)
        table.refuse(column, is_in & pl.Series(codes != UNUSED), "puts a node in a second part")
        codes[is_in.to_numpy()] = part_named(column.name)
    return codes


def split_by_time(
    table: Table, column: pl.Series, labels: np.ndarray, decimal: str | None
) -> tuple[np.ndarray, str]:
    """Each row's part, and a note on where the parts end."""
    times = required_numbers(table, column, decimal).values
    is_missing = pl.Series(np.isnan(times) & (labels != UNLABELLED))
    table.refuse(column, is_missing, "is no time, and every labelled node needs one")
    try:
        (codes,) = codes_by_time(times, labels)
    except HpcgnnError as error:
        raise HpcgnnError(f"{table.origin}, column {quoted(column.name)}. {error}") from error
    last_train = column[int(np.where(codes == TRAIN, times, -np.inf).argmax())]
    first_test = column[int(np.where(codes == TEST, times, np.inf).argmin())]
    return codes, f"Train ends at {quoted(last_train)}, and test starts at {quoted(first_test)}."


def _words(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.to_lowercase()
