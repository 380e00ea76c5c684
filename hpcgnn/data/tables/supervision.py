"""The labels and the split, from the node table or from a table of their own."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from hpcgnn.data.given_splits import completed
from hpcgnn.data.graph import UNLABELLED, UNUSED
from hpcgnn.data.tables.labels import read_labels
from hpcgnn.data.tables.nodes import known_nodes, read_ids
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.roles import Roles, find_roles, named, starts_with_data
from hpcgnn.data.tables.splits import read_split, split_by_time
from hpcgnn.data.tables.table import Table
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import quoted


class Labelled(NamedTuple):
    """A table with its roles, and the options that speak of it."""

    table: Table
    roles: Roles
    options: TableOptions


class Supervision(NamedTuple):
    labels: np.ndarray
    class_names: list[str]
    given_splits: np.ndarray | None
    notes: list[str]


def label_table(table: Table, options: TableOptions, *, has_header: bool) -> Labelled:
    """Its ids are its first column by default and, of two columns, its labels are the second."""
    if has_header or not starts_with_data(table):
        table = table.under_header()
    table = table.with_dates(options.date_format)
    if not len(table):
        raise HpcgnnError(f"{table.origin} holds no labels.")
    options = replace(options.found_in(table), label=options.label)
    roles = find_roles(table, options)
    if roles.label is None and len(table.columns) <= 2:
        roles = find_roles(table, options := replace(options, label=table.columns[-1].name))
    if roles.id is None and roles.rest and roles.rest[0] is table.columns[0]:
        roles = roles._replace(id=roles.rest[0], rest=roles.rest[1:])
    return Labelled(table, roles, options)


def read_supervision(nodes: Labelled, ids: pl.Series, apart: Labelled | None) -> Supervision:
    table, roles, options = apart or nodes
    if roles.label is None:
        raise table.lacks("needs --label to name the column of classes")
    rows = np.arange(len(ids)) if apart is None else _nodes_of_rows(apart, ids)
    codes, class_names = read_labels(table, roles.label, options)
    labels = np.full(len(ids), UNLABELLED)
    labels[rows] = codes
    origin = "" if apart is None else " of their own table"
    notes = [f"Labels are in column {quoted(roles.label.name)}{origin}."]
    if apart is not None and roles.rest:
        notes.append(f"  Left out, as features belong in the node table: {named(roles.rest)}.")

    # A split in the table of labels comes first, unless an option names one in the node table.
    is_named = (nodes.options.split, nodes.options.time) != (None, None)
    if is_named or not (roles.split or roles.time is not None):
        (table, roles, options), rows = nodes, np.arange(len(ids))
    if not roles.split and roles.time is None:
        return Supervision(labels, class_names, None, notes)
    splits = np.full((1, len(ids)), UNUSED, np.int8)
    if roles.time is None:
        splits[0, rows] = read_split(table, roles.split)
        notes.append(f"The split is in {named(roles.split)}.")
    else:
        splits[0, rows], ends = split_by_time(table, roles.time, labels[rows], options.decimal)
        notes.append(f"The split is by the time in {quoted(roles.time.name)}. {ends}")
    notes += completed(splits, labels, f"{table.origin}: the split in {named(roles.split)}")
    return Supervision(labels, class_names, splits, notes)


def _nodes_of_rows(apart: Labelled, ids: pl.Series) -> np.ndarray:
    table, roles, _ = apart
    if roles.id is not None:
        read_ids(table, roles.id, roles.label)
        return known_nodes(table, roles.id, ids).to_numpy()
    if len(read_ids(table, None)) != len(ids):
        raise HpcgnnError(
            f"{table.origin} has {len(table):,} labels for {len(ids):,} nodes. "
            "Give it a column of ids, or one row for each node."
        )
    return np.arange(len(ids))
