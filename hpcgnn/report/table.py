"""A table: a frame of numbers for programs, and the text that people read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Self

import polars as pl

from hpcgnn.report.section import Section
from hpcgnn.report.wording import GUESS_MARK, NO_BETTER_THAN_GUESSING
from hpcgnn.words import counted

ABSENT = "–"
BOLD_NOTE = "The highest test mean is in bold."
_GUESS_NOTE = f"{GUESS_MARK} This is {NO_BETTER_THAN_GUESSING}."

Record = dict[str, Any]


class Bold(str):
    """A cell to show in bold."""


class Stacked(str):
    """A heading that takes two lines where it can. Neighbours share an equal upper line."""

    upper_line: str
    lower_line: str

    @classmethod
    def of(cls, upper: str, lower: str, *, in_one_line: str) -> Self:
        heading = cls(in_one_line)
        heading.upper_line, heading.lower_line = upper, lower
        return heading


@dataclass(frozen=True, kw_only=True)
class ReportTable:
    name: str = ""
    """Of its files."""
    title: str = ""
    header: list[str]
    rows: list[list[str]]
    label_columns: int = 1
    """The columns after these hold numbers."""
    is_prose: bool = False
    """Whether its cells are phrases, which read better under each other than side by side."""
    has_bands: bool = False
    """Whether its first label may stand above its rows and not beside them, to save width."""
    notes: list[str] = field(default_factory=list)
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    """The same, unrounded and in long form, with scores as fractions."""

    def __post_init__(self) -> None:
        numbers = (cell for row in self.rows for cell in row[self.label_columns :])
        if _GUESS_NOTE not in self.notes and any(GUESS_MARK in cell for cell in numbers):
            object.__setattr__(self, "notes", [*self.notes, _GUESS_NOTE])

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The header's upper line, if it has one: each text with its number of columns."""
        upper = [name.upper_line if isinstance(name, Stacked) else "" for name in self.header]
        return [(text, len(list(run))) for text, run in groupby(upper)] if any(upper) else []

    @property
    def lower_header(self) -> list[str]:
        return [name.lower_line if isinstance(name, Stacked) else name for name in self.header]

    def with_bands(self) -> tuple[Self, dict[int, str]]:
        """The table without the labels that stand above their rows, and those by their place."""
        if not self.has_bands:
            return self, {}
        firsts = [None, *(row[0] for row in self.rows)]
        bands = {place: row[0] for place, row in enumerate(self.rows) if row[0] != firsts[place]}
        header, *rows = (row[1:] for row in (self.header, *self.rows))
        return replace(self, header=header, rows=rows, label_columns=self.label_columns - 1), bands

    def grouped_rows(self) -> Iterator[tuple[bool, list[str]]]:
        """Each row with whether it begins a group; a repeated first label is left blank."""
        is_grouped = self.label_columns > 1 and len({row[0] for row in self.rows}) < len(self.rows)
        for above, row in zip([None, *self.rows], self.rows, strict=False):
            repeats = is_grouped and above is not None and above[0] == row[0]
            yield (
                is_grouped and above is not None and not repeats,
                ["", *row[1:]] if repeats else row,
            )

    def blocks(
        self, width: int, widest_cell: int = 1000, *, stacks: bool = False
    ) -> Iterator[Self]:
        """Tables of about `width` characters, each with the labels and some of the numbers."""
        columns = zip(self.lower_header if stacks else self.header, *self.rows, strict=True)
        widths = [min(max(map(len, column)), widest_cell) + 2 for column in columns]
        labels = list(range(self.label_columns))
        groups = [labels[:]]
        for column in range(self.label_columns, len(widths)):
            if groups[-1] != labels and sum(widths[c] for c in [*groups[-1], column]) > width:
                groups.append(labels[:])
            groups[-1].append(column)
        for group in groups:
            header, *rows = ([row[c] for c in group] for row in (self.header, *self.rows))
            yield replace(self, header=header, rows=rows)


def percent(
    value: float | None,
    spread: float | None = None,
    *,
    signed: bool = False,
    is_guess: bool = False,
) -> str:
    if value is None:
        return ABSENT
    text = f"{100 * value:{'+' if signed else ''}z.1f}".replace("-", "−")
    text = text if spread is None else f"{text}±{100 * spread:.1f}"
    return f"{text}{GUESS_MARK}" if is_guess else text


def mean_and_spread(cell: Record, measure: str, highest: float | None = None) -> str:
    """Mean ± standard deviation, in bold if the mean rounds to what the `highest` does."""
    mean, is_guess = cell[f"{measure}_mean"], bool(cell.get(f"{measure}_no_better_than_guessing"))
    text = percent(mean, cell[f"{measure}_std"], is_guess=is_guess)
    return Bold(text) if highest is not None and percent(mean) == percent(highest) else text


def interval(cell: Record) -> str:
    return ABSENT if cell["low"] is None else f"{percent(cell['low'])} to {percent(cell['high'])}"


def p_value(p: float | None) -> str:
    return ABSENT if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def seeds(cell: Record) -> str:
    done, asked = cell["seeds"], cell.get("seeds_asked", cell["seeds"])
    return str(done) if done == asked else f"{done} of {asked}"


def with_seeds(text: str, cell: Record) -> str:
    """The number of seeds follows in brackets, unless `count_seeds` has put it in a note."""
    return text if cell.get("is_usual") else type(text)(f"{text} ({seeds(cell)})")


def count_seeds(section: Section, cells: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """Mark the cells that have their dataset's usual number of seeds, and give a note on it."""
    asked = pl.col("seeds_asked")
    cells = cells.with_columns(usual=asked.mode().max().over("dataset"))
    cells = cells.with_columns(is_usual=(pl.col("seeds") == asked) & (asked == pl.col("usual")))
    usual = {section.problems[label]: count for label, count in cells["dataset", "usual"].rows()}
    counts = section.describe(cells, lambda problem: counted(usual[problem], "seed"))
    note = "One seed" if set(usual.values()) == {1} else f"Mean ± standard deviation over {counts}"
    return cells, f"{note}." if cells["is_usual"].all() else f"{note}, or as many as in brackets."


def with_highest(cells: pl.DataFrame, measure: str, *over: str) -> pl.DataFrame:
    """A mean that has no rival is not the `highest`."""
    means = pl.col(f"{measure}_mean")
    return cells.with_columns(highest=pl.when(means.count() > 1).then(means.max()).over(*over))


def if_bold(rows: list[list[str]], note: str) -> list[str]:
    return [note] if any(isinstance(cell, Bold) for row in rows for cell in row) else []


def pivot(
    cells: pl.DataFrame, rows: list[str], column: str, show: Callable[[Record], str]
) -> tuple[list[str], list[list[str]]]:
    """The values of `column`, and a row for each value of `rows` with a cell under each."""
    columns = cells[column].unique(maintain_order=True).to_list()
    shown: dict[tuple[str, ...], dict[str, str]] = {}
    for cell in cells.iter_rows(named=True):
        shown.setdefault(tuple(cell[name] for name in rows), {})[cell[column]] = show(cell)
    return columns, [[*key, *(row.get(name, "") for name in columns)] for key, row in shown.items()]
