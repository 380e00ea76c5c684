"""The encoders of single columns: numbers, vectors and categories."""

from typing import Literal, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from hpcgnn.data.records import Record
from hpcgnn.data.tables.numbers import Numbers
from hpcgnn.data.tables.rescale import Rescaler
from hpcgnn.data.tables.table import (
    MISSING_WORDS,
    are_whole_numbers,
    spelling,
    without_zero_decimals,
)

type Block = np.ndarray | sp.sparray
"""[nodes, some features] in float32."""

MOST_CATEGORIES = 256


class NumberEncoder(Record):
    kind: Literal["numbers"] = "numbers"
    name: str
    rescaler: Rescaler
    flags_missing: bool
    seconds: float | None
    """Of one unit, in a column of times."""

    @classmethod
    def fit(cls, name: str, numbers: Numbers) -> Self:
        is_missing = np.isnan(numbers.values)
        return cls(
            name=name,
            rescaler=Rescaler.fit(numbers.values[~is_missing]),
            flags_missing=bool(is_missing.any()),
            seconds=numbers.seconds,
        )

    def transform(self, numbers: Numbers) -> Block:
        values = numbers.values
        if self.seconds and numbers.seconds:
            values = values * (numbers.seconds / self.seconds)
        is_missing = np.isnan(values)
        block = np.zeros((len(values), 2 if self.flags_missing else 1), np.float32, order="F")
        block[:, 0][~is_missing] = self.rescaler.transform(values[~is_missing])
        block[:, 1:] = is_missing[:, None]
        block += 0  # -0 would give equal features another fingerprint.
        return block if 2 * np.count_nonzero(block) > block.size else sp.csc_array(block)


class VectorEncoder(Record):
    kind: Literal["vectors"] = "vectors"
    name: str
    places: tuple[NumberEncoder | None, ...]


class CategoryEncoder(Record):
    kind: Literal["categories"] = "categories"
    name: str
    values: tuple[str, ...]
    has_rest: bool
    """Whether one more feature stands for all other values."""
    are_numbers: bool
    merges_spellings: bool

    @classmethod
    def fit(cls, text: pl.Series, *, merges_spellings: bool) -> Self:
        are_numbers = are_whole_numbers(without_missing(text))
        names = _names(text, are_numbers, merges_spellings).drop_nulls().alias("name")
        counts = names.value_counts().sort("count", "name", descending=[True, False])
        return cls(
            name=text.name,
            values=tuple(counts["name"].head(MOST_CATEGORIES).sort()),
            has_rest=len(counts) > MOST_CATEGORIES,
            are_numbers=are_numbers,
            merges_spellings=merges_spellings,
        )

    def names(self, text: pl.Series) -> pl.Series:
        return _names(text, self.are_numbers, self.merges_spellings)

    def transform(self, names: pl.Series) -> sp.csc_array:
        codes = names.cast(pl.Enum(self.values), strict=False).to_physical().cast(pl.Int32)
        width = len(self.values)
        if self.has_rest:
            codes, width = codes.set(codes.is_null() & names.is_not_null(), width), width + 1
        rows = codes.is_not_null().arg_true().cast(pl.Int32).to_numpy()
        places = rows, codes.drop_nulls().to_numpy()
        return sp.csc_array((np.ones(len(rows), np.float32), places), shape=(len(names), width))


def without_missing(text: pl.Series) -> pl.Series:
    return text.set(text.str.to_lowercase().is_in(MISSING_WORDS).fill_null(False), None)


def _names(text: pl.Series, are_numbers: bool, merges_spellings: bool) -> pl.Series:
    text = without_missing(text)
    text = without_zero_decimals(text) if are_numbers else text
    return spelling(text) if merges_spellings else text
