"""A table of text cells, whatever it was read from."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.errors import GspTuneError, suggestion

SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class Table:
    """Headers and the cells below them. The headers may yet prove to be a first row of data."""

    name: str
    headers: list[str]
    cells: list[pa.Array]
    """One array of trimmed text per header. A missing cell is empty."""
    line_of: Callable[[int], int] = lambda row: row + 1
    """A row's number in the user's editor. The header is row -1."""
    separator: str | None = None
    """What separates the cells, if the table came from a text file."""
    may_lack_header: bool = False
    titles: Sequence[str] = ()
    """The lines above the table, other than comments."""
    aliases: Mapping[str, int] = field(default_factory=dict)
    """Further names of columns, folded, by which a key may name them."""

    @classmethod
    def of(cls, name: str, headers: list[str], columns: Iterable[Any], **others: Any) -> "Table":
        """A table from columns of Arrow text, without its empty rows and unnamed empty columns."""
        cells = [pc.utf8_trim_whitespace(pa.chunked_array(c).combine_chunks()) for c in columns]
        cells = [column.fill_null("") for column in cells]
        filled = [pc.not_equal(column, "") for column in cells]
        kept = [i for i, header in enumerate(headers) if header or pc.any(filled[i]).as_py()]
        table = cls(name, [headers[i] for i in kept], [cells[i] for i in kept], **others)
        if kept and not pc.all(rows := reduce(pc.or_, filled)).as_py():
            return replace(table, cells=[column.filter(rows) for column in table.cells])
        return table

    def __len__(self) -> int:
        return len(self.cells[0]) if self.cells else 0

    @property
    def short_name(self) -> str:
        """The table's name without its folder."""
        return PurePath(self.name).name

    def title(self, column: int) -> str:
        """The column's header, or its number."""
        return self.headers[column] or f"column {column + 1}"

    def find(self, header: str) -> int | None:
        """The column with that name, in any case and spacing; else with that number, from 1."""
        columns = self._by_name.get(folded(header), [])
        if len(columns) > 1:
            raise GspTuneError(f"{self.name} has two columns called '{header}'. Rename one.")
        if columns:
            return columns[0]
        return self.aliases.get(folded(header), self.numbered(header))

    def numbered(self, text: str) -> int | None:
        """The column that `text` counts to from 1, if it is such a number."""
        return int(text) - 1 if text.isdecimal() and 0 < int(text) <= len(self.headers) else None

    def require(self, header: str, remedy: str = "") -> int:
        """The column that `find` gives. Raises if there is none."""
        if (index := self.find(header)) is None:
            hint = suggestion(header, [name[:60] for name in self.headers[:20]])
            raise GspTuneError(f"{self.name} has no column '{header}'. {hint} {remedy}".strip())
        return index

    def header_is_like_cells(self, column: int) -> bool:
        """Whether the header is spelt as a cell below it is, digits aside."""
        return shape(self.headers[column]) in map(shape, self.cells[column][:SAMPLED_ROWS].tolist())

    def with_header_as_row(self) -> "Table":
        """The table with its headers as a first row of data, under `column 1`, `column 2`, …."""
        pairs = zip(self.headers, self.cells, strict=True)
        cells = [pa.concat_arrays([text_array([header]), column]) for header, column in pairs]
        headers = [f"column {i + 1}" for i in range(len(cells))]
        return Table(self.name, headers, cells, lambda row: self.line_of(row - 1), self.separator)

    def taking(self, rows: np.ndarray) -> "Table":
        """A table of those rows. The row -1 is an empty one."""
        cells = [column.take(pa.array(rows, mask=rows < 0)).fill_null("") for column in self.cells]
        return replace(self, cells=cells, line_of=lambda row: self.line_of(int(rows[row])))

    def error(self, row: int, problem: str) -> GspTuneError:
        """An error that names the row as the user's editor numbers it."""
        return GspTuneError(f"{self.name}, row {self.line_of(row)}: {problem}")

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for index, header in enumerate(self.headers):
            columns.setdefault(folded(header), []).append(index)
        return columns


def folded(name: str) -> str:
    """The name in lower case and single-spaced, so that two spellings of it compare equal."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def loosely(value: str) -> str:
    """The value `folded`, and also without full-width letters and a last full stop."""
    return folded(unicodedata.normalize("NFKC", value)).rstrip(".")


def shape(text: str) -> str:
    """The text with each number as `9`, so that `n1` and `n250` have the same shape."""
    return re.sub(r"-?\d+([.,]\d+)*", "9", text.casefold())


def composed(cells: pa.Array) -> pa.Array:
    """The cells in Unicode's composed form, so that `é` is one letter however it was typed."""
    if pc.all(pc.string_is_ascii(cells)).as_py() is not False:
        return cells
    return text_array(unicodedata.normalize("NFC", cell) for cell in cells.tolist())


def without_point_zero(cells: pa.Array) -> pa.Array:
    """The cells with `7.0` as `7`. pandas adds `.0` to whole numbers in a column with a blank."""
    return pc.replace_substring_regex(cells, r"^([+-]?\d+)(\.0+|,0)$", r"\1")


def text_array(values: Iterable[str]) -> pa.Array:
    """The values in the Arrow type that a table's cells have."""
    return pa.array(values, pa.large_string())


def sampled(cells: pa.Array, count: int) -> pa.Array:
    """At most `count` cells from all over the column, and the same ones each time."""
    if len(cells) <= count:
        return cells
    return cells.take(np.random.default_rng(0).choice(len(cells), count, replace=False))


def positions(cells: pa.Array, values: pa.Array) -> np.ndarray:
    """Where each cell is among `values`, or -1."""
    return pc.index_in(cells, values).fill_null(-1).to_numpy()


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Whether each cell contains the pattern. A null does not."""
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def first_true(mask: pa.Array | np.ndarray) -> int | None:
    """The position of the first true value, or None."""
    hits = np.flatnonzero(np.asarray(mask))
    return int(hits[0]) if len(hits) else None


def first_alike(values: np.ndarray) -> np.ndarray:
    """For each value, where it first occurs."""
    _, first, index = np.unique(values, return_index=True, return_inverse=True)
    return first[index]
