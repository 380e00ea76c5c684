"""A table as it was found: its cells, and where each row lies in the user's file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from hpcgnn.data.imported import listed, quoted
from hpcgnn.errors import HpcgnnError

MISSING_WORDS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?")
"""What programs write for a missing value, in lower case."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    origin: str
    """The file, as messages name it."""
    columns: list[pl.Series]
    """Under the header's names, which may repeat. Text is stripped, and empty text is null."""
    rows: pl.Series
    """Each row's number as a spreadsheet shows it."""
    separator: str | None = None
    """Of a text file, whose header is still its first row."""
    titles: tuple[tuple[int, list[str]], ...] = ()
    """The number and cells of each row that was passed over above the table."""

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

    def text(self, column: pl.Series) -> pl.Series:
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
        if len(faults := where.arg_true()):
            value = column[faults[0]]
            more = f" Rows like it: {len(faults) - 1:,} more." if len(faults) > 1 else ""
            raise HpcgnnError(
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
    """A column's name without what people vary: `Node ID`, `node_id` and `# node-id` are one."""
    return re.sub(r"[\s_#-]", "", name).casefold()


def literal_name(name: str) -> str:
    """polars would take `^name$` for a pattern. The added space is ignored in every look-up."""
    return f"{name} " if name.startswith("^") and name.endswith("$") else name


def stripped(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().replace("", None)


def spelling(text: pl.Series) -> pl.Series:
    """What is left of a name without letter case, Unicode's variants and a final full stop."""
    return text.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")


def without_zero_decimals(text: pl.Series) -> pl.Series:
    """`1` for `1.0`, which is what a column of whole numbers becomes on its way through pandas."""
    return text.str.replace(r"^(-?(?:0|[1-9][0-9]*))[.,]0+$", "${1}")


def as_names(text: pl.Series) -> pl.Series:
    """Ids, labels or categories: the text as it is, unless all of it is whole numbers."""
    plain = without_zero_decimals(text)
    return plain if plain.str.contains(r"^-?[0-9]+$").all() else text
