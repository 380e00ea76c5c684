"""Which of a table's columns hold the ids, the labels and the split, and which are features."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from hpcgnn.data.given_splits import part_named
from hpcgnn.data.tables.labels import LABEL_NAMES
from hpcgnn.data.tables.nodes import ID_NAMES, holds_ids
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.splits import holds_split, is_mask
from hpcgnn.data.tables.table import Table, as_names, folded, without_zero_decimals
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import listed, quoted

_ROWS_SAMPLED = 1000


class Roles(NamedTuple):
    id: pl.Series | None
    label: pl.Series | None
    split: list[pl.Series]
    """One column of train, val and test, or a mask for each."""
    time: pl.Series | None
    ignored: list[pl.Series]
    rest: list[pl.Series]


def names_any(names: Iterable[str], cells: list[str]) -> bool:
    return not set(map(folded, names)).isdisjoint(map(folded, cells))


def starts_with_data(table: Table) -> bool:
    """Whether a first row that names no known column ends in a class, or starts with an id."""
    first, last = (table.columns[place].head(_ROWS_SAMPLED) for place in (0, -1))
    if first[0] is None:
        return False
    shapes = first.str.replace_all(r"\d+", "0")
    is_id = "0" in shapes[0] and (shapes == shapes[0]).sum() > len(shapes) / 2
    # pandas names columns 0, 1, 2 and so on.
    may_be_class = len(table.columns) == 2 or re.search(r"[^\d.]", last[0] or "")
    is_class = may_be_class and last[0] is not None and (last == last[0]).sum() > 1
    is_numbering = table.first_row() == [str(place) for place in range(len(table.columns))]
    return bool(is_id or is_class) and not (is_numbering and len(table.columns) > 2)


def for_no_header(table: Table, options: TableOptions, *, has_labels: bool) -> TableOptions:
    """Without a header, the ids come first and the labels last."""
    first, last = table.columns[0].name, table.columns[-1].name
    label = options.label or (last if has_labels else None)
    is_free = first != label and first not in (*options.ignore, *options.number, *options.category)
    return replace(options, id=options.id or (first if is_free else None), label=label)


def find_roles(table: Table, options: TableOptions) -> Roles:
    ignored = [table.column(name, "--ignore") for name in options.ignore]
    taken = dict.fromkeys(map(id, ignored), "--ignore")
    found: dict[str, pl.Series] = {}
    for role in ("id", "label", "split", "time"):
        if (name := getattr(options, role)) is not None:
            found[role] = table.column(name, f"--{role}")
            if other := taken.get(id(found[role])):
                raise HpcgnnError(f"{other} and --{role} both name the column {quoted(name)}.")
            taken[id(found[role])] = f"--{role}"
    kinds = options.kinds(table)
    for role, names in (("id", ID_NAMES), ("label", _label_names(table)), ("split", ["split"])):
        column = None if role in found else table.find(names)
        if column is None or id(column) in taken:
            continue
        if column.name not in kinds or (role, kinds[column.name]) == ("label", "category"):
            found[role] = column
    rest = _others(table.columns, [*ignored, *found.values()])
    for column in rest:
        table.find([column.name])  # Refuses a name that stands twice.
    free = [column for column in rest if column.name not in kinds]
    masks = [column for column in free if part_named(column.name) and is_mask(column)]
    splits = [found["split"]] if "split" in found else []
    splits += [column for column in free if holds_split(column)]
    split = splits[:1] or masks
    if "time" in found:
        split = []
    copies = [column for column in free if "id" in found and column.equals(found["id"])]
    # A second split is no feature either.
    ignored += _others([*splits, *masks, *copies], split)
    rest = _others(rest, [*splits, *masks, *copies])
    return Roles(found.get("id"), found.get("label"), split, found.get("time"), ignored, rest)


def with_ids_of_edges(table: Table, roles: Roles, edges: Table, options: TableOptions) -> Roles:
    """Where no option or name settles it, the ids are the column that the edges' ends are in."""
    below_header = 1 if edges.separator is not None and len(edges) > 1 else 0
    cells = [column.slice(below_header, _ROWS_SAMPLED) for column in edges.columns]

    def holds_ends(column: pl.Series) -> bool:
        ids = as_names(table.text(column))
        return sum(holds_ids(ends, ids) for ends in cells) >= 2

    if options.id is not None or (roles.id is not None and holds_ends(roles.id)):
        return roles
    row_numbers, kinds = pl.int_range(len(table), eager=True), options.kinds(table)
    holders = [
        column
        for column in roles.rest
        if column.name not in kinds and _could_be_ids(column) and holds_ends(column)
    ]
    if roles.id is None:
        holders = [c for c in holders if not as_names(table.text(c)).equals(row_numbers.cast(str))]
    if not holders:
        return roles
    is_doubtful = len(holders) > 1 or (roles.id is None and holds_ends(row_numbers))
    if is_doubtful:
        raise HpcgnnError(
            f"{table.origin}: column {quoted(holders[0].name)} could hold the ids. Name the ids "
            "with --id. If edges give row numbers, keep the column with --number or leave it out "
            "with --ignore."
        )
    rest = _others(roles.rest, holders) + ([] if roles.id is None else [roles.id])
    return roles._replace(id=holders[0], rest=rest)


def named(columns: Iterable[pl.Series]) -> str:
    return listed([quoted(column.name) for column in columns])


def _label_names(table: Table) -> list[str]:
    """`class` comes first where `label` holds the nodes' display names, as it does in Gephi."""
    names = list(LABEL_NAMES)
    shown = next((c for c in table.columns if folded(c.name) == names[0]), None)
    is_name = (
        shown is not None and shown.dtype == pl.String and shown.drop_nulls().is_unique().all()
    )
    return names[::-1] if is_name else names


def _others(columns: list[pl.Series], used: list[pl.Series]) -> list[pl.Series]:
    taken = set(map(id, used))
    return [column for column in columns if id(column) not in taken]


def _could_be_ids(column: pl.Series) -> bool:
    if not (column.dtype in (pl.String, pl.Categorical) or column.dtype.is_numeric()):
        return False
    text = without_zero_decimals(column.head(_ROWS_SAMPLED).cast(pl.String))
    has_fractions = text.str.contains(r"^[-+]?[0-9]*[.,][0-9]").any()
    # A few faulty ids must not make the column pass for a feature.
    return not has_fractions and text.drop_nulls().n_unique() >= 0.8 * len(text)
