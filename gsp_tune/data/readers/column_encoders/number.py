"""A column of quantities."""

import numpy as np

from gsp_tune.data.readers.column_encoders.base import IS_EMPTY, Step, Transformed
from gsp_tune.data.readers.column_encoders.scaled import ScaledEncoder
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.weight_unit import LEAST_FOR_UNITS, OTHER_UNIT


class NumberEncoder(ScaledEncoder[np.ndarray]):
    """One feature. A missing number is the mean of the column that it was fitted on."""

    @classmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        if column.declared:
            return "dataset.numeric"
        if not column.holds_numbers or column.sign_of_a_code or column.repeats_ids:
            return None
        if column.counts_time:
            return "a count of days or seconds, by its name"
        return "numbers"

    def read(self, column: int) -> np.ndarray:
        return self.context.numbers.read(column)

    def fit(self, values: np.ndarray) -> None:
        """Standardises, except that a column within ±1 stays as it is, and one that is mostly zero
        is only divided by its largest value, so that it stays sparse."""
        known = self.fit_limits(values)
        mean, largest = float(known.mean()), float(np.abs(known).max())
        if largest <= 1 or np.count_nonzero(known) < len(known) / 2:
            self.step |= {"fill": mean, "shift": 0.0, "scale": max(largest, 1.0)}
        else:
            self.step |= {"fill": mean, "shift": mean, "scale": float(known.std()) or 1.0}

    def transform(self, values: np.ndarray) -> Transformed:
        features = self.scaled(values)
        if self.context.fitting:
            return Transformed(features)
        known = values[~np.isnan(values)]
        if not len(known):
            return Transformed(features, IS_EMPTY)
        if self._is_in_another_unit(known):
            means = f"its mean is {known.mean():.3g}, not {self.step['fill']:.3g}"
            return Transformed(features, f"is in another unit: {means}")
        return Transformed(features)

    @classmethod
    def example(cls, step: Step) -> float:
        return 1.0

    def _is_in_another_unit(self, known: np.ndarray) -> bool:
        sizes = np.abs(known[known != 0])
        if len(sizes) < LEAST_FOR_UNITS:
            return False
        shift, scale = self.step["shift"], self.step["scale"]
        if np.median(sizes) > OTHER_UNIT * np.hypot(shift, scale):
            return True
        # In a column with a long tail, most values are far below the mean in any unit.
        has_long_tail = abs(shift) <= scale / 2
        return not has_long_tail and OTHER_UNIT * sizes.max() < abs(shift)
