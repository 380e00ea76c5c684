"""Where a graph's tables are: in files of their own, frames, a workbook or a graph file."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import polars as pl

from hpcgnn.data.tables.delimited import IsHeader
from hpcgnn.data.tables.files import (
    check_file,
    format_of,
    open_table,
    reading,
    typed_table,
    unpacked,
)
from hpcgnn.data.tables.objects import GRAPH_FORMATS, graph_frames, read_graph_file
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.table import Table
from hpcgnn.data.tables.workbooks import WORKBOOK_FORMATS
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path

if TYPE_CHECKING:
    import networkx as nx

TableSource = Path | str | pl.DataFrame
type GraphSource = TableSource | nx.Graph

type _Source = Path | pl.DataFrame | Table


class Sources(NamedTuple):
    nodes: _Source | None
    edges: _Source
    labels: _Source | None
    is_directed: bool | None = None
    """What a graph file says of itself."""

    @classmethod
    def of(
        cls,
        nodes: GraphSource | None,
        edges: TableSource | None,
        labels: TableSource | None = None,
    ) -> Self:
        given_labels = None if labels is None else _checked(labels)
        if (whole := _whole_graph(nodes)) is not None:
            origin, graph = whole
            if edges is not None:
                raise HpcgnnError(f"{origin} holds its own edges, so it takes no --edges.")
            frames = graph_frames(graph)
            return cls(
                typed_table(frames.nodes, f"{origin} (nodes)"),
                typed_table(frames.edges, f"{origin} (edges)"),
                given_labels,
                frames.is_directed,
            )
        if nodes is None and (edges is None or labels is None):
            raise HpcgnnError("Name the file of nodes, or else give both --edges and --labels.")
        given_nodes = None if nodes is None else _checked(nodes)
        if edges is not None:
            return cls(given_nodes, _checked(edges), given_labels)
        if isinstance(given_nodes, Path) and given_nodes.suffix.lower() in WORKBOOK_FORMATS:
            return cls(given_nodes, given_nodes, given_labels)
        raise HpcgnnError(
            "A node table needs --edges to name the table of its edges. A whole graph is read "
            "from npz, GraphML, GEXF, GML, a workbook or an OGB folder, and never from a pickle."
        )

    def open(self, of: str, is_header: IsHeader, options: TableOptions) -> Table:
        source = getattr(self, of)
        if isinstance(source, Table):
            return source
        paths = [other for other in self if isinstance(other, Path)]
        is_shared = isinstance(source, Path) and paths.count(source) > 1
        return open_table(source, of=of, is_header=is_header, options=options, is_shared=is_shared)


def _whole_graph(source: object) -> tuple[str, nx.Graph] | None:
    # Whoever holds a networkx graph has imported networkx.
    if (networkx := sys.modules.get("networkx")) and isinstance(source, networkx.Graph):
        return "The networkx graph", source
    if isinstance(source, Path | str) and format_of(path := user_path(source)) in GRAPH_FORMATS:
        with reading(path):
            return str(path), read_graph_file(path, io.BytesIO(unpacked(path)), format_of(path))
    return None


def _checked(source: object) -> Path | pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if (pandas := sys.modules.get("pandas")) and isinstance(source, pandas.DataFrame):
        is_numbered = source.index.name is None and isinstance(source.index, pandas.RangeIndex)
        try:
            return pl.from_pandas(source if is_numbered else source.reset_index())
        except (ValueError, TypeError) as error:
            raise HpcgnnError(
                f"Cannot read the pandas frame: {error}. Give each column its own name, and "
                "values of one type."
            ) from error
    if not isinstance(source, Path | str):
        raise HpcgnnError(
            f"Cannot import a {type(source).__module__}.{type(source).__name__}. Give a path, "
            "a polars or pandas frame, a networkx graph or a PyG Data."
        )
    check_file(path := user_path(source))
    return path
