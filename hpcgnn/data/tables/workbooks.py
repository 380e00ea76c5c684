"""A sheet of an Excel or OpenDocument workbook as delimited text."""

import csv
import io
import zipfile
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from hpcgnn.data.limits import LARGEST_TABLE_BYTES
from hpcgnn.data.tables.delimited import IsHeader
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import listed, quoted

WORKBOOK_FORMATS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_ROWS_SAMPLED = 20
_SHEET_NAMES = {
    "nodes": ("nodes", "vertices"),
    "edges": ("edges", "links", "relationships"),
    "labels": ("labels", "classes"),
}


def sheet_as_text(path: Path, *, of: str, is_header: IsHeader, is_shared: bool) -> bytes:
    """The table `of` nodes, edges or labels. A workbook that holds several of these `is_shared`."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_TABLE_BYTES:
                raise HpcgnnError(f"{path} unpacks to over {LARGEST_TABLE_BYTES >> 30} GiB.")
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            names = workbook.sheet_names
            named = [name for name in names if name.strip().lower() in _SHEET_NAMES[of]]
            sheets = [
                workbook.get_sheet_by_name(n, load_merged_cells=False) for n in named or names
            ]
            if not named:
                headed = [sheet for sheet in sheets if _has_header(sheet, is_header)]
                sheets = headed or [sheet for sheet in sheets if sheet.height and not is_shared]
            if len(sheets) != 1:
                raise HpcgnnError(
                    f"{path} has the sheets {listed([quoted(name) for name in names])}. Name the "
                    f"one that holds the {of} {of!r}, or give that table as a file of its own."
                )
    except CalamineError as error:
        raise HpcgnnError(f"{path} is not a whole workbook: {error}.") from error
    text = io.StringIO()
    # One stray cell far below a table makes a million empty rows.
    rows = (
        map(_as_typed, row) if row.count("") < len(row) else () for row in sheets[0].iter_rows()
    )
    csv.writer(text, delimiter="\t").writerows(rows)
    return text.getvalue().encode()


def _has_header(sheet: CalamineSheet, is_header: IsHeader) -> bool:
    return any(is_header(list(map(str, row))) for row in sheet.to_python(nrows=_ROWS_SAMPLED))


def _as_typed(cell: object) -> object:
    """A workbook holds every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell
