"""A table from separated text: its separator, the row that it starts at, and its cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from gsp_tune.data.readers.tables import Table, folded, matches, shape
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted

# Rarer ones first: where two fit alike, the commas are inside the cells.
SEPARATORS = "\t;|, "
LEADING_ROWS = 50
COMMENT = re.compile(r"[#%]+(\s+|$)")

IsHeader = Callable[[list[str]], bool]
"""Says whether a row's folded cells are surely the header, so that all above them is a title."""


class _Row(NamedTuple):
    first: int
    last: int
    """The row's first and last line, from 1. They differ if a quoted cell spans several."""
    cells: list[str]


class _Fit(NamedTuple):
    """How well a separator fits a text. Fits are compared field by field, and the larger wins."""

    finds_header: bool
    finds_columns: bool
    is_preferred: bool
    """Any text has spaces, so another separator that fits most rows is preferred to them."""
    n_rows_of_usual_width: int


def read_delimited(
    name: str, text: bytes, separator: str | None, is_header: IsHeader, notes: list[str]
) -> Table:
    """Parses UTF-8 `text`. The user's `separator` is used only if this file has it, since it may
    be meant for another of the dataset's files."""
    csv.field_size_limit(2**31 - 1)
    head = b"".join(line.encode() for line in islice(_lines(text), 20 * LEADING_ROWS))
    candidates = separator if separator and separator.encode() in head else SEPARATORS
    layouts = [(*_layout(name, head, mark, is_header), mark) for mark in candidates]
    _, header, separator = max(layouts, key=lambda layout: layout[0])
    text = _single_spaced(text) if separator == " " else text
    above = list(islice(_lines(text), header.last))
    if titles := [line.strip() for line in above[: header.first - 1] if re.search(r"\w", line)]:
        notes.append(f"Skipped the title or comments of {name}, from '{titles[0][:60]}'.")

    def rows() -> Iterator[_Row]:
        below = _rows(text, separator, header.first - 1)
        return (row for row in below if row.first == header.first or not ignored(row))

    def ignored(row: _Row) -> bool:
        return len(row.cells) != len(header.cells) and bool(COMMENT.match(row.cells[0]))

    try:
        columns = _parsed(pa.py_buffer(text)[len("".join(above).encode()) :], separator, header)
    except pa.ArrowInvalid:
        _check_rows(name, text, separator, rows())
        raise
    if b'"' in text and (
        header.first < header.last or any(matches(c, "[\r\n]").any() for c in columns)
    ):
        _check_rows(name, text, separator, rows())

    def line_of(row: int) -> int:
        return next(islice(rows(), row + 1, None)).first

    titles = [line for line in titles if not COMMENT.match(line)]
    return Table.of(
        name,
        header.cells,
        columns,
        line_of=line_of,
        separator=separator,
        may_lack_header=True,
        titles=titles,
    )


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _rows(text: bytes, separator: str, skipped: int = 0) -> Iterator[_Row]:
    """The rows that are not empty, after the first `skipped` lines."""
    reader, last = csv.reader(islice(_lines(text), skipped, None), delimiter=separator), skipped
    for cells in reader:
        first, last = last + 1, skipped + reader.line_num
        if any(cells := [cell.strip() for cell in cells]):
            yield _Row(first, last, cells)


def _single_spaced(text: bytes) -> bytes:
    if not any(run in text for run in (b"  ", b"\t", b" \n", b" \r", b"\n ")):
        return text.strip(b" ")
    return re.sub(rb" ?([\r\n]) ?", rb"\1", re.sub(rb"[ \t]+", b" ", text)).strip(b" ")


def _layout(name: str, head: bytes, separator: str, is_header: IsHeader) -> tuple[_Fit, _Row]:
    """How well the separator fits, and the table's first row under it."""
    head = _single_spaced(head) if separator == " " else head
    comments = list(takewhile(lambda line: COMMENT.match(line) or line.isspace(), _lines(head)))
    rows = list(islice(_rows(head, separator, len(comments)), LEADING_ROWS))
    if not rows:
        raise GspTuneError(f"{name} is empty. Add a header and rows.")
    width, agreeing = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0]
    # SNAP and NumPy write the header as the last comment.
    plain = b"".join(COMMENT.sub("", line, 1).encode() or b"\n" for line in comments)
    commented = [*list(_rows(plain, separator))[-1:], *islice(_rows(head, separator), 1)]
    for row in [row for row in commented if len(row.cells) == width] + rows:
        if is_header(list(map(folded, row.cells))):
            return _Fit(True, True, separator != " ", agreeing), row
    first_cells = Counter(shape(row.cells[0]) for row in rows)
    for row in rows:
        # A title fills few cells, even where a spreadsheet has padded it to the full width.
        full = len(row.cells) == width and sum(map(bool, row.cells)) > width / 2
        if full or (len(row.cells) == width and first_cells[shape(row.cells[0])] > 1):
            is_preferred = separator != " " and agreeing > len(rows) / 2
            return _Fit(False, width > 1, is_preferred, agreeing), row
    return _Fit(False, False, False, 0), rows[0]


def _parsed(body: pa.Buffer, separator: str, header: _Row) -> list[pa.ChunkedArray]:
    names = [str(i) for i in range(len(header.cells))]
    if not body.size:
        return [pa.chunked_array([], pa.large_string()) for _ in names]

    def skip_if_no_data(row: pyarrow.csv.InvalidRow) -> str:
        data = row.text.replace(separator, "").strip(' \t"') and not COMMENT.match(row.text)
        return "error" if data else "skip"

    return pyarrow.csv.read_csv(
        body,
        # Without threads: the handler is Python, and blocks of this size parse fast enough.
        pyarrow.csv.ReadOptions(column_names=names, block_size=2**24, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_no_data
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).columns


def _check_rows(name: str, text: bytes, separator: str, rows: Iterator[_Row]) -> None:
    """Raises at the first row of the wrong width, or whose stray quote swallows other rows."""
    lines = list(_lines(text))
    width = n_spanning = 0
    swallowing = []
    for row in rows:
        width = width or len(row.cells)
        row_lines = lines[row.first - 1 : row.last]
        if len(row_lines) > 1 or row.last == len(lines):
            try:
                next(csv.reader(row_lines, delimiter=separator, strict=True))
            except csv.Error:
                raise _stray_quote(name, row) from None
        if len(row.cells) != width:
            raise GspTuneError(
                f"{name}, row {row.first}: {counted(len(row.cells), 'cell')}, but the first row "
                f"has {width}. Complete or delete the row, quote any cell that holds "
                f"{separator!r}, or set dataset.separator."
            )
        if len(row_lines) > 1:
            n_spanning += 1
            if all(line.count(separator) == width - 1 for line in row_lines):
                swallowing.append(row)
    # Two stray quotes close each other. Real text would not always look like whole rows.
    if n_spanning and len(swallowing) == n_spanning:
        raise _stray_quote(name, swallowing[0])


def _stray_quote(name: str, row: _Row) -> GspTuneError:
    return GspTuneError(
        f'{name}, row {row.first}: a quote (") opens a cell here and is not closed at its end. '
        'Remove it, or quote the whole cell and write the inner one as "".'
    )
