"""The edge table: which columns hold the ends, the weights, the types and the direction."""

import re
from dataclasses import replace
from typing import Self

import numpy as np
import polars as pl

from hpcgnn.data.edges import MOST_EDGE_TYPES
from hpcgnn.data.imported import EdgeList
from hpcgnn.data.records import Record
from hpcgnn.data.tables.nodes import holds_ids, known_nodes, node_numbers
from hpcgnn.data.tables.numbers import required_numbers
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.table import Table, folded, spelling, without_zero_decimals
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import listed, quoted

_END_NAMES = [
    (source + suffix, target + suffix)
    for source, target in (("source", "target"), ("src", "dst"), ("from", "to"), ("head", "tail"))
    for suffix in ("", "id", "node", "nodeid")
] + [("startid", "endid"), ("node1", "node2"), ("vertex1", "vertex2"), ("id1", "id2"), ("u", "v")]
_WEIGHT_NAMES = ("weight", "weights", "edge_weight")
_TYPE_NAMES = ("edge_type", "type", "relation", "relationship", "rel_type", "etype", "kind")
_ROW_NUMBER_NAMES = ("", "index", "Unnamed: 0", "__index_level_0__")
_ROWS_SAMPLED = 1000
_NO_TYPE = "none"
_OR_NEIGHBOURS = (
    "If each row is a node and its neighbours, pass --adjacency-list. If it is an edge and its "
    "weight, pass --weight 3, or --weight '' to leave the weights out."
)


class EdgeColumns(Record):
    source: str | None
    """None in a list without a header, as is `target`."""
    target: str | None
    weight: str | None
    type: str | None
    type_names: tuple[str, ...] = ()
    directed: bool

    @classmethod
    def fit_transform(
        cls, table: Table, ids: pl.Series, options: TableOptions
    ) -> tuple[Self, EdgeList, list[str]]:
        table, ends = find_ends(table, ids, options)
        is_directed = _directions(table)
        weight = _value_column(table, ends, options.weight, "--weight", _WEIGHT_NAMES)
        types = _value_column(table, ends, options.edge_type, "--edge-type", _TYPE_NAMES)
        directed = options.directed
        if directed is None:
            directed = is_directed is not None and is_directed.any()
        edges = _read(
            table, ends, weight, types, ids, directed, options.decimal
        ).without_constants()

        has_header = table.separator is None or ends[0].name != "1"
        notes = [
            f"Edges run from column {quoted(ends[0].name)} to {quoted(ends[1].name)}."
            if has_header
            else "The edge list has no header. Edges run from its first column to its second."
        ]
        for what, column, values in (
            ("weights", weight, edges.edge_weight),
            ("types", types, edges.edge_type),
        ):
            if column is not None:
                same = ", and left out as all are the same" if values is None else ""
                notes[0] += f" Their {what} are in {quoted(column.name)}{same}."
        used = {column.name for column in (*ends, weight, types, is_directed) if column is not None}
        if unused := [quoted(column.name) for column in table.columns if column.name not in used]:
            notes.append(f"  Left out, unless --weight or --edge-type: {listed(unused)}.")
        columns = cls(
            source=ends[0].name if has_header else None,
            target=ends[1].name if has_header else None,
            weight=None if weight is None or edges.edge_weight is None else weight.name,
            type=None if types is None or edges.edge_type is None else types.name,
            type_names=tuple(edges.edge_type_names),
            directed=directed,
        )
        return columns, edges, notes + table.notes()

    def transform(
        self, table: Table, ids: pl.Series, decimal: str | None
    ) -> tuple[EdgeList, list[str]]:
        """A type keeps its number, and new types come after those of the import."""
        if self.source is None or self.target is None:
            table, ends = find_ends(table, ids, TableOptions(weight=""))
        else:
            table = table.under_header()
            ends = table.columns_of_import([self.source, self.target])
        weight, types = (
            None if name is None else table.columns_of_import([name])[0]
            for name in (self.weight, self.type)
        )
        edges = _read(table, ends, weight, types, ids, self.directed, decimal, self.type_names)
        unseen = [quoted(name) for name in edges.edge_type_names[len(self.type_names) :]]
        note = f"No model has seen edges of these types, so they are left out: {listed(unseen)}."
        return edges, [note] if unseen else []


def is_edge_header(source: str | None, target: str | None, cells: list[str]) -> bool:
    names = set(map(folded, cells))
    if source is not None and target is not None:
        return {folded(source), folded(target)} <= names
    return any(names.issuperset(pair) for pair in _END_NAMES)


def find_ends(table: Table, ids: pl.Series, options: TableOptions) -> tuple[Table, list[pl.Series]]:
    """The table below its header if it has one, and its columns of sources and targets."""
    for row, cells in table.titles:
        first = next(filter(None, cells))
        if len(cells) <= len(table.columns) + 1 and first in ids.cast(pl.String):
            raise HpcgnnError(
                f"{table.origin}, row {row}: {quoted(' '.join(cells).strip())} begins with an id "
                "but is not an edge like the rows below it. If each row is a node and its "
                "neighbours, pass --adjacency-list."
            )
    if not _has_header(table, ids, options):
        return table, _leading_ends(table, ids, options)
    table = table.under_header()
    if not len(table):
        raise HpcgnnError(f"{table.origin} holds no edges.")
    return table, _named_ends(table, ids, options)


def _read(
    table: Table,
    ends: list[pl.Series],
    weight: pl.Series | None,
    types: pl.Series | None,
    ids: pl.Series,
    directed: bool,
    decimal: str | None,
    known_types: tuple[str, ...] = (),
) -> EdgeList:
    edge_index = np.stack([known_nodes(table, column, ids).to_numpy() for column in ends])
    weights = None if weight is None else _weights(table, weight, decimal)
    codes, names = (None, ()) if types is None else _types(table, types, known_types)
    is_directed = _directions(table)
    if directed and is_directed is not None and is_directed.any() and not is_directed.all():
        both_ways = ~is_directed.to_numpy()
        edge_index = np.hstack([edge_index, edge_index[::-1, both_ways]])
        weights, codes = (
            None if values is None else np.append(values, values[both_ways])
            for values in (weights, codes)
        )
    return EdgeList(edge_index, directed, weights, codes, names)


def _weights(table: Table, column: pl.Series, decimal: str | None) -> np.ndarray:
    try:
        weights = required_numbers(replace(table, ways_out=""), column, decimal).values
        table.refuse(column, pl.Series(np.isnan(weights)), "is no weight")
    except HpcgnnError as error:
        raise HpcgnnError(f"{error} To do without weights, pass --weight ''.") from error
    return weights


def _types(
    table: Table, column: pl.Series, known: tuple[str, ...]
) -> tuple[np.ndarray, tuple[str, ...]]:
    text = table.text(column).fill_null(_NO_TYPE)
    if (count := text.n_unique()) > MOST_EDGE_TYPES:
        raise HpcgnnError(
            f"{table.origin}: column {quoted(column.name)} holds {count:,} edge types; the limit "
            f"is {MOST_EDGE_TYPES:,}. To do without types, pass --edge-type ''."
        )
    written = text.unique()
    meant = spelling(without_zero_decimals(written))
    names = (*known, *sorted(set(meant) - set(known)))
    codes = meant.cast(pl.Enum(names)).to_physical().to_numpy()
    return codes[text.cast(pl.Enum(written)).to_physical().to_numpy()], names


def _directions(table: Table) -> pl.Series | None:
    """Whether each edge is directed, where a column says so, as Gephi's `Type` does."""
    for column in table.columns:
        if _holds_directions(column):
            written = column.unique()
            return column.is_in(written.filter(_words(written) == "directed").implode())
    return None


def _holds_directions(column: pl.Series) -> bool:
    if folded(column.name) not in ("type", "direction") or column.dtype.is_nested():
        return False
    return _words(column.unique()).is_in(["directed", "undirected"]).all()


def _words(column: pl.Series) -> pl.Series:
    return spelling(column.cast(pl.String)).fill_null("")


def _value_column(
    table: Table, ends: list[pl.Series], name: str | None, option: str, usual: tuple[str, ...]
) -> pl.Series | None:
    if name is None:
        found = (table.find([name]) for name in usual)
        columns = (c for c in found if c is not None and c is not ends[0] and c is not ends[1])
        return next((c for c in columns if c.count() and not _holds_directions(c)), None)
    if not name:
        return None
    column = table.column(name, option)
    if column is ends[0] or column is ends[1]:
        raise HpcgnnError(f"{option} names {quoted(name)}, which holds an end of the edges.")
    return column


def _has_header(table: Table, ids: pl.Series, options: TableOptions) -> bool:
    if table.separator is None or options.source is not None:
        return True
    cells = table.first_row()
    if is_edge_header(None, None, cells):
        return True
    if node_numbers(pl.Series(cells), ids).count():
        return False
    # An edge between two unknown nodes must not pass for a header.
    shapes = {re.sub(r"\d+", "0", str(name)) for name in ids.head(_ROWS_SAMPLED)}
    shapes = {"0", "-0", "0.0"} | {shape for shape in shapes if "0" in shape}
    return not any(re.sub(r"\d+", "0", cell) in shapes for cell in cells)


def _named_ends(table: Table, ids: pl.Series, options: TableOptions) -> list[pl.Series]:
    if options.source is not None and options.target is not None:
        ends = [table.column(options.source, "--source"), table.column(options.target, "--target")]
        if ends[0] is ends[1]:
            raise HpcgnnError(f"--source and --target both name {quoted(ends[0].name)}.")
        return ends
    for pair in _END_NAMES:
        ends = [column for name in pair if (column := table.find([name])) is not None]
        if len(ends) == 2:
            return ends
    ends = table.columns
    if len(ends) > 2:
        others = (*_WEIGHT_NAMES, *_TYPE_NAMES, *_ROW_NUMBER_NAMES)
        taken = {folded(name or "") for name in (*others, options.weight, options.edge_type)}
        ends = [c for c in ends if folded(c.name) not in taken and holds_ids(c, ids)]
    if len(ends) != 2:
        raise table.lacks("needs two columns of ids. Name them with --source and --target")
    return ends


def _leading_ends(table: Table, ids: pl.Series, options: TableOptions) -> list[pl.Series]:
    first, *others = table.columns
    if not others:
        raise HpcgnnError(f"{table.origin} has one column, and an edge needs two ids.")
    is_settled = options.weight is not None or options.edge_type is not None
    if len(others) > 1 and not is_settled and holds_ids(others[1], ids):
        if (first.cast(pl.Int64, strict=False).diff()[1:] == 1).all(ignore_nulls=False):
            raise HpcgnnError(
                f"{table.origin} has no header, and its first column may only number the rows. "
                f"Add a header that names the source and the target. {_OR_NEIGHBOURS}"
            )
        if first.is_unique().all() and others[1].n_unique() > 1:
            raise HpcgnnError(f"{table.origin} has ids in its third column too. {_OR_NEIGHBOURS}")
    return [first, others[0]]
