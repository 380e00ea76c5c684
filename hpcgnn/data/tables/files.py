"""Opening a table, whatever holds it, within the limits."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hpcgnn.data.limits import LARGEST_TABLE_BYTES, check_size
from hpcgnn.data.tables.delimited import IsHeader, read_delimited
from hpcgnn.data.tables.table import Table, literal_name, stripped
from hpcgnn.errors import HpcgnnError

_OTHER_FORMATS = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".pt", ".pth", ".pkl", ".pickle"}
_OTHER_FORMATS |= {".npy", ".npz", ".mat", ".graphml", ".gml", ".gexf", ".feather", ".tar"}
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
_CHUNK_BYTES = 16 << 20


def check_file(path: Path) -> None:
    """Refuse what can be refused without reading anything."""
    if (suffix := path.suffix.lower()) in _OTHER_FORMATS:
        raise HpcgnnError(
            f"{path} is a {suffix} file, and tables are read from CSV, TSV or Parquet. "
            "Pickles are never read."
        )
    try:
        _check_bytes(path, path.stat().st_size)
    except OSError as error:
        raise HpcgnnError(f"Cannot read {path}: {error.strerror}.") from error


def open_table(source: Path | pl.DataFrame, *, of: str, is_header: IsHeader) -> Table:
    """A table `of` nodes or edges."""
    if isinstance(source, pl.DataFrame):
        _check_shape(f"The frame of {of}", of, *source.shape)
        return _typed_table(source, f"The frame of {of}")
    try:
        content = _unpacked(source)
        if content.startswith(b"PAR1"):
            footer = pq.read_metadata(pa.BufferReader(content))
            _check_shape(str(source), of, footer.num_rows, footer.num_columns)
            return _typed_table(pl.read_parquet(content), str(source))
        _check_shape(str(source), of, content.count(b"\n") - 1, 1)
        return read_delimited(content, str(source), is_header, spaces_separate=of == "edges")
    except OSError as error:
        raise HpcgnnError(f"Cannot read {source}: {error.strerror or error}.") from error
    except (*_DAMAGED, pl.exceptions.PolarsError) as error:
        raise HpcgnnError(f"{source} is damaged or cut short: {error}") from error


def _check_shape(origin: str, of: str, rows: int, columns: int) -> None:
    try:
        check_size(**{of: rows}, columns=columns, values=rows * columns)
    except HpcgnnError as error:
        raise HpcgnnError(f"{origin} is too large. {error}") from error


def _typed_table(frame: pl.DataFrame, origin: str) -> Table:
    columns = []
    for column in frame.get_columns():
        column = column.alias(literal_name(column.name))
        if column.dtype == pl.String:
            column = pl.select(stripped(pl.lit(column))).to_series()
        columns.append(column.fill_nan(None) if column.dtype.is_float() else column)
    rows = pl.int_range(1, len(frame) + 1, dtype=pl.UInt32, eager=True)
    return Table(origin=origin, columns=columns, rows=rows)


def _check_bytes(path: Path, size: int) -> None:
    if size > LARGEST_TABLE_BYTES:
        raise HpcgnnError(f"{path} is over the limit of {LARGEST_TABLE_BYTES >> 30} GiB a table.")


def _unpacked(path: Path) -> bytes:
    content = io.BytesIO()
    with _OPENERS.get(path.suffix.lower(), io.FileIO)(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            _check_bytes(path, content.tell() + len(chunk))
            content.write(chunk)
    return content.getvalue()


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
