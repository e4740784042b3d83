"""Dates and times as days since 1970, and times alone as days since midnight.

A date that could be read in two ways is refused.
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
# In days. A time alone has up to 999 hours.
LONGEST_TIME = 43
COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$"
_MONTH = rf"(?P<m>{'|'.join(MONTHS)})[a-z]*\.?"
_DAY, _WEEKDAY = (
    r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?",
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?",
)
_CLOCK = r"(?P<H>\d{1,3}):(?P<M>[0-5]\d)(?::(?P<S>[0-6]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zH>\d\d):?(?P<zM>\d\d)?)?"
_TIME = rf"(?:(?:t|,? +){_CLOCK}{_ZONE})?"
_LIKELY = rf"(?i)\d[-./年] ?\d\d?[-./月]|\d:\d\d|^\d{{4}}([-/]\d\d$|\d{{4}})|{'|'.join(MONTHS)}"
"""Every form has it, so most other columns are told at one glance."""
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
    """Judged on a sample, in the order that suits it best."""
    cells = _present(sampled(filled, SAMPLED_ROWS)).drop_null()
    if not len(cells) or not matches(cells, _LIKELY).any():
        return 0.0
    return float(np.isfinite(_readings(cells)).mean(1).max())


def read_dates(table: Table, column: int, order: str | None) -> tuple[np.ndarray, str | None]:
    """NaN where one is missing; and the order of day and month, where it matters."""
    cells = _present(table.cells[column])
    coded = cells.dictionary_encode()
    index = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
    readings = np.pad(_readings(coded.dictionary), ((0, 0), (0, 1)), constant_values=np.nan)
    by_order = dict(zip(ORDERS, readings, strict=True))
    failures = {name: np.isinf(days).sum() for name, days in by_order.items()}
    best = (
        [order] if order else [name for name in ORDERS if failures[name] == min(failures.values())]
    )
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
    shown = len(best) == 1 and not np.array_equal(readings[0], readings[1], equal_nan=True)
    return days[index], best[0] if shown or best == ["ymd"] else None


def times_alone(cells: pa.Array, days: np.ndarray) -> np.ndarray:
    """Which cells are a time without a date. `days` is how they were read."""
    alone = abs(days) < LONGEST_TIME
    alone[alone] = matches(cells.filter(alone), rf"(?i)^{_CLOCK}{_ZONE}$")
    return alone


def _present(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(cells, text_array(["NaT", "nat"])), None, present(cells))


def _readings(cells: pa.Array) -> np.ndarray:
    """orders × cells, with infinity for what is no date."""
    days = np.full((len(ORDERS), len(cells)), np.inf)
    for zone in (None, "UTC"):  # ISO 8601, which Arrow reads many times faster.
        try:
            days[:] = cells.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy() / 86_400e6
            return days
        except pa.ArrowInvalid:
            continue
    cells, left = pc.utf8_lower(cells), np.arange(len(cells))
    for form in FORMS:
        found = pc.extract_regex(cells.take(left), f"^{form}$")
        fits = np.asarray(found.is_valid())
        if fits.any():
            fields = dict(zip(found.type.names, found.filter(fits).flatten(), strict=True))
            dates = [_date(fields | _named(fields, order)) for order in ORDERS]
            days[:, left[fits]], left = np.c_[dates] + _time(fields), left[~fits]
    return days


def _named(fields: dict[str, pa.Array], order: str) -> dict[str, pa.Array]:
    return {own: fields[place] for own, place in zip(order, "abc", strict=True) if place in fields}


def _date(fields: dict[str, pa.Array]) -> np.ndarray:
    if "y" not in fields:
        return np.zeros(len(fields["H"]))
    year, digits = _numbers(fields, "y"), np.asarray(pc.utf8_length(fields["y"]))
    year = np.where(digits == 2, year + np.where(year < PIVOT, 2000, 1900), year)
    month = positions(fields["m"], text_array(MONTHS)) + 1
    month = month if month.all() else _numbers(fields, "m")
    day = _numbers(fields, "d") if "d" in fields else 1
    start = (12 * (year - 1970) + month - 1).astype(int).astype("datetime64[M]")
    first, following = (own.astype("datetime64[D]").astype(int) for own in (start, start + 1))
    valid = (digits > 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(valid, first + day - 1, np.inf)


def _time(fields: dict[str, pa.Array]) -> np.ndarray | float:
    if "H" not in fields:
        return 0.0
    hours, half = _numbers(fields, "H"), positions(fields["half"], text_array(["am", "pm"]))
    hours = np.where(half < 0, hours, hours % 12 + 12 * half)
    ahead = np.where(np.asarray(pc.equal(fields["sign"], "-")), -1, 1)
    minutes = _numbers(fields, "M") - ahead * (60 * _numbers(fields, "zH") + _numbers(fields, "zM"))
    return (hours + minutes / 60 + _numbers(fields, "S") / 3600) / 24


def _numbers(fields: dict[str, pa.Array], name: str) -> np.ndarray:
    """A part that was not written is 0."""
    return pc.utf8_lpad(fields[name], 1, "0").cast(pa.float64()).to_numpy()
