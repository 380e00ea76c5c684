"""A table as it was found: its cells, and where each row lies in the user's file."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import polars as pl

from hpcgnn.errors import HpcgnnError
from hpcgnn.words import listed, quoted

MISSING_WORDS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?")
"""What programs write for a missing value, in lower case."""

_EXACT_BITS: dict[type, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}
_WIDE_INTEGERS = (pl.UInt64, pl.Int128, pl.UInt128)
_EXPONENT_FORM = r"^-?[0-9](\.[0-9]+)?e\+(0[0-9]|1[0-4])$"


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    origin: str
    """The file, as messages name it."""
    columns: list[pl.Series]
    """Under the header's names, which may repeat. Text is stripped, and empty text is null."""
    rows: pl.Series
    """Each row's number as a spreadsheet shows it."""
    separator: str | None = None
    """Of a text file, whose header is still its first row and whose columns are numbered from 1."""
    titles: tuple[tuple[int, list[str]], ...] = ()
    """The number and cells of each row that was passed over above the table."""
    ways_out: str = ", or use --category, --text or --ignore"
    """What else a user can do about a cell that is no number."""

    def __len__(self) -> int:
        return len(self.rows)

    def first_row(self) -> list[str]:
        return [column[0] or "" for column in self.columns]

    def under_header(self) -> Table:
        """The rows below the first, under the names in it."""
        if self.separator is None:
            return self
        named = zip(self.columns, self.first_row(), strict=True)
        columns = [column[1:].alias(literal_name(name)) for column, name in named]
        return replace(self, columns=columns, rows=self.rows[1:])

    def with_dates(self, date_format: str | None) -> Table:
        """With each column as dates if most of its cells are written in this format."""
        columns = []
        for column in self.columns:
            if date_format is not None and column.dtype == pl.String:
                dates = column.str.to_datetime(date_format, strict=False)
                if 2 * dates.count() > column.count():
                    is_missing = column.str.to_lowercase().is_in(MISSING_WORDS)
                    problem = f"is not a date in the format {quoted(date_format)}"
                    self.refuse(column, dates.is_null() & ~is_missing, problem)
                    column = dates
            columns.append(column)
        return replace(self, columns=columns)

    def columns_of_import(self, names: Sequence[str]) -> list[pl.Series]:
        """The columns that an earlier table had. Those that are missing are named together."""
        found = {name: self.find([name]) for name in names}
        if missing := [quoted(name) for name, column in found.items() if column is None]:
            raise self.lacks(f"lacks {listed(missing)}, which the imported table had")
        return [column for column in found.values() if column is not None]

    def find(self, names: Iterable[str]) -> pl.Series | None:
        """The column with the first of these names that is there."""
        for name in names:
            alike = self._by_folded_name.get(folded(name), [])
            matches = [column for column in alike if column.name == name] or alike
            if len(matches) > 1:
                raise HpcgnnError(f"{self.origin} has {len(matches)} columns named {quoted(name)}.")
            if matches:
                return matches[0]
        return None

    def column(self, name: str, option: str) -> pl.Series:
        if (column := self.find([name])) is None:
            raise self.lacks(f"has no column {quoted(name)}, which {option} names")
        return column

    def keys(self, column: pl.Series) -> pl.Series:
        """Ids or the ends of edges, as text or integers."""
        if bits := _EXACT_BITS.get(column.dtype.base_type()):
            self.refuse(
                column,
                column.abs() >= 2**bits,
                f"is too large an id for {column.dtype}, which rounds whole numbers from "
                f"{2**bits:,} on. Save the ids again as integers or text",
            )
        is_integer = column.dtype.is_integer() and column.dtype not in _WIDE_INTEGERS
        return column if is_integer else self.text(column)

    def text(self, column: pl.Series) -> pl.Series:
        if column.dtype == pl.List(pl.String):
            return pl.select(stripped(pl.lit(column).list.join("|"))).to_series()
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
            raise HpcgnnError(
                f"{self.origin}: column {quoted(column.name)} is of type {column.dtype}, "
                "which cannot be read as text. Convert it, or leave it out with --ignore."
            )
        if column.dtype in (pl.Categorical, pl.Enum):
            return pl.select(stripped(pl.lit(column).cast(pl.String))).to_series()
        return column.cast(pl.String)

    def lacks(self, problem: str) -> HpcgnnError:
        names = listed([quoted(column.name) for column in self.columns])
        return HpcgnnError(f"{self.origin} {problem}. Its columns are {names}.")

    def refuse(self, column: pl.Series, where: pl.Series, problem: str) -> None:
        """Raise an error that names the first value at fault, if there is one."""
        if where.any():
            raise self.fault(column, where, problem)

    def fault(self, column: pl.Series, where: pl.Series, problem: str) -> HpcgnnError:
        faults = where.arg_true()
        value = column[faults[0]]
        more = f" Rows like it: {len(faults) - 1:,} more." if len(faults) > 1 else ""
        return HpcgnnError(
            f"{self.origin}, row {self.rows[faults[0]]}, column {quoted(column.name)}: "
            f"{'an empty cell' if value is None else quoted(value)} {problem}.{more}"
        )

    def notes(self) -> list[str]:
        if not self.titles:
            return []
        rows = listed(
            [f"row {row} ({quoted(' '.join(cells).strip())})" for row, cells in self.titles], 3
        )
        return [f"Passed over as a title in {self.origin}: {rows}."]

    @cached_property
    def _by_folded_name(self) -> dict[str, list[pl.Series]]:
        columns: dict[str, list[pl.Series]] = {}
        for column in self.columns:
            columns.setdefault(folded(column.name), []).append(column)
        return columns


def folded(name: str) -> str:
    """A column's name without what people vary: `Node ID`, `node_id` and `# node-id` are one.

    Neo4j's `personId:ID(Person)` is `id`, its `:TYPE` is `type`, and its `age:int` is `age`.
    """
    name = re.sub(r"^.*:(ID|START_ID|END_ID|LABEL|TYPE)(\(.*\))?$", r"\1", name)
    name = re.sub(r":(int|long|float|double|boolean|string)(\[\])?$", "", name.casefold())
    return re.sub(r"^:|[\s_#-]", "", name)


def literal_name(name: str) -> str:
    """polars would take `^name$` for a pattern. The added space is ignored in every look-up."""
    return f"{name} " if name.startswith("^") and name.endswith("$") else name


def stripped(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().replace("", None)


def spelling(text: pl.Series) -> pl.Series:
    """What is left of a name without letter case, Unicode's variants and a final full stop."""
    return normalised(text, "NFKC").str.to_lowercase().str.strip_suffix(".")


def normalised(text: pl.Series, form: Literal["NFC", "NFKC"]) -> pl.Series:
    """It is slow, and ASCII is the same in every form."""
    is_ascii = (text.str.len_bytes() == text.str.len_chars()).all()
    return text if is_ascii else text.str.normalize(form)


def without_zero_decimals(text: pl.Series) -> pl.Series:
    """`1` for `1.0`, which is what a column of whole numbers becomes on its way through pandas.

    numpy writes it as `1.000000000000000000e+00`, and R writes 100000 as `1e+05`.
    """
    if (has_exponent := text.str.contains(_EXPONENT_FORM).fill_null(False)).any():
        numbers = text.cast(pl.Float64, strict=False)
        is_whole = has_exponent & (numbers % 1 == 0).fill_null(False)
        text = text.zip_with(~is_whole, numbers.cast(pl.Int64, strict=False).cast(pl.String))
    return text.str.replace(r"^(-?(?:0|[1-9][0-9]*))[.,]0+$", "${1}")


def are_whole_numbers(text: pl.Series) -> bool:
    is_whole = without_zero_decimals(text.drop_nulls().head(1)).str.contains(r"^-?[0-9]+$").all()
    return is_whole and without_zero_decimals(text).str.contains(r"^-?[0-9]+$").all()


def as_names(text: pl.Series) -> pl.Series:
    """Ids, labels or categories: the text as it is, unless all of it is whole numbers."""
    return without_zero_decimals(text) if are_whole_numbers(text) else text
