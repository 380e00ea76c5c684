"""Finding the table in a text file. Every cell is read as text, so that none is retyped."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import polars as pl

from hpcgnn.data.limits import check_size
from hpcgnn.data.tables.table import Table, stripped
from hpcgnn.errors import HpcgnnError
from hpcgnn.words import quoted

IsHeader = Callable[[list[str]], bool]

_SEPARATORS = "\t;,|"
_ROWS_SAMPLED = 200
_COMMENT = re.compile(r"[#%]+(\s|$)")
_LONGEST_CELL = 1 << 30


class UnevenRows(HpcgnnError):
    pass


class _Row(NamedTuple):
    number: int
    line: int
    """The number of lines above it. A quoted cell can span several."""
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        return bool(_COMMENT.match(self.cells[0]))


def read_delimited(
    content: bytes, origin: str, is_header: IsHeader, *, separator: str | None = None
) -> Table:
    """The rows from the header on or, where `is_header` finds none, from the first full row.

    Raises `UnicodeError` unless the content is UTF-8.
    """
    if b"\0" in content:
        raise UnicodeError
    if b"\n" not in content:
        content = content.replace(b"\r", b"\n")
    samples = {mark: _sample(content, mark) for mark in separator or _SEPARATORS}
    may_be_spaced = separator is None
    separator = max(samples, key=lambda mark: _fit(samples[mark], is_header))
    sample = samples[separator]
    if not sample:
        raise HpcgnnError(f"{origin} is empty.")
    if may_be_spaced and _usual_width(sample) == 1 and not any(is_header(r.cells) for r in sample):
        content, separator = _single_spaced(content, is_header), " "
        sample = _sample(content, separator)

    first = _first_row(sample, is_header)
    width = len(first.cells)
    check_size(columns=width)
    titles = sample[: sample.index(first)]
    for row in titles:
        if len(row.cells) == width and row.filled >= min(width, 3) and not row.is_comment:
            raise HpcgnnError(
                f"{origin}, row {row.number}: {quoted(separator.join(row.cells))} looks like data "
                f"but stands above the header in row {first.number}. Remove or move it."
            )

    try:
        frame = pl.read_csv(
            content,
            separator=separator,
            has_header=False,
            infer_schema=False,
            skip_lines=first.line,
        )
    except (pl.exceptions.PolarsError, OSError) as error:
        _check_widths(content, separator, first, origin)
        _check_quotes(content, separator, origin)
        raise HpcgnnError(f"Cannot read {origin}: {str(error).splitlines()[0]}") from error
    if frame[:, -1].has_nulls() and not _are_rows_full(frame, content, separator, first):
        # polars pads a short row, such as the last of a file that was cut off.
        _check_widths(content, separator, first, origin)
    frame = frame.select(stripped(pl.all())).with_row_index("row", first.number)
    frame = frame.filter(pl.any_horizontal(pl.exclude("row").is_not_null()))
    rows, *columns = frame.get_columns()
    return Table(
        origin=origin,
        columns=[c.alias(str(place)) for place, c in enumerate(columns, 1) if c.count()],
        rows=rows,
        separator=separator,
        titles=tuple((row.number, row.cells) for row in titles),
    )


def _lines(content: bytes) -> Iterable[str]:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="\n")


def _rows(content: bytes, separator: str) -> Iterator[_Row]:
    csv.field_size_limit(_LONGEST_CELL)
    reader, line = csv.reader(_lines(content), delimiter=separator), 0
    # A stray carriage return ends the look at the rows. polars reads it as part of a cell.
    with suppress(csv.Error):
        for number, cells in enumerate(reader, 1):
            yield _Row(number, line, cells)
            line = reader.line_num


def _sample(content: bytes, separator: str) -> list[_Row]:
    rows = (
        row._replace(cells=[cell.strip() for cell in row.cells])
        for row in _rows(content, separator)
    )
    return list(islice((row for row in rows if row.filled), _ROWS_SAMPLED))


def _usual_width(sample: list[_Row]) -> int:
    rows = [row for row in sample if not row.is_comment] or sample
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def _fit(sample: list[_Row], is_header: IsHeader) -> tuple[bool, int]:
    """A separator is right if it brings out the header, or else if it gives rows of one width."""
    if not sample or (width := _usual_width(sample)) == 1:
        return False, 0
    has_header = any(len(row.cells) == width and is_header(row.cells) for row in sample)
    return has_header, sum(len(row.cells) == width for row in sample)


def _first_row(sample: list[_Row], is_header: IsHeader) -> _Row:
    width = _usual_width(sample)
    wide = [row for row in sample if len(row.cells) == width and row.filled >= min(width, 2)]
    headers = [row for row in wide if is_header(row.cells)]
    # A header of another width than its rows is a fault to name, and not a title.
    misfits = [row for row in sample if not row.is_comment and is_header(row.cells)]
    return (headers or misfits or [row for row in wide if not row.is_comment] or sample)[0]


def _single_spaced(content: bytes, is_header: IsHeader) -> bytes:
    content = content.replace(b"\t", b" ").replace(b"\r\n", b"\n")
    while b"  " in content:
        content = content.replace(b"  ", b" ")
    content = content.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    # numpy writes its header as a comment.
    if lines := re.match(rb"# (.*)\n(.*)", content):
        names = lines[1].decode().split()
        if len(names) == len(lines[2].split()) and is_header(names):
            return content[2:]
    return content


def _are_rows_full(frame: pl.DataFrame, content: bytes, separator: str, first: _Row) -> bool:
    """By counting the separators, which is many times faster than a look at each row."""
    start = sum(map(len, islice(io.BytesIO(content), first.line)))
    in_cells = frame.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0)
    between_cells = content.count(separator.encode(), start) - sum(in_cells)
    return bool(between_cells == frame.height * (frame.width - 1))


def _check_widths(content: bytes, separator: str, first: _Row, origin: str) -> None:
    for row in islice(_rows(content, separator), first.number, None):
        excess = len(row.cells) - len(first.cells)
        if excess > 0 or (excess < 0 and "".join(row.cells).strip()):
            raise UnevenRows(
                f"{origin}, row {row.number}: {quoted(separator.join(row.cells))} has "
                f"{len(row.cells)} cells, but row {first.number} has {len(first.cells)}. "
                f"Give every row as many, and quote text that holds a {separator!r}."
            )


def _check_quotes(content: bytes, separator: str, origin: str) -> None:
    mark = re.escape(separator)
    well_quoted = re.compile(rf'(?<![^{mark}\n])"[^"]*(""[^"]*)*"(?![^{mark}\r\n])')
    rest = well_quoted.sub(lambda cell: "\n" * cell[0].count("\n"), content.decode())
    if (stray := rest.find('"')) >= 0:
        line = rest.count("\n", 0, stray) + 1
        raise HpcgnnError(
            f"{origin}, line {line} has a stray quotation mark. "
            'Put its cell in quotes, and write the mark itself as "".'
        )
