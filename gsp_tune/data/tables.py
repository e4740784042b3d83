"""A table as text cells, from a CSV file as people save it, a Parquet file or a DataFrame."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gsp_tune.errors import GspTuneError, one_line, suggestion

MOST_BYTES = 4 * 2**30
SEPARATORS = (",", ";", "\t", "|", " ")
SAMPLED_ROWS = 50


def folded(name: str) -> str:
    """A header without the differences that people do not mean."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


@dataclass(frozen=True)
class Table:
    name: str
    headers: list[str]
    cells: list[pa.Array]
    """One array of trimmed text per header. A missing cell is empty."""
    path: Path | None = None
    separator: str | None = None
    header_line: int = 0
    """The file's lines before the first row."""

    def __len__(self) -> int:
        return len(self.cells[0])

    def find(self, header: str) -> int | None:
        found = [i for i, own in enumerate(self.headers) if folded(own) == folded(header)]
        if len(found) > 1:
            raise GspTuneError(f"{self.name} has two columns called '{header}'. Rename one.")
        return found[0] if found else None

    def require(self, header: str, remedy: str = "") -> int:
        if (index := self.find(header)) is None:
            hint = suggestion(header, self.headers[:20])
            raise GspTuneError(f"{self.name} has no column '{header}'. {hint} {remedy}".strip())
        return index

    def with_header_as_row(self) -> "Table":
        cells = [
            pa.concat_arrays([pa.array([header], pa.large_string()), column])
            for header, column in zip(self.headers, self.cells, strict=True)
        ]
        headers = [f"column {i + 1}" for i in range(len(cells))]
        return replace(self, headers=headers, cells=cells, header_line=self.header_line - 1)

    def error(self, row: int, problem: str) -> GspTuneError:
        """An error that names the row as the user's editor numbers it."""
        number = row + 1
        if self.path and self.separator:
            filled = (
                line
                for line, cells in _records(self.path, self.separator)
                if line > self.header_line and any(cells)
            )
            number = next(islice(filled, row, None))
        return GspTuneError(f"{self.name}, row {number}: {problem}")


def first_true(mask: pa.Array | np.ndarray) -> int | None:
    hits = np.flatnonzero(np.asarray(mask))
    return int(hits[0]) if len(hits) else None


def check_size(path: Path) -> None:
    if not path.is_file():
        raise GspTuneError(f"{path} is not a file. Check the path.")
    if (size := path.stat().st_size) > MOST_BYTES:
        raise GspTuneError(
            f"{path} has {size / 2**30:.1f} GB; the limit is {MOST_BYTES // 2**30} GB a file. "
            "Use a part of the graph, or a more compact form of its features."
        )


def read_table(source: str | Path | pd.DataFrame, role: str, expected: Collection[str]) -> Table:
    """`expected` are headers that mark the header row, where a title stands above it."""
    if isinstance(source, pd.DataFrame):
        frame = source.rename(columns=str).reset_index(drop=source.index.name is None)
        mixed = {name: "string" for name, kind in frame.dtypes.items() if kind == "object"}
        table = _typed(f"the {role} table", pa.Table.from_pandas(frame.astype(mixed)))
    else:
        path = Path(source)
        check_size(path)
        try:
            if path.suffix.casefold() == ".parquet":
                table = _typed(str(path), pyarrow.parquet.read_table(path))
            else:
                table = _delimited(path, {folded(header) for header in expected})
        except UnicodeError as error:
            raise GspTuneError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
        except (pa.ArrowException, csv.Error) as error:
            raise GspTuneError(
                f"{path} cannot be read ({one_line(error, 200)}). Save it again."
            ) from error
    if not table.cells or not len(table):
        raise GspTuneError(f"{table.name} has no rows. Add the {role} below a header.")
    return table


def _typed(name: str, data: pa.Table) -> Table:
    def text(column: Any) -> Any:
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        return column.cast(pa.large_string())

    headers = [header for header in data.column_names if not header.startswith("__index_level_")]
    return Table(name, headers, _tidied([text(data[header]) for header in headers]))


def _tidied(columns: list[Any]) -> list[pa.Array]:
    """Trimmed, and without the rows that are entirely empty."""
    cells = [_composed(pc.utf8_trim_whitespace(c.combine_chunks().fill_null(""))) for c in columns]
    if not cells:
        return cells
    filled = reduce(pc.or_, (pc.not_equal(column, "") for column in cells))
    return cells if pc.all(filled).as_py() else [column.filter(filled) for column in cells]


def _composed(cells: pa.Array) -> pa.Array:
    """An accent typed as its own character is the same letter."""
    if pc.all(pc.string_is_ascii(cells)).as_py() is not False:
        return cells
    return pa.array([unicodedata.normalize("NFC", c) for c in cells.to_pylist()], cells.type)


def _records(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its last line."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, delimiter=separator)
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]


def _layout(path: Path, expected: set[str]) -> tuple[str, int, list[str]]:
    """The separator, the header's line and the header."""
    candidates = []
    for separator in SEPARATORS:
        rows = list(islice((r for r in _records(path, separator) if any(r[1])), SAMPLED_ROWS))
        if not rows:
            raise GspTuneError(f"{path} is empty. Add a header and rows.")
        width, agreeing = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0]
        named = [(len(expected & set(map(folded, cells))), -n, cells) for n, cells in rows]
        known, minus_line, header = max(named)
        if not known:
            # A title fills one cell, even where a spreadsheet has padded it to the full width.
            full = (r for r in rows if len(r[1]) == width and sum(map(bool, r[1])) > 1)
            line, header = next(full, rows[0])
            minus_line = -line
        fit = (known, len(header) > 1 and separator != " ", len(header) > 1, agreeing)
        candidates.append((fit, separator, -minus_line, header))
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _delimited(path: Path, expected: set[str]) -> Table:
    separator, header_line, headers = _layout(path, expected)
    names = [str(i) for i in range(len(headers))]

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.replace(separator, "").strip() else "skip"

    try:
        data = pyarrow.csv.read_csv(
            path,
            # Without threads: the handler is Python, and blocks of this size parse fast enough.
            pyarrow.csv.ReadOptions(
                skip_rows=header_line, column_names=names, block_size=2**24, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        body = (r for r in _records(path, separator) if r[0] > header_line and any(r[1]))
        seen = False
        for line, cells in body:
            seen = True
            if len(cells) != len(headers):
                raise GspTuneError(
                    f"{path}, row {line}: {len(cells)} cells, but the header has {len(headers)}. "
                    f"Complete or delete the row, and quote any cell that holds {separator!r}."
                ) from None
        if seen:
            raise
        return Table(str(path), headers, [])
    cells = _tidied(data.columns)
    kept = [i for i, h in enumerate(headers) if h or pc.any(pc.not_equal(cells[i], "")).as_py()]
    headers, cells = [headers[i] for i in kept], [cells[i] for i in kept]
    return Table(str(path), headers, cells, path, separator, header_line)
