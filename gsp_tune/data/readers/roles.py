"""What kind of feature a column is, and why."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers.dates import COMPACT, share_of_dates
from gsp_tune.data.readers.lists import Lists, holds_lists
from gsp_tune.data.readers.numbers import NUMBER_LIKE, as_floats, present
from gsp_tune.data.readers.tables import Table, matches, without_point_zero
from gsp_tune.data.readers.tags import BRACKETS, tag_mark
from gsp_tune.data.readers.text import are_sentences, why_not_text

Role = Literal["number", "category", "code", "vector", "set", "tags", "text", "date", "left out"]
FEATURE_ROLES = ("number", "category", "code", "vector", "set", "tags", "text", "date", "features")
TAGS: tuple[Role, str] = ("tags", "lists of tags, each of which is a feature")
FREE_TEXT: tuple[Role, str] = ("text", "free text, as TF-IDF")
MOST_CATEGORIES = 1000
FEW_VALUES = 20
# With fewer rows, any column's values may differ by chance.
LEAST_ROWS_FOR_IDS = 10
CODE_WORDS = re.compile(r"id|[gsu]?uid|key|zip|plz|category|type|\w*code")
TIME_WORDS = re.compile(r"at|date|time|timestamp|ts|created|updated")


def role_of(table: Table, column: int, declared: str | None) -> tuple[Role, str]:
    """`declared` is the key that lists the column: `categorical`, `numeric` or `text`."""
    name, cells = table.headers[column], table.cells[column]
    if not name or name.startswith("Unnamed: "):
        # Mostly row numbers that pandas wrote, and row order can give the label away.
        return "left out", "it has no name"
    filled = present(cells).drop_null()
    if not len(filled):
        return "left out", "it is empty"
    if declared == "text":
        return "text", "dataset.text"
    plain = as_floats(filled) is not None
    if not plain and holds_lists(cells):
        if declared:
            return "set" if declared == "categorical" else "vector", f"dataset.{declared}"
        if Lists.of(table, column).are_sets:
            return "set", "lists of the features that a node has; dataset.numeric makes vectors"
        return "vector", "lists of numbers"
    dates = 0.0 if plain or declared == "categorical" else share_of_dates(filled)
    # Among a few values, such as the seasons 2011-12 and 2012-13, some may be dates by chance.
    if dates == 1 or (dates > 0.5 and (declared or not _are_few(len(filled.unique()), filled))):
        return "date", "dates or times"
    mark = None if plain or declared == "numeric" else tag_mark(filled, bool(declared))
    if mark and (declared or mark == BRACKETS):
        return TAGS
    if declared:
        return "number" if declared == "numeric" else "code", f"dataset.{declared}"
    if plain:
        return _of_numbers(name, filled)
    described = _of_words(name, cells, filled)
    # Prose has commas and semicolons too, and as text a list of words has a feature for each.
    return TAGS if mark and described != FREE_TEXT else described


def _of_words(name: str, cells: pa.Array, filled: pa.Array) -> tuple[Role, str]:
    others = filled.filter(~matches(filled, NUMBER_LIKE))
    if len(others) <= len(filled) / 2 and not _are_levels(filled, others):
        return "number", "numbers"
    written = cells.filter(pc.not_equal(cells, ""))
    if _are_few(distinct := len(pc.utf8_lower(written).unique()), written):
        if distinct > FEW_VALUES and are_sentences(_words(name), written.unique()):
            return "text", "sentences that repeat, as TF-IDF"
        return "category", f"text with {distinct:,} different values"
    if kind := why_not_text(_words(name), written):
        return "left out", f"{kind}; dataset.text or dataset.categorical keeps it"
    return FREE_TEXT


def repeats_ids(cells: pa.Array, ids: pa.Array) -> bool:
    """Whether a column holds each row's id again, as Cytoscape's SUID does."""
    if len(cells) < LEAST_ROWS_FOR_IDS:
        return False
    # The first rows tell most columns apart.
    ends = (LEAST_ROWS_FOR_IDS, None)
    return all(without_point_zero(cells[:end]) == without_point_zero(ids[:end]) for end in ends)


def _words(header: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def _of_numbers(name: str, filled: pa.Array) -> tuple[Role, str]:
    distinct = without_point_zero(filled[:FEW_VALUES])  # Most columns show it by then.
    if pc.all(pc.ascii_is_decimal(distinct)).as_py():
        distinct = without_point_zero(filled.unique()).unique()
    if len(distinct) <= 2 or not pc.all(pc.ascii_is_decimal(distinct)).as_py():
        return "number", "numbers"
    values, digits = np.asarray(distinct.cast(pa.float64())), np.asarray(pc.utf8_length(distinct))
    last = "".join(_words(name)[-1:])
    if CODE_WORDS.fullmatch(last):
        sign = "its name"
    elif (digits == 8).all() and matches(distinct, COMPACT).all() and share_of_dates(filled) == 1:
        return "date", "dates, as 20241231; dataset.numeric makes them plain numbers"
    elif TIME_WORDS.fullmatch(last) and digits.min() >= 5:
        return "number", "a count of days or seconds, by its name"
    elif matches(distinct, r"^0\d\d").any():
        sign = "its leading zeros"
    elif len(filled) < LEAST_ROWS_FOR_IDS:
        return "number", "numbers"
    elif len(distinct) == len(filled) == np.ptp(values) + 1:
        sign = "its consecutive numbers"
    elif (
        np.ptp(digits) == 0 and (values % 10).any() and digits[0] >= _code_digits(distinct, filled)
    ):
        sign = f"its {digits[0]} digits in every row"
    else:
        return "number", "numbers"
    if _are_few(len(distinct), filled):
        return "code", f"a code, by {sign}; dataset.numeric makes it a quantity"
    return "left out", f"an identifier, by {sign}; dataset.numeric or dataset.categorical keeps it"


def _code_digits(distinct: pa.Array, filled: pa.Array) -> int:
    """From this width on, numbers of one width are codes. Incomes have five, but seldom recur."""
    return 5 if len(distinct) <= min(len(filled) / 4, MOST_CATEGORIES) else 8


def _are_few(distinct: int, filled: pa.Array) -> bool:
    return distinct <= min(MOST_CATEGORIES, max(2, len(filled) // 2))


def _are_levels(filled: pa.Array, others: pa.Array) -> bool:
    """Such as 1, 2, 3 and 4+: few values, and those that are no numbers are no single slip."""
    recur = len(others) and np.asarray(others.value_counts().field("counts")).min() > 1
    return bool(recur) and len(filled.unique()) <= min(FEW_VALUES, len(filled) // 2)
