"""Numbers as spreadsheets write them. What could be read in two ways is refused."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.tables import Table, first_true

MISSING = pa.array(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"], pa.large_string())
# Anything that is meant as a number, whether or not it can be read as one.
_NUMBER_LIKE = (
    r"(?i)^[(−+-]?[$€£¥]?\s?[−+-]?"
    r"([.,]?\d[\d.,'’ \x{a0}\x{202f}]*(e[+-]?\d+)?|inf(inity)?|∞)"
    r"[\s\x{a0}]?[%$€£¥)-]?$"
)
_EXPONENT = r"([eE][+-]?\d+)?"


def is_missing(cells: pa.Array) -> pa.Array:
    return pc.is_in(pc.utf8_lower(cells), MISSING)


def is_numeric(cells: pa.Array) -> bool:
    """Whether most of the column's values are meant as numbers."""
    present = cells.filter(pc.invert(is_missing(cells)))
    if _cast(present) is not None:
        return len(present) > 0
    return _count(present, _NUMBER_LIKE) >= len(present) / 2


class Numbers:
    """Reads the numeric columns of one table, which between them show its decimal mark."""

    def __init__(self, table: Table, columns: list[int]) -> None:
        self._table, self._columns = table, columns

    def read(self, column: int) -> np.ndarray:
        """NaN where a value is missing."""
        table = self._table
        original = table.cells[column]
        cells = pc.if_else(is_missing(original), None, original)
        # In a file with semicolons, 1.234 may be a thousand and more.
        plain = table.separator != ";" or not _count(cells, _grouped(r"\."))
        values = _cast(cells) if plain else None
        if values is None:
            values = self._localised(column, cells)
        if (row := first_true(np.abs(values) > np.finfo(np.float32).max)) is not None:
            raise self._refusal(
                column, row, "is infinite or too large. Correct it, or leave it blank."
            )
        return values

    def _localised(self, column: int, cells: pa.Array) -> np.ndarray:
        cells = pc.replace_substring(cells, "−", "-")
        cells = pc.replace_substring_regex(cells, r"['’ \x{a0}\x{202f}](\d{3})", r"\1")
        marks = _decimal_marks(cells) or self._table_marks
        if len(marks) != 1:
            doubtful = "[.,]" if self._table.separator == ";" else ","
            pattern = _grouped(doubtful) if not marks or not _decimal_marks(cells) else ","
            if (row := first_true(_matches(cells, pattern))) is not None:
                raise self._refusal(
                    column,
                    row,
                    "could have a decimal mark or a thousands separator. Save the file with "
                    "commas between cells, decimal points and no thousands separators.",
                )
        mark, group = (",", ".") if marks == {","} else (".", ",")
        readable = (
            rf"^[+-]?((\d+|[1-9]\d{{0,2}}(\{group}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+){_EXPONENT}$"
        )
        unreadable = pc.and_(cells.is_valid(), pc.invert(_matches(cells, readable)))
        if (row := first_true(unreadable)) is not None:
            raise self._refusal(
                column, row, "is not a plain, finite number. Correct it, or leave it blank."
            )
        cells = pc.replace_substring(pc.replace_substring(cells, group, ""), mark, ".")
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)

    @cached_property
    def _table_marks(self) -> set[str]:
        return set().union(*(_decimal_marks(self._table.cells[i]) for i in self._columns))

    def _refusal(self, column: int, row: int, problem: str) -> Exception:
        value, header = self._table.cells[column][row].as_py(), self._table.headers[column]
        return self._table.error(row, f"'{value[:60]}' in the numeric column '{header}' {problem}")


def _grouped(mark: str) -> str:
    """A number whose one mark could be a thousands separator."""
    return rf"^[+-]?[1-9]\d{{0,2}}{mark}\d{{3}}$"


def _decimal_marks(cells: pa.Array) -> set[str]:
    """The marks that some value can only be using as its decimal mark."""
    marks = set()
    for mark, other in (".,", ",."):
        decimal = _count(cells, rf"^[+-]?[\d{other}]*\{mark}\d+{_EXPONENT}$")
        only_groups = _count(cells, rf"^[+-]?[1-9]\d{{0,2}}(\{other}\d{{3}}){{2,}}$")
        if decimal > _count(cells, _grouped(rf"\{mark}")) or only_groups:
            marks.add(mark)
    return marks


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern).fill_null(False)


def _count(cells: pa.Array, pattern: str) -> int:
    return pc.sum(_matches(cells, pattern)).as_py() or 0
