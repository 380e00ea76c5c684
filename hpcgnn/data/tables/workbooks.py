"""A sheet of an Excel or OpenDocument workbook as delimited text."""

import csv
import io
import zipfile
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from hpcgnn.data.imported import listed, quoted
from hpcgnn.data.limits import LARGEST_TABLE_BYTES
from hpcgnn.errors import HpcgnnError

WORKBOOK_FORMATS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_SHEET_NAMES = {
    "nodes": ("nodes", "vertices"),
    "edges": ("edges", "links", "relationships"),
    "labels": ("labels", "classes"),
}


def sheet_as_text(path: Path, *, of: str, is_shared: bool) -> bytes:
    """The sheet named after what it holds or, unless the workbook `is_shared`, the only one."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_TABLE_BYTES:
                raise HpcgnnError(f"{path} unpacks to over {LARGEST_TABLE_BYTES >> 30} GiB.")
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            found = [name for name in names if name.strip().lower() in _SHEET_NAMES[of]]
            if not found and not is_shared:
                found = [name for name in names if workbook.get_sheet_by_name(name).height]
            if len(found) != 1:
                raise HpcgnnError(
                    f"{path} has the sheets {listed([quoted(name) for name in names])}. Name the "
                    f"one that holds the {of} {of!r}, or give that table as a file of its own."
                )
            rows = workbook.get_sheet_by_name(found[0]).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise HpcgnnError(f"{path} is not a whole workbook: {error}.") from error
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_as_typed, row) for row in rows)
    return text.getvalue().encode()


def _as_typed(cell: object) -> object:
    """A workbook holds every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell
