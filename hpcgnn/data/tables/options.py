"""What the user says about the files."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, get_args

import polars as pl

from hpcgnn.data.tables.table import Table
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import quoted

Kind = Literal["category", "text", "number"]


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """Each field is the option of its name in `hpcgnn data import`."""

    id: str | None = None
    label: str | None = None
    split: str | None = None
    time: str | None = None
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    """Empty for none, as is `edge_type`."""
    edge_type: str | None = None
    ignore: Sequence[str] = ()
    category: Sequence[str] = ()
    text: Sequence[str] = ()
    number: Sequence[str] = ()
    unlabelled: Sequence[str] = ()
    decimal: str | None = None
    date_format: str | None = None
    encoding: str | None = None
    no_header: bool = False
    adjacency_list: bool = False
    directed: bool | None = None

    def __post_init__(self) -> None:
        if (self.source is None) != (self.target is None):
            raise HpcgnnError("Give --source and --target together.")
        if self.split is not None and self.time is not None:
            raise HpcgnnError("--split and --time each give a split. Choose one.")
        if self.decimal not in (None, ".", ","):
            raise HpcgnnError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        try:
            if self.date_format is not None:
                pl.Series([""]).str.to_datetime(self.date_format, strict=False)
        except pl.exceptions.PolarsError as error:
            raise HpcgnnError(
                f"--date-format is like %d/%m/%Y, not {self.date_format!r}."
            ) from error
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except LookupError as error:
            raise HpcgnnError(
                f"--encoding is a name such as cp1252 or utf-16, not {self.encoding!r}."
            ) from error

    def given(self) -> list[str]:
        """The options that are not at their defaults."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]

    def found_in(self, table: Table) -> Self:
        """With only those columns that a table of labels has."""
        return self._naming_only(lambda name: table.find([name]) is not None)

    def left_for(self, nodes: Table, *, after: Table) -> Self:
        """Without the columns that only the table of labels has."""
        return self._naming_only(
            lambda name: nodes.find([name]) is not None or after.find([name]) is None
        )

    def _naming_only(self, keeps: Callable[[str], bool]) -> Self:
        changes: dict[str, Any] = {}
        for option in ("id", "label", "split", "time"):
            name = getattr(self, option)
            changes[option] = name if name is not None and keeps(name) else None
        for option in ("ignore", *get_args(Kind)):
            changes[option] = tuple(filter(keeps, getattr(self, option)))
        return replace(self, **changes)

    def kinds(self, table: Table) -> dict[str, Kind]:
        """How to read each column that `--category`, `--text` or `--number` names."""
        kinds: dict[str, Kind] = {}
        for kind in get_args(Kind):
            for name in getattr(self, kind):
                if (other := kinds.setdefault(table.column(name, f"--{kind}").name, kind)) != kind:
                    raise HpcgnnError(f"--{other} and --{kind} both name {quoted(name)}.")
        return kinds
