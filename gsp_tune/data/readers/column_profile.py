"""What a column looks like: the facts by which the column encoders recognise their kinds."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers import lists, tags, text
from gsp_tune.data.readers.numbers import NUMBER_LIKE, as_floats, present
from gsp_tune.data.readers.tables import Table, matches, without_point_zero

MOST_CATEGORIES = 1000
FEW_VALUES = 20
# With fewer rows, any column's values may differ by chance.
LEAST_ROWS_FOR_IDS = 10
CODE_WORDS = re.compile(r"id|[gsu]?uid|key|zip|plz|category|type|\w*code")
TIME_WORDS = re.compile(r"at|date|time|timestamp|ts|created|updated")


@dataclass(frozen=True)
class ColumnProfile:
    """One column of a table. Each fact is worked out once, when an encoder first asks for it."""

    table: Table
    index: int
    declared: str | None
    """The key that the user lists it in: `categorical`, `numeric` or `text`."""
    ids: pa.Array
    """The id of each of the table's rows."""

    @property
    def header(self) -> str:
        """The header as the user wrote it."""
        return self.table.headers[self.index]

    @cached_property
    def header_words(self) -> list[str]:
        """The header's words in lower case: `zip` and `code`, of `zipCode` or `ZIP_CODE`."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.header)
        return re.findall(r"[^\W\d_]+", spaced.casefold())

    @property
    def cells(self) -> pa.Array:
        """Every row's cell, as text."""
        return self.table.cells[self.index]

    @cached_property
    def written(self) -> pa.Array:
        """The cells that are not blank. `NA` and `none` are among them, since they may be words."""
        return self.cells.filter(pc.not_equal(self.cells, ""))

    @cached_property
    def filled(self) -> pa.Array:
        """The cells that are neither blank nor a marker such as `NA`."""
        return present(self.cells).drop_null()

    def are_few(self, n_distinct: int) -> bool:
        """Whether that many different values in the filled cells are few enough for categories."""
        return _are_few(n_distinct, len(self.filled))

    @cached_property
    def n_texts(self) -> int:
        """How many different values are written, whatever their case."""
        return len(pc.utf8_lower(self.written).unique())

    @property
    def has_few_texts(self) -> bool:
        """Whether the written values are few enough for categories."""
        return _are_few(self.n_texts, len(self.written))

    @cached_property
    def why_not_text(self) -> str:
        """What values that seldom repeat are instead of text, such as names; empty if text."""
        return text.why_not_text(self.header_words, self.written)

    @cached_property
    def holds_plain_numbers(self) -> bool:
        """Whether every filled cell is a number as programs write them."""
        return as_floats(self.filled) is not None

    @cached_property
    def holds_numbers(self) -> bool:
        """Whether at least half of the filled cells are meant as numbers, in any spelling."""
        if self.holds_plain_numbers:
            return True
        others = self.filled.filter(~matches(self.filled, NUMBER_LIKE))
        if len(others) > len(self.filled) / 2:
            return False
        if not len(others) or np.asarray(others.value_counts().field("counts")).min() == 1:
            return True
        # Each of the other cells recurs, so they are no slips. A few values such as 1, 2, 3 and
        # `4+` are then the levels of a category.
        return len(self.filled.unique()) > min(FEW_VALUES, len(self.filled) // 2)

    @cached_property
    def holds_lists(self) -> bool:
        """Whether most cells are lists of numbers."""
        return not self.holds_plain_numbers and lists.holds_lists(self.cells)

    @cached_property
    def tag_mark(self) -> str | None:
        """If the cells are lists of tags, their separator or `tags.BRACKETS`."""
        if self.holds_plain_numbers or self.holds_lists:
            return None
        return tags.tag_mark(self.filled, bool(self.declared))

    @cached_property
    def whole_numbers(self) -> pa.Array | None:
        """The different values, as text, if all are unsigned whole numbers and there are three or
        more. Only such numbers can be codes."""
        if not self.holds_plain_numbers:
            return None
        # The first cells rule out most columns, at no cost.
        if not _are_digits(without_point_zero(self.filled[:FEW_VALUES])):
            return None
        distinct = without_point_zero(self.filled.unique()).unique()
        return distinct if len(distinct) > 2 and _are_digits(distinct) else None

    @property
    def is_named_as_a_code(self) -> bool:
        """Whether the header ends in a word such as `id`, `zip` or `type`."""
        return self._header_ends_in(CODE_WORDS)

    @cached_property
    def counts_time(self) -> bool:
        """Whether it holds large whole numbers under a header such as `created_at`."""
        if self.whole_numbers is None or not self._header_ends_in(TIME_WORDS):
            return False
        return pc.min(pc.utf8_length(self.whole_numbers)).as_py() >= 5

    @cached_property
    def sign_of_a_code(self) -> str:
        """What shows that its numbers name things and measure nothing; empty if nothing does."""
        numbers, n_filled = self.whole_numbers, len(self.filled)
        if numbers is None or self.counts_time:
            return ""
        if self.is_named_as_a_code:
            return "its name"
        if matches(numbers, r"^0\d\d").any():
            return "its leading zeros"
        if n_filled < LEAST_ROWS_FOR_IDS:
            return ""
        values = np.asarray(numbers.cast(pa.float64()))
        if len(numbers) == n_filled == np.ptp(values) + 1:
            return "its consecutive numbers"
        # Incomes may all have five digits too, but they seldom recur, or else they are round.
        recur = len(numbers) <= min(n_filled / 4, MOST_CATEGORIES)
        least_digits = 5 if recur else 8
        digits = np.asarray(pc.utf8_length(numbers))
        if np.ptp(digits) == 0 and digits[0] >= least_digits and (values % 10).any():
            return f"its {digits[0]} digits in every row"
        return ""

    @cached_property
    def repeats_ids(self) -> bool:
        """Whether it holds each row's id again, as Cytoscape's SUID does."""
        if len(self.cells) < LEAST_ROWS_FOR_IDS:
            return False
        first = slice(LEAST_ROWS_FOR_IDS)  # These rows rule out most columns, at no cost.
        if without_point_zero(self.cells[first]) != without_point_zero(self.ids[first]):
            return False
        return without_point_zero(self.cells) == without_point_zero(self.ids)

    def _header_ends_in(self, words: re.Pattern[str]) -> bool:
        return bool(self.header_words and words.fullmatch(self.header_words[-1]))


def _are_few(n_distinct: int, n_cells: int) -> bool:
    return n_distinct <= min(MOST_CATEGORIES, max(2, n_cells // 2))


def _are_digits(cells: pa.Array) -> bool:
    return bool(pc.all(pc.ascii_is_decimal(cells)).as_py())
