"""What kind of feature a column is, and why."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers.lists import Lists, holds_lists
from gsp_tune.data.readers.numbers import NUMBER_LIKE, as_floats, present
from gsp_tune.data.readers.tables import Table, matches, without_point_zero

Role = Literal["number", "category", "code", "vector", "set", "left out"]
FEATURE_ROLES = ("number", "category", "code", "vector", "set", "features")
MOST_CATEGORIES = 1000
FEW_VALUES = 20
# With fewer rows, any column's values may differ by chance.
LEAST_ROWS_FOR_IDS = 10
CODE_WORDS = re.compile(r"id|uid|key|zip|plz|category|type|\w*code")
DATE = r"^\d{1,4}[-./]\d{1,2}[-./]\d{1,4}"


def role_of(table: Table, column: int, declared: str | None) -> tuple[Role, str]:
    """`declared` is the key that lists the column: `categorical` or `numeric`."""
    name, cells = table.headers[column], table.cells[column]
    if not name or name.startswith("Unnamed: "):
        # Mostly row numbers that pandas wrote, and row order can give the label away.
        return "left out", "it has no name"
    filled = present(cells).drop_null()
    if not len(filled):
        return "left out", "it is empty"
    plain = as_floats(filled) is not None
    if not plain and holds_lists(cells):
        if declared:
            return "set" if declared == "categorical" else "vector", f"dataset.{declared}"
        if Lists.of(table, column).are_sets:
            return "set", "lists of the features that a node has; dataset.numeric makes vectors"
        return "vector", "lists of numbers"
    if declared:
        return "number" if declared == "numeric" else "code", f"dataset.{declared}"
    if plain:
        return _of_numbers(name, filled)
    others = filled.filter(~matches(filled, NUMBER_LIKE))
    if len(others) <= len(filled) / 2 and not _are_levels(filled, others):
        return "number", "numbers"
    filled = pc.utf8_lower(cells.filter(pc.not_equal(cells, "")))
    if _are_few(distinct := len(filled.unique()), filled):
        return "category", f"text with {distinct:,} different values"
    kind = "dates" if matches(filled, DATE).all() else "free text"
    return "left out", f"{kind}; dataset.categorical makes each value a category"


def _of_numbers(name: str, filled: pa.Array) -> tuple[Role, str]:
    distinct = without_point_zero(filled[:FEW_VALUES])  # Most columns show it by then.
    if pc.all(pc.ascii_is_decimal(distinct)).as_py():
        distinct = without_point_zero(filled.unique()).unique()
    if len(distinct) <= 2 or not pc.all(pc.ascii_is_decimal(distinct)).as_py():
        return "number", "numbers"
    values, digits = np.asarray(distinct.cast(pa.float64())), np.asarray(pc.utf8_length(distinct))
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if words and CODE_WORDS.fullmatch(words[-1]):
        sign = "its name"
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
