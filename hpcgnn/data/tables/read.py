"""Reading tables as one graph: at import, which fits an encoder, and later with that encoder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from hpcgnn.data.encoder import GraphEncoder
from hpcgnn.data.graph import UNLABELLED, FeatureMatrix, Graph
from hpcgnn.data.imported import EdgeList, Imported, assemble
from hpcgnn.data.tables.edges import EdgeColumns, find_ends, is_edge_header
from hpcgnn.data.tables.features import FeatureEncoder
from hpcgnn.data.tables.labels import LABEL_NAMES, refuse_copy
from hpcgnn.data.tables.nodes import ID_NAMES, node_numbers, read_ids
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.roles import (
    find_roles,
    for_no_header,
    named,
    names_any,
    starts_with_data,
    with_ids_of_edges,
)
from hpcgnn.data.tables.sources import GraphSource, Sources, TableSource
from hpcgnn.data.tables.supervision import Labelled, Supervision, label_table, read_supervision
from hpcgnn.data.tables.table import Table, as_names
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import quoted


def read_tables(sources: Sources, options: TableOptions) -> Imported:
    # The tables are freed before the graph is built, as both take much memory.
    encoder, ids, edges, features, supervision, notes = _fit_transform(sources, options)
    graph, summary, *_ = assemble(
        edges,
        features=features,
        has_stand_ins=encoder.features.stand_ins is not None,
        labels=supervision.labels,
        class_names=supervision.class_names,
        given_splits=supervision.given_splits,
    )
    return Imported(graph, summary + notes, None if encoder.id is None else ids, encoder)


def encode_graph(
    encoder: GraphEncoder,
    nodes: GraphSource,
    edges: TableSource | None = None,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    sorts_nodes: bool = False,
) -> Imported:
    """New tables as a graph without labels, whose features mean what the imported graph's do.

    Rows and columns may come in any order, and columns that the encoder does not use are ignored.
    With `sorts_nodes`, the graph has its nodes in the order of their ids, and not of the rows.
    """
    options = TableOptions(
        encoding=encoding,
        decimal=decimal or encoder.decimal,
        adjacency_list=encoder.is_adjacency_list,
    )
    sources = Sources.of(nodes, edges)
    id_names = [] if encoder.id is None else [encoder.id]
    names = id_names + [column.name for column in encoder.features.columns]
    table = sources.open("nodes", partial(names_any, names if encoder.has_header else []), options)
    table = table.under_header() if encoder.has_header else table
    table = replace(table.with_dates(date_format or encoder.date_format), ways_out="")
    columns = table.columns_of_import(names)
    if not len(table):
        raise HpcgnnError(f"{table.origin} holds no nodes.")
    ids = read_ids(table, columns[0] if id_names else None)
    is_header = partial(is_edge_header, encoder.edges.source, encoder.edges.target)
    edge_table = sources.open("edges", is_header, options)
    edge_list, edge_notes = encoder.edges.transform(edge_table, ids, options.decimal)
    features, notes = encoder.features.transform(table, ids, edge_list.edge_index, options.decimal)
    del table, edge_table
    if sorts_nodes:
        order = ids.arg_sort().to_numpy()
        places = np.argsort(order).astype(np.int32)
        edge_list = edge_list._replace(edge_index=places[edge_list.edge_index])
        features = features[order]
    graph = Graph.build(
        **edge_list._asdict(),
        features=features,
        labels=np.full(len(ids), UNLABELLED),
        class_names=(),
    )
    return Imported(graph, notes + edge_notes, ids if id_names else None, encoder)


def _fit_transform(
    sources: Sources, options: TableOptions
) -> tuple[GraphEncoder, pl.Series, EdgeList, FeatureMatrix, Supervision, list[str]]:
    if options.directed is None:
        options = replace(options, directed=sources.is_directed)
    apart = None if sources.labels is None else _open_labels(sources, options)
    is_header = partial(is_edge_header, options.source, options.target)
    if sources.nodes is None:
        assert apart is not None
        edge_table = sources.open("edges", is_header, options)
        table, has_header = _nodes_of_edges(edge_table, apart, options), True
    else:
        table, has_header = _open_nodes(sources, options)
        table = table.with_dates(options.date_format)
        edge_table = sources.open("edges", is_header, options)
    if not len(table):
        raise HpcgnnError(f"{table.origin} holds no nodes.")
    nodes = _node_roles(table, edge_table, apart, options, has_header)
    _, roles, node_options = nodes
    ids = read_ids(table, roles.id, roles.label)
    supervision = read_supervision(nodes, ids, apart)
    edge_columns, edges, edge_notes = EdgeColumns.fit_transform(edge_table, ids, options)
    del edge_table

    feature_encoder, (features, notes) = FeatureEncoder.fit_transform(
        table, roles.rest, ids, edges.edge_index, node_options
    )
    unasked = {column.name for column in feature_encoder.columns} - set(node_options.kinds(table))
    for column in roles.rest:
        if column.name in unasked:
            refuse_copy(table, column, supervision.labels)
    encoder = GraphEncoder(
        id=None if roles.id is None else roles.id.name,
        has_header=has_header,
        decimal=options.decimal,
        date_format=options.date_format,
        is_adjacency_list=options.adjacency_list,
        features=feature_encoder,
        edges=edge_columns,
    )
    if roles.ignored:
        notes.append(f"  Left out as asked, or as a second id or split: {named(roles.ignored)}.")
    if not has_header:
        notes.append(f"{table.origin} has no header, so its columns are numbered from 1.")
    where = "row numbers from 0" if encoder.id is None else f"in column {quoted(encoder.id)}"
    notes += [f"Ids are {where}.", *supervision.notes, *table.notes(), *edge_notes]
    return encoder, ids, edges, features, supervision, notes


def _open_nodes(sources: Sources, options: TableOptions) -> tuple[Table, bool]:
    """The table below its header, and whether it has one."""
    names: Sequence[str]
    if sources.labels is None:
        names = LABEL_NAMES if options.label is None else [options.label]
    else:
        names = ID_NAMES if options.id is None else [options.id]
    # A number may be a column's place, and would be found in a row of data.
    is_header = partial(
        names_any, [] if options.no_header else [n for n in names if not n.isdigit()]
    )
    table = sources.open("nodes", is_header, options)
    if table.separator is None or is_header(table.first_row()):
        return table.under_header(), True
    if not (options.no_header or starts_with_data(table)):
        return table.under_header(), True
    is_settled = options.no_header or options.label is not None or sources.labels is not None
    ends_in_numbers = table.columns[-1].cast(pl.Float64, strict=False).count() > len(table) / 2
    if not is_settled and ends_in_numbers and len(table.columns) > 2:
        raise HpcgnnError(
            f"{table.origin} seems to have no header. Pass --no-header if the ids come first and "
            "the labels last, or number their columns from 1, as in --id 1 --label 3."
        )
    return table, False


def _open_labels(sources: Sources, options: TableOptions) -> Labelled:
    names = LABEL_NAMES if options.label is None else [options.label]
    is_header = partial(names_any, [name for name in names if not name.isdigit()])
    table = sources.open("labels", is_header, options)
    has_header = table.separator is None or is_header(table.first_row())
    return label_table(table, options, has_header=has_header)


def _node_roles(
    table: Table, edges: Table, apart: Labelled | None, options: TableOptions, has_header: bool
) -> Labelled:
    if apart is not None:
        options = options.left_for(table, after=apart.table)
    if not has_header:
        options = for_no_header(table, options, has_labels=apart is None)
    roles = with_ids_of_edges(table, find_roles(table, options), edges, options)
    if apart is not None and roles.label is not None:
        roles = roles._replace(label=None, ignored=[*roles.ignored, roles.label])
    return Labelled(table, roles, options)


def _nodes_of_edges(edges: Table, labels: Labelled, options: TableOptions) -> Table:
    """Without a node table, the nodes are those with a label and then the edges' other ends."""
    if labels.roles.id is None:
        raise labels.table.lacks("needs --id to name the column of ids")
    ids = read_ids(labels.table, labels.roles.id, labels.roles.label)
    edges, ends = find_ends(edges, ids, options)
    keys = pl.concat(edges.keys(column).unique().cast(pl.String).alias(ids.name) for column in ends)
    others = as_names(keys.filter(node_numbers(keys, ids).is_null()).drop_nulls()).unique().sort()
    ids = pl.concat([ids, others])
    rows = pl.int_range(1, len(ids) + 1, eager=True)
    return Table(origin=edges.origin, columns=[ids.alias(options.id or "id")], rows=rows)
