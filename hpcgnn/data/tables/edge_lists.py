"""Edge files that are no tables: adjacency lists, and networkx's edges with dictionaries."""

import ast
import re
from typing import Any

import polars as pl

from hpcgnn.data.limits import check_size
from hpcgnn.data.tables.objects import frame_of
from hpcgnn.data.tables.table import Table

_EDGE = r"^([^\s,;{]+)[\s,;]+([^\s,;{]+)[\s,;]+(\{.*\})$"
_COMMENTS = re.compile(rb"(\s*#.*\n)*\s*")
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(([^()]*)\)")


def has_dictionaries(content: bytes) -> bool:
    comments = _COMMENTS.match(start := content[: 1 << 16])
    first_line = start[comments.end() if comments else 0 :].partition(b"\n")[0]
    return bool(re.match(_EDGE.encode(), first_line.strip()))


def read_dictionaries(content: bytes, origin: str) -> Table:
    """Lines such as `0 1 {'weight': 2.5}`."""
    lines = _lines(content, origin)
    (text,) = lines.columns
    source, target, written = text.str.extract_groups(_EDGE).struct.unnest().get_columns()
    lines.refuse(text, written.is_null(), "is not two ids and a dictionary, as the first row is")
    distinct = written.unique(maintain_order=True)
    dictionaries = [_dictionary(cell) for cell in distinct]
    is_faulty = pl.Series([dictionary is None for dictionary in dictionaries])
    faulty = distinct.filter(is_faulty).implode()
    lines.refuse(text, written.is_in(faulty), "does not end in a dictionary of plain values")
    values = frame_of([dictionary or {} for dictionary in dictionaries], of="edges")
    places = written.cast(pl.Enum(distinct)).to_physical()
    columns = [source.alias("source"), target.alias("target"), *(c[places] for c in values)]
    return Table(origin=origin, columns=columns, rows=lines.rows)


def read_adjacency_list(content: bytes, origin: str) -> Table:
    """Lines of a node and then its neighbours."""
    lines = _lines(content, origin)
    nodes = lines.columns[0].str.extract_all(r"[^\s,;]+")
    check_size(edges=int((nodes.list.len().cast(pl.Int64) - 1).sum()))
    frame = pl.DataFrame(
        {"row": lines.rows, "source": nodes.list.first(), "target": nodes.list.slice(1)}
    )
    rows, *ends = frame.explode("target").drop_nulls().get_columns()
    return Table(origin=origin, columns=ends, rows=rows)


def _lines(content: bytes, origin: str) -> Table:
    text = pl.Series("edge", content.decode().splitlines(), pl.String).str.strip_chars()
    is_kept = (text != "") & ~text.str.starts_with("#")
    return Table(origin=origin, columns=[text.filter(is_kept)], rows=is_kept.arg_true() + 1)


def _dictionary(text: str) -> dict[str, Any] | None:
    try:
        value = ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", text))
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        return None
    return value if isinstance(value, dict) else None
