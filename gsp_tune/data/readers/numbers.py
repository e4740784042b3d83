"""Numbers with a decimal point or a decimal comma. What could be read in two ways is refused."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers.tables import SAMPLED_ROWS, Table, first_true, matches, text_array

MISSING = text_array(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "\\n", "<na>"])
_GROUPS = r"'’ \x{a0}\x{202f}"
_PLAIN = {
    mark: rf"((\d+|[1-9]\d{{0,2}}([{other}{_GROUPS}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?"
    for mark, other in (".,", ",.")
}
_UNIT = rf"[-−()%$€£¥{_GROUPS}]*"
NUMBER_LIKE = rf"(?i)^\+?{_UNIT}({'|'.join(_PLAIN.values())}|inf(inity)?|∞){_UNIT}$"
"""Matches all that is meant as a number, even with a unit such as `%`, which is not read."""
FEATURE_REMEDY = (
    "Correct it or leave it blank, or list the column in dataset.categorical or dataset.ignore."
)


def present(cells: pa.Array) -> pa.Array:
    """The cells, with null for each that is blank or a marker such as `NA`."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), MISSING), None, cells)


def as_floats(cells: pa.Array) -> np.ndarray | None:
    """The cells as numbers, with NaN for null. None if any is not a number as programs write it."""
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


class Numbers:
    """Reads the numeric columns of one table, which between them may show its decimal mark."""

    def __init__(self, table: Table, decimal: str | None) -> None:
        self._table, self._decimal = table, decimal

    def read(self, column: int, remedy: str = FEATURE_REMEDY) -> np.ndarray:
        """The column's numbers, with NaN for a missing one. An error ends in the `remedy`."""
        cells, separator = present(self._table.cells[column]), self._table.separator
        # In a file with semicolons, 1.234 may be a thousand and more.
        expected_mark = self._decimal or ("," if separator == ";" else ".")
        values = None if separator and expected_mark == "," else as_floats(cells)
        if values is None:
            readings = {mark: _read(cells, mark) for mark in self._decimal or ".,"}
            values, *others = sorted(readings.values(), key=lambda v: np.isinf(v).sum())
            if others and not np.isinf(others[0]).any():
                if len(self._marks_shown) == 1:
                    values = readings[min(self._marks_shown)]
                else:
                    two_ways = "can be read in two ways. Set dataset.decimal to '.' or ','."
                    self._refuse(column, abs(values - others[0]) > 0, two_ways)
        self._refuse(
            column,
            abs(values) > np.finfo(np.float32).max,
            f"is not a plain, finite number like the others. {remedy}",
        )
        return values

    @cached_property
    def _marks_shown(self) -> set[str]:
        """Each decimal mark that is the only one under which some column can be read."""
        shown = set()
        for cells in self._table.cells:
            sample = present(cells[:SAMPLED_ROWS])
            possible = [mark for mark in ".," if not np.isinf(_read(sample, mark)).any()]
            if len(possible) == 1:
                shown.add(possible[0])
        return shown

    def _refuse(self, column: int, rows: np.ndarray, problem: str) -> None:
        if (row := first_true(rows)) is not None:
            value, name = self._table.cells[column][row].as_py(), self._table.title(column)
            raise self._table.error(row, f"'{value[:60]}' in the numeric column '{name}' {problem}")


def _read(cells: pa.Array, mark: str) -> np.ndarray:
    """The numbers under that decimal mark, with infinity for a cell that is none."""
    cells = pc.replace_substring(cells, "−", "-")
    readable = matches(cells, rf"^[+-]?{_PLAIN[mark]}$") | np.asarray(cells.is_null())
    digits = pc.replace_substring_regex(cells, rf"[^\d{mark}eE+-]", "")
    plain = pc.if_else(readable, pc.replace_substring(digits, mark, "."), "inf")
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False)
