"""A column of dates, or of times of day."""

from typing import NamedTuple

import numpy as np

from gsp_tune.data.readers.column_encoders.base import IS_EMPTY, Step, Transformed
from gsp_tune.data.readers.column_encoders.scaled import ScaledEncoder
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.readers.dates import (
    COMPACT,
    LONGEST_TIME,
    read_dates,
    share_of_dates,
    times_alone,
)
from gsp_tune.data.readers.tables import first_true, matches


class Dates(NamedTuple):
    """A column as `read_dates` gives it."""

    days: np.ndarray
    order: str | None


class DateEncoder(ScaledEncoder[Dates]):
    """One standardised feature. A missing date is the mean of the column that it was fitted on."""

    @classmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        if column.holds_plain_numbers:
            if not column.declared and _holds_compact_dates(column):
                return "dates, as 20241231; dataset.numeric makes them plain numbers"
            return None
        if column.holds_lists:
            return None
        share = share_of_dates(column.filled)
        if share <= 0.5:
            return None
        # Among a few values, such as the seasons 2011-12 and 2012-13, some may be dates by chance.
        if share < 1 and not column.declared and column.are_few(len(column.filled.unique())):
            return None
        return "dates or times"

    def read(self, column: int) -> Dates:
        order = self.context.keys.dates or self.step.get("order")
        dates = Dates(*read_dates(self.context.table, column, order))
        self._refuse_dates_among_times(column, dates.days)
        return dates

    def fit(self, values: Dates) -> None:
        known = self.fit_limits(values.days)
        mean = float(known.mean())
        scale = float(known.std()) if np.ptp(known) else 1.0
        self.step |= {"order": values.order, "fill": mean, "shift": mean, "scale": scale}

    def transform(self, values: Dates) -> Transformed:
        problem = IS_EMPTY if np.isnan(values.days).all() else ""
        return Transformed(self.scaled(values.days), problem)

    @classmethod
    def example(cls, step: Step) -> str:
        return "12:00" if _was_fitted_on_times(step) else "2024-12-31"

    def _refuse_dates_among_times(self, column: int, days: np.ndarray) -> None:
        """Raises at a date among times of day, and at a time of day among dates."""
        table = self.context.table
        is_time = times_alone(table.cells[column], days)
        n_known = np.count_nonzero(~np.isnan(days))
        if self.context.fitting:
            expects_times, others = is_time.sum() > n_known / 2, "the other cells are"
        else:
            expects_times, others = _was_fitted_on_times(self.step), "the model was fitted on"
        if expects_times:
            is_stray, stray, expected = abs(days) > LONGEST_TIME, "a date", "times of day"
        else:
            is_stray, stray, expected = is_time, "a time of day", "dates"
        row = first_true(is_stray)
        # Under the old rules, the model's own data may have had both kinds.
        if row is None or (self.context.model.old_rules and is_stray.sum() < n_known):
            return
        raise table.error(
            row,
            f"'{table.cells[column][row]}' in '{table.title(column)}' is {stray}, but {others} "
            f"{expected}. Give {expected}, or leave the cell blank.",
        )


def _holds_compact_dates(column: ColumnProfile) -> bool:
    """Whether every number is a date such as 20241231, under a header that names no code."""
    if column.whole_numbers is None or column.is_named_as_a_code:
        return False
    if not matches(column.whole_numbers, COMPACT).all():
        return False
    return share_of_dates(column.filled) == 1


def _was_fitted_on_times(step: Step) -> bool:
    return bool(np.hypot(step["shift"], step["scale"]) < LONGEST_TIME)
