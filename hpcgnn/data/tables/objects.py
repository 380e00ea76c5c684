"""A networkx graph, or a GraphML, GEXF or GML file, as a frame of nodes and one of edges."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree.ElementTree import ParseError

import polars as pl

from hpcgnn.data.limits import check_size
from hpcgnn.errors import HpcgnnError

if TYPE_CHECKING:
    import networkx as nx

GRAPH_FORMATS = (".graphml", ".gexf", ".gml")

_DRAWING = ("viz", "graphics", "LabelGraphics")
"""Where GEXF and GML say how to draw a node or an edge."""
_OWN_NAMES = {"nodes": ("id",), "edges": ("source", "target")}


class GraphFrames(NamedTuple):
    nodes: pl.DataFrame
    edges: pl.DataFrame
    is_directed: bool


def read_graph_file(path: Path, file: Any, suffix: str) -> nx.Graph:
    import networkx as nx

    try:
        if suffix == ".gml":
            return _under_labels(nx.parse_gml(file.read().decode(), label=None))
        return nx.read_graphml(file) if suffix == ".graphml" else nx.read_gexf(file)
    except (nx.NetworkXError, ParseError, ValueError, LookupError, TypeError) as error:
        raise HpcgnnError(f"{path} is not a whole {suffix} file: {error}.") from error


def graph_frames(graph: nx.Graph) -> GraphFrames:
    check_size(nodes=len(graph), edges=graph.number_of_edges())
    node_default, edge_default = (graph.graph.get(f"{of}_default", {}) for of in ("node", "edge"))
    nodes = frame_of([node_default | data for _, data in graph.nodes(data=True)], of="nodes")
    links = list(graph.edges(data=True))
    edges = frame_of([edge_default | data for *_, data in links], of="edges")
    sources, targets = ([link[end] for link in links] for end in (0, 1))
    return GraphFrames(
        pl.DataFrame([_ids("id", list(graph)), *nodes]),
        pl.DataFrame([_ids("source", sources), _ids("target", targets), *edges]),
        graph.is_directed(),
    )


def frame_of(attributes: Sequence[Mapping[Any, Any]], *, of: str) -> list[pl.Series]:
    """A column for each attribute `of` nodes or edges. As in networkx, a missing weight is 1."""
    columns = []
    keys = dict.fromkeys(key for row in attributes for key in row)
    check_size(columns=len(keys), cells=len(keys) * len(attributes))
    for key in keys:
        name = f"{key} attribute" if key in _OWN_NAMES[of] else str(key)
        default = 1 if (of, key) == ("edges", "weight") else None
        values = [_plain(row.get(key, default)) for row in attributes]
        kinds = {type(value) for value in values if value is not None}
        if kinds == {dict} and key in _DRAWING:
            continue
        if kinds == {list}:
            values = [None if value is None else ", ".join(map(str, value)) for value in values]
            values = [None if value is None else f"[{value}]" for value in values]
        columns.append(pl.Series(name, [None if v is None else str(v) for v in values], pl.String))
    return columns


def _under_labels(graph: nx.Graph) -> nx.Graph:
    """GML numbers its nodes, so networkx writes their ids as labels."""
    import networkx as nx

    labels = {node: str(label) for node, label in nx.get_node_attributes(graph, "label").items()}
    if len(set(labels.values())) < len(graph):
        return graph
    nx.remove_node_attributes(graph, "label")
    return nx.relabel_nodes(graph, labels)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _ids(name: str, nodes: Sequence[Hashable]) -> pl.Series:
    return pl.Series(name, [str(node) for node in nodes], pl.String)
