"""Cells that each hold several tags: `['a', 'b']`, `a|b`, `a;b` or `a,b`."""

import json
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers.numbers import NUMBER_LIKE, present
from gsp_tune.data.readers.tables import matches, sampled, text_array

SEPARATORS, BRACKETS = "|;,", "[]"
ROWS_JUDGED = 5000
MOST_WORDS_IN_A_TAG = 4
_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_INSIDE = rf"""(?:[,\s]|{_QUOTED}|[^'":\[\]{{}}()])*"""
_BRACKETED = rf"^(\[{_INSIDE}\]|\{{{_INSIDE}\}}|\({_INSIDE}\))$"
_ITEM_IN_BRACKETS = rf"[,\s]*(?:{_QUOTED}|([^,]+)|$)"
_UNICODE_ESCAPES = re.compile(r"(\\u[0-9a-fA-F]{4})+")
_BREAK = "\x1f"


@dataclass(frozen=True)
class Tags:
    """The tags of a column's cells, one after another."""

    items: pa.Array
    rows: np.ndarray
    """The row of each item."""

    @classmethod
    def of(cls, cells: pa.Array, separator: str) -> "Tags":
        """Parses a cell in brackets as programs print lists, and cuts any other at `separator`."""
        cells = present(cells)
        broken = pc.replace_substring(cells, separator, _BREAK)
        if (bracketed := matches(cells, _BRACKETED)).any():
            inside = pc.utf8_slice_codeunits(cells, 1, -1)
            unquoted = pc.replace_substring_regex(inside, _ITEM_IN_BRACKETS, rf"\1\2\3{_BREAK}")
            broken = pc.if_else(bracketed, unquoted, broken)
        lists = pc.split_pattern(broken, _BREAK)
        items = pc.utf8_trim_whitespace(pc.list_flatten(lists))
        filled = np.asarray(pc.not_equal(items, ""))
        rows = np.asarray(pc.list_parent_indices(lists))
        return cls(_unescaped(items.filter(filled)), rows[filled])

    @property
    def codes(self) -> np.ndarray:
        """For each item a number, which equal items share."""
        return pc.utf8_lower(self.items).dictionary_encode().indices.to_numpy().astype(np.int64)

    @property
    def recur(self) -> bool:
        """Whether rows share their tags, so that a feature for each tells something."""
        return len(self.items) >= 2 * len(self.items.unique())

    @property
    def change_places(self) -> bool:
        """Whether tags come at any place in a cell. The parts of `Lyon, France` keep theirs."""
        codes, places = self.codes, np.arange(len(self.rows)) - self.rows.searchsorted(self.rows)
        distinct_pairs = np.unique(np.c_[codes, places], axis=0)
        moves = np.bincount(distinct_pairs[:, 0]) > 1
        return bool(moves[codes].mean() > 0.25)


def separator_in(cells: pa.Array) -> str:
    """The one of `SEPARATORS` that most cells have."""
    return max(SEPARATORS, key=lambda mark: pc.sum(pc.match_substring(cells, mark)).as_py() or 0)


def are_bracketed(filled: pa.Array) -> bool:
    """Whether most cells are lists in brackets, and not just words in them, such as `[deleted]`."""
    bracketed = matches(filled, _BRACKETED)
    return bool(bracketed.mean() > 0.5 and (bracketed & matches(filled, "[,'\"]")).any())


def tag_mark(filled: pa.Array, declared: bool) -> str | None:
    """`BRACKETS` or the separator if the cells are lists of tags, and otherwise None.

    Rows must share their tags, unless the user has `declared` the column to be categorical.
    """
    cells = sampled(filled, ROWS_JUDGED)
    bracketed, separator = are_bracketed(cells), separator_in(cells)
    marks = np.asarray(pc.count_substring(cells, separator))
    # One comma between digits is likelier a part of a number.
    with_several = marks > matches(cells, NUMBER_LIKE)
    if not bracketed and with_several.mean() < 0.1:
        return None
    tags = Tags.of(cells, separator)
    if not len(tags.items) or not (declared or tags.recur):
        return None
    if bracketed:
        return BRACKETS
    words = pc.mean(pc.count_substring(tags.items, " ")).as_py() + 1
    # A vector repeats its numbers within a row, and the thousands of 1,050,000 start with a zero.
    seldom_twice = len(np.unique(np.c_[tags.rows, tags.codes], axis=0)) > 0.75 * len(tags.items)
    grouped_digits = separator == "," and matches(cells, r"\d,0\d").any()
    if words > MOST_WORDS_IN_A_TAG or not seldom_twice or grouped_digits:
        return None
    return separator if tags.change_places else None


def _unescaped(items: pa.Array) -> pa.Array:
    """The items with JSON's escapes for letters outside ASCII turned back into letters."""
    if not pc.any(pc.match_substring(items, "\\u")).as_py():
        return items

    def letters(escapes: re.Match[str]) -> str:
        return json.loads(f'"{escapes[0]}"').encode(errors="replace").decode()

    coded = items.dictionary_encode()
    plain = (_UNICODE_ESCAPES.sub(letters, item) for item in coded.dictionary.tolist())
    return text_array(plain).take(coded.indices)
