"""Dates and times as days since 1970, and times alone as days since midnight.

A date that could be read in two ways is refused. Arrow parses ISO 8601. The other forms are parsed
here, since `pandas.to_datetime` guesses the order of day and month and is far slower on mixed
forms, and Arrow's `strptime` takes 31 February for a day in March.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers.numbers import present
from gsp_tune.data.readers.tables import (
    SAMPLED_ROWS,
    Table,
    first_true,
    matches,
    positions,
    sampled,
    text_array,
)

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# As in POSIX, a year of two digits is one from 1969 to 2068.
PIVOT = 69
# A time without a date may have up to 999 hours, which is under this many days.
LONGEST_TIME = 43
COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$"
_MONTH = rf"(?P<m>{'|'.join(MONTHS)})[a-z]*\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = r"(?P<H>\d{1,3}):(?P<M>[0-5]\d)(?::(?P<S>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zH>\d\d):?(?P<zM>\d\d)?)?"
_TIME = rf"(?:(?:t|,? +){_CLOCK}{_ZONE})?"
_LIKELY = rf"(?i)\d[-./年] ?\d\d?[-./月]|\d:\d\d|^\d{{4}}([-/]\d\d$|\d{{4}})|{'|'.join(MONTHS)}"
"""Every form matches this, so one quick search rules out most columns."""
# Where a form has `a`, `b` and `c`, their order has to be settled.
FORMS = (
    r"(?P<y>\d{4})[-./年] ?(?P<m>\d\d?)[-./月] ?(?P<d>\d\d?)[.日]?" + _TIME,
    r"(?P<a>\d\d?)[-./] ?(?P<b>\d\d?)[-./] ?(?P<c>\d{4})" + _TIME,
    r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<c>\d\d)" + _TIME,
    r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<c>\d\d)" + _TIME,  # 1.2.10 is a version.
    rf"{_WEEKDAY}{_DAY}[- ]?{_MONTH}[- ,]*(?P<y>\d{{4}}|\d\d){_TIME}",
    rf"{_WEEKDAY}{_MONTH} {_DAY},? (?P<y>\d{{4}}){_TIME}",
    r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)" + _TIME,
    r"(?P<y>(?:19|20)\d\d)[-/](?P<m>\d\d)",
    rf"{_MONTH}[- ](?P<y>\d{{4}})",
    _CLOCK + _ZONE,
)


def share_of_dates(filled: pa.Array) -> float:
    """The share of a sample of the cells that are dates, in the order that fits most of them."""
    cells = _present(sampled(filled, SAMPLED_ROWS)).drop_null()
    if not len(cells) or not matches(cells, _LIKELY).any():
        return 0.0
    return float(np.isfinite(_readings(cells)).mean(1).max())


def read_dates(table: Table, column: int, order: str | None) -> tuple[np.ndarray, str | None]:
    """Each row's days, or NaN where its cell is missing; and the order to keep for new data.

    `order` is one of `ORDERS`, or None to take the one that fits every cell. The order that is
    returned is None if it made no difference to this column.
    """
    cells = _present(table.cells[column])
    coded = cells.dictionary_encode()
    index = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
    readings = np.pad(_readings(coded.dictionary), ((0, 0), (0, 1)), constant_values=np.nan)
    by_order = dict(zip(ORDERS, readings, strict=True))
    failures = {name: np.isinf(days).sum() for name, days in by_order.items()}
    fewest = min(failures.values())
    best = [order] if order else [name for name in ORDERS if failures[name] == fewest]
    days = by_order[best[0]]

    def refuse(distinct: np.ndarray, problem: str) -> None:
        if (row := first_true(distinct[index])) is not None:
            value = table.cells[column][row].as_py()[:60]
            raise table.error(row, f"'{value}' in '{table.title(column)}' {problem}")

    how = f" with the {ORDERS[order]} (dataset.dates)" if order else ""
    refuse(
        np.isinf(days),
        f"is no date or time{how}. Correct it or leave it blank, or list the column in "
        "dataset.categorical or dataset.ignore.",
    )
    for other in best[1:]:
        refuse(
            abs(days - by_order[other]) > 0,
            f"may have the {ORDERS[best[0]]} or the {ORDERS[other]}. Set dataset.dates to "
            f"{best[0]} or {other}, or write dates as 2024-12-31.",
        )
    order_matters = not np.array_equal(by_order["dmy"], by_order["mdy"], equal_nan=True)
    if len(best) == 1 and (order_matters or best[0] == "ymd"):
        return days[index], best[0]
    return days[index], None


def times_alone(cells: pa.Array, days: np.ndarray) -> np.ndarray:
    """Which cells are a time without a date. `days` is how they were read."""
    alone = abs(days) < LONGEST_TIME
    alone[alone] = matches(cells.filter(alone), rf"(?i)^{_CLOCK}{_ZONE}$")
    return alone


def _present(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, text_array(["NaT", "nat"])), None, present(cells))


def _readings(cells: pa.Array) -> np.ndarray:
    """orders × cells: each cell's days under each of `ORDERS`, or infinity if it is no date."""
    days = np.full((len(ORDERS), len(cells)), np.inf)
    for zone in (None, "UTC"):  # ISO 8601, which Arrow reads many times faster.
        try:
            days[:] = cells.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy() / 86_400e6
            return days
        except pa.ArrowInvalid:
            continue
    cells, unread = pc.utf8_lower(cells), np.arange(len(cells))
    for form in FORMS:
        groups = pc.extract_regex(cells.take(unread), f"^{form}$")
        fits = np.asarray(groups.is_valid())
        if fits.any():
            fields = dict(zip(groups.type.names, groups.filter(fits).flatten(), strict=True))
            dates = [_date(fields | _in_order(fields, order)) for order in ORDERS]
            days[:, unread[fits]] = np.stack(dates) + _time(fields)
            unread = unread[~fits]
    return days


def _in_order(fields: dict[str, pa.Array], order: str) -> dict[str, pa.Array]:
    """The fields `a`, `b` and `c`, if the form has them, as `d`, `m` and `y` in that order."""
    pairs = zip(order, "abc", strict=True)
    return {part: fields[place] for part, place in pairs if place in fields}


def _date(fields: dict[str, pa.Array]) -> np.ndarray:
    """Days since 1970: infinity for a day that does not exist, and 0 for a time alone."""
    if "y" not in fields:
        return np.zeros(len(fields["H"]))
    year, digits = _numbers(fields, "y"), np.asarray(pc.utf8_length(fields["y"]))
    year = np.where(digits == 2, year + np.where(year < PIVOT, 2000, 1900), year)
    month = positions(fields["m"], text_array(MONTHS)) + 1
    month = month if month.all() else _numbers(fields, "m")
    day = _numbers(fields, "d") if "d" in fields else 1
    start = (12 * (year - 1970) + month - 1).astype(int).astype("datetime64[M]")
    first = start.astype("datetime64[D]").astype(int)
    following = (start + 1).astype("datetime64[D]").astype(int)
    valid = (digits > 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(valid, first + day - 1, np.inf)


def _time(fields: dict[str, pa.Array]) -> np.ndarray | float:
    """The time of day in UTC, as a fraction of a day."""
    if "H" not in fields:
        return 0.0
    hours, half = _numbers(fields, "H"), positions(fields["half"], text_array(["am", "pm"]))
    hours = np.where(half < 0, hours, hours % 12 + 12 * half)
    ahead = np.where(np.asarray(pc.equal(fields["sign"], "-")), -1, 1)
    minutes = _numbers(fields, "M") - ahead * (60 * _numbers(fields, "zH") + _numbers(fields, "zM"))
    return (hours + minutes / 60 + _numbers(fields, "S") / 3600) / 24


def _numbers(fields: dict[str, pa.Array], name: str) -> np.ndarray:
    """One field of each cell as a number, which is 0 where it was not written."""
    return pc.utf8_lpad(fields[name], 1, "0").cast(pa.float64()).to_numpy()
