"""Cells that each hold a list of numbers: a vector, or the numbers of the features a node has."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers.numbers import NUMBER_LIKE, as_floats, present
from gsp_tune.data.readers.tables import SAMPLED_ROWS, Table, first_true, matches

_ITEM = r"([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|none|null|n/?a)"
_LIST = rf"(?i)^[\[({{]?\s*({_ITEM}([,;\s]+{_ITEM})*,?)?\s*[\])}}]?$"
_EMPTY = r"^[\[({]\s*[\])}]$"
_TELEPHONE = r"^\+?\d+( \d+){1,5}$"


def holds_lists(cells: pa.Array) -> bool:
    """Whether most of the first filled cells are lists of numbers."""
    sample = present(cells).drop_null()[:SAMPLED_ROWS]
    # An empty list may as well be one of words.
    if not matches(sample, _LIST).all():
        sample = sample.filter(~matches(sample, _EMPTY))
    other = matches(sample, NUMBER_LIKE) | matches(sample, _TELEPHONE)
    return (matches(sample, _LIST) & ~other).sum() > len(sample) / 2


@dataclass(frozen=True)
class Lists:
    """The items of a column's lists, one after another."""

    table: Table
    column: int
    items: pa.Array
    rows: np.ndarray
    """The row of each item."""

    @classmethod
    def of(cls, table: Table, column: int) -> "Lists":
        """Parses a column. Raises at a cell that is no list of numbers."""
        cells = present(table.cells[column])
        if (row := first_true(np.asarray(cells.is_valid()) & ~matches(cells, _LIST))) is not None:
            raise table.error(
                row,
                f"'{cells[row].as_py()[:60]}' in '{table.title(column)}' is not a list of numbers "
                "like the others. Correct it, or list the column in dataset.ignore.",
            )
        for mark in ",;":
            cells = pc.replace_substring(cells, mark, " ")
        lists = pc.utf8_split_whitespace(pc.utf8_trim(cells, "[](){} \t\r\n"))
        items, rows = pc.list_flatten(lists), np.asarray(pc.list_parent_indices(lists))
        filled = np.asarray(pc.not_equal(items, ""))
        return cls(table, column, items.filter(filled), rows[filled])

    @property
    def lengths(self) -> np.ndarray:
        """The length of each row's list."""
        return np.bincount(self.rows, minlength=len(self.table))

    @property
    def usual_length(self) -> int:
        """The commonest length of the lists that are not empty."""
        return int(np.bincount(self.lengths[self.lengths > 0], minlength=1).argmax())

    @property
    def are_sets(self) -> bool:
        """Whether the numbers name things: rows share them, and a row seldom has one twice."""
        if not len(self.items) or not pc.all(pc.ascii_is_decimal(self.items)).as_py():
            return False
        coded = self.items.dictionary_encode()
        n_distinct_in_rows = len(
            np.unique(self.rows * len(coded.dictionary) + coded.indices.to_numpy())
        )
        if (self.lengths[self.lengths > 0] != self.usual_length).any():
            return n_distinct_in_rows > 0.75 * len(self.items)
        return n_distinct_in_rows == len(self.items) >= 2 * len(coded.dictionary)

    def vectors(self, width: int) -> np.ndarray:
        """rows × `width`, with NaN for an empty cell."""
        lengths, name = self.lengths, self.table.title(self.column)
        if (row := first_true((lengths > 0) & (lengths != width))) is not None:
            raise self.table.error(
                row,
                f"the vector in '{name}' has {lengths[row]} numbers, not {width}. Correct it, or "
                "list the column in dataset.categorical if its numbers name things.",
            )
        values = as_floats(present(self.items))
        assert values is not None
        if (item := first_true(abs(values) > np.finfo(np.float32).max)) is not None:
            raise self.table.error(
                self.rows[item], f"a number in '{name}' is too large. Correct it."
            )
        matrix = np.full((len(lengths), width), np.nan, np.float32)
        matrix[lengths > 0] = values.reshape(-1, width)
        return matrix
