"""Reading a node table and an edge table as one graph."""

from functools import partial
from pathlib import Path

import polars as pl

from hpcgnn.data.imported import Imported, assemble, listed, quoted
from hpcgnn.data.tables.edges import is_edge_header, read_edges
from hpcgnn.data.tables.features import read_features
from hpcgnn.data.tables.files import check_file, open_table
from hpcgnn.data.tables.nodes import (
    Roles,
    find_roles,
    is_node_header,
    read_ids,
    read_labels,
    read_split,
)
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.errors import HpcgnnError


def read_tables(
    nodes: Path | pl.DataFrame, edges: Path | pl.DataFrame, options: TableOptions, *, directed: bool
) -> Imported:
    for source in (nodes, edges):
        if isinstance(source, Path):
            check_file(source)

    table = open_table(nodes, of="nodes", is_header=partial(is_node_header, options)).under_header()
    roles = find_roles(table, options)
    if not len(table):
        raise HpcgnnError(f"{table.origin} holds no nodes.")
    ids = read_ids(table, roles)
    labels, class_names = read_labels(table, roles.label, options)
    given_splits = None if roles.split is None else read_split(table, roles.split, labels)
    features, uses = read_features(table, roles.features, options)
    notes = [*uses, *_describe_roles(roles), *table.notes()]
    del table, roles

    table = open_table(edges, of="edges", is_header=partial(is_edge_header, options))
    names = pl.int_range(len(labels), eager=True).cast(pl.String) if ids is None else ids
    edge_index, edge_notes = read_edges(table, names, options)
    notes += [*edge_notes, *table.notes()]
    del table

    imported = assemble(
        edge_index=edge_index,
        features=features,
        labels=labels,
        class_names=class_names,
        given_splits=given_splits,
        directed=directed,
    )
    return Imported(imported.graph, imported.notes + notes, ids)


def _describe_roles(roles: Roles) -> list[str]:
    ids = "row numbers from 0" if roles.id is None else f"in column {quoted(roles.id.name)}"
    split = "" if roles.split is None else f", the split in {quoted(roles.split.name)}"
    notes = [
        f"  Left out as {reason}: {listed([quoted(column.name) for column in columns])}."
        for reason, columns in (("asked", roles.ignored), ("row numbers", roles.indexes))
        if columns
    ]
    return [*notes, f"Ids are {ids}, labels in column {quoted(roles.label.name)}{split}."]
