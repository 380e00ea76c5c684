"""Opening a table, whatever holds it, within the limits."""

import bz2
import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hpcgnn.data.limits import LARGEST_TABLE_BYTES, check_size
from hpcgnn.data.memory import check_memory
from hpcgnn.data.tables.delimited import IsHeader, UnevenRows, read_delimited
from hpcgnn.data.tables.edge_lists import has_dictionaries, read_adjacency_list, read_dictionaries
from hpcgnn.data.tables.options import TableOptions
from hpcgnn.data.tables.table import Table, literal_name, stripped
from hpcgnn.data.tables.workbooks import WORKBOOK_FORMATS, sheet_as_text
from hpcgnn.errors import HpcgnnError
from hpcgnn.steps import STEPS

_OTHER_FORMATS = {".json", ".jsonl", ".pt", ".pth", ".pkl", ".pickle", ".gpickle", ".npy", ".npz"}
_OTHER_FORMATS |= {".mat", ".mtx", ".graphml", ".gml", ".gexf", ".feather", ".tar", ".rds"}
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
_CHUNK_BYTES = 16 << 20
_PARQUET = b"PAR1"


def format_of(path: Path) -> str:
    """The suffix under any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def check_file(path: Path) -> None:
    """Refuse what can be refused without reading anything."""
    if (suffix := format_of(path)) in _OTHER_FORMATS:
        raise HpcgnnError(
            f"{path} is a {suffix} file, and tables are read from CSV, TSV, Parquet or Excel. "
            "Pickles are never read."
        )
    with reading(path):
        _check_bytes(path, path.stat().st_size)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    STEPS.info("reading %s", path.name)
    try:
        yield
    except OSError as error:
        raise HpcgnnError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (*_DAMAGED, pl.exceptions.PolarsError) as error:
        raise HpcgnnError(f"{path} is damaged or cut short: {error}") from error


def unpacked(path: Path, *, of: str | None = None) -> bytes:
    """The content. A first pass that keeps nothing checks its size, and its lines `of` a kind."""
    opener = _OPENERS.get(path.suffix.lower(), io.FileIO)
    if path.is_file():  # A pipe can be read only once.
        size = lines = 0
        with opener(path) as file:
            while chunk := file.read(_CHUNK_BYTES):
                _check_bytes(path, size := size + len(chunk))
                lines += chunk.count(b"\n")
        if of is not None:
            check_shape(str(path), of, lines - 1, 1, size)
    content = io.BytesIO()
    with opener(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            _check_bytes(path, content.tell() + len(chunk))
            content.write(chunk)
    return content.getvalue()


def open_table(
    source: Path | pl.DataFrame,
    *,
    of: str,
    is_header: IsHeader,
    options: TableOptions,
    is_shared: bool = False,
) -> Table:
    """A table `of` nodes, edges or labels. A workbook that holds several of these `is_shared`."""
    if isinstance(source, pl.DataFrame):
        check_shape(f"The frame of {of}", of, *source.shape)
        return typed_table(source, f"The frame of {of}")
    origin = str(source)
    with reading(source):
        if source.suffix.lower() in WORKBOOK_FORMATS:
            content = sheet_as_text(source, of=of, is_header=is_header, is_shared=is_shared)
            return read_delimited(content, f"{origin} ({of})", is_header, separator="\t")
        if source.is_file() and _starts_with(source, _PARQUET):
            return _read_parquet(source, origin, of)
        content = unpacked(source, of=of)
        if content.startswith(_PARQUET):
            return _read_parquet(content, origin, of)
        try:
            if options.encoding is not None:
                content = content.decode(options.encoding).encode()
            content = content.removeprefix(codecs.BOM_UTF8)
            if of == "edges" and (options.adjacency_list or format_of(source) == ".adjlist"):
                return read_adjacency_list(content, origin)
            if of == "edges" and has_dictionaries(content):
                return read_dictionaries(content, origin)
            return read_delimited(content, origin, is_header)
        except UnevenRows as error:
            if of != "edges":
                raise
            hint = "If each row is a node and its neighbours, pass --adjacency-list."
            raise HpcgnnError(f"{error} {hint}") from error
        except UnicodeError as error:
            raise HpcgnnError(
                f"{origin} is not {options.encoding or 'UTF-8'} text. Name its encoding with "
                "--encoding: Windows saves text as cp1252, and Excel's Unicode text is utf-16."
            ) from error


def check_shape(origin: str, of: str, rows: int, columns: int, unpacked_bytes: int = 0) -> None:
    try:
        counted = "edges" if of == "edges" else "nodes"
        check_size(**{counted: rows}, columns=columns, cells=rows * columns)
        check_memory(**{counted: rows}, unpacked_bytes=unpacked_bytes)
    except HpcgnnError as error:
        raise HpcgnnError(f"{origin} is too large. {error}") from error


def typed_table(frame: pl.DataFrame, origin: str) -> Table:
    columns = []
    for column in frame.get_columns():
        column = column.alias(literal_name(column.name))
        if column.dtype == pl.String:
            column = pl.select(stripped(pl.lit(column))).to_series()
        columns.append(column.fill_nan(None) if column.dtype.is_float() else column)
    rows = pl.int_range(1, len(frame) + 1, dtype=pl.UInt32, eager=True)
    return Table(origin=origin, columns=columns, rows=rows)


def _starts_with(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(mark)) == mark


def _read_parquet(source: Path | bytes, origin: str, of: str) -> Table:
    footer = pq.read_metadata(source if isinstance(source, Path) else pa.BufferReader(source))
    check_shape(origin, of, footer.num_rows, footer.num_columns)
    groups = map(footer.row_group, range(footer.num_row_groups))
    values = sum(g.column(place).num_values for g in groups for place in range(g.num_columns))
    check_size(cells=values)
    return typed_table(pl.read_parquet(source, glob=False), origin)


def _check_bytes(path: Path, size: int) -> None:
    if size > LARGEST_TABLE_BYTES:
        raise HpcgnnError(f"{path} is over the limit of {LARGEST_TABLE_BYTES >> 30} GiB a table.")


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a folder of its own to every archive.
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise HpcgnnError(f"{path} holds several files, or is encrypted. Unpack it first.")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _only_member,
}
