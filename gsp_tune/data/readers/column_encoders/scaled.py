"""What numbers and dates share: one feature, shifted and scaled, that no far value can swamp."""

import numpy as np

from gsp_tune.data.readers.column_encoders.base import ColumnEncoder, Values
from gsp_tune.wording import counted

LEAST_VALUES = 20
# A value is far if it lies beyond the middle 80% of its column by this many times that range.
FAR = 10
# Far values swamp a column if they multiply its standard deviation by this.
SWAMPING = 3
# The limits are this many standard deviations from the mean, so they reveal no row's value.
DEVIATIONS = 4


class ScaledEncoder(ColumnEncoder[Values]):
    """A value becomes (value − `shift`) / `scale`. A missing one is first replaced by `fill`."""

    declared_by = "numeric"

    def feature_names(self) -> list[str]:
        return [self.name]

    def fit_limits(self, values: np.ndarray) -> np.ndarray:
        """Learns `limits` if far values swamp the column. Returns the known values, capped."""
        known = values[~np.isnan(values)]
        limits = _limits_of(known)
        if limits is None:
            return known
        self.step["limits"] = limits
        return known.clip(*limits)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """rows × 1, from a value or NaN for each row."""
        values = self._capped(values)
        values = np.where(np.isnan(values), self.step["fill"], values)
        values = (values - self.step["shift"]) / self.step["scale"]
        return values.astype(np.float32)[:, None]

    def _capped(self, values: np.ndarray) -> np.ndarray:
        """The values within the column's `limits`. If it has none, new data is still kept within
        the range that the model's own values can have had."""
        if "limits" in self.step:
            low, high = self.step["limits"]
        elif self.context.fitting:
            return values
        else:
            reach = self.context.model.reach * self.step["scale"]
            low, high = self.step["shift"] - reach, self.step["shift"] + reach
        if n_capped := np.count_nonzero((values < low) | (values > high)):
            self.context.notes.append(
                f"Capped {counted(n_capped, 'value')} of '{self.name}' that would swamp the rest "
                "of the column. If an extreme value means unknown, leave it blank."
            )
        return values.clip(low, high)


def _limits_of(known: np.ndarray) -> list[float] | None:
    """The lowest and highest value to keep as it is. None unless far values, such as 9999-12-31
    for "no end", swamp the column."""
    if np.count_nonzero(known) < len(known) / 2:
        # A column of mostly zeros is measured from zero, so its other values are judged, mirrored.
        known = np.r_[known[known != 0], -known[known != 0]]
    if len(known) < LEAST_VALUES:
        return None
    low, high = np.quantile(known, [0.1, 0.9], method="nearest")
    reach = FAR * (high - low)
    near = known[(known >= low - reach) & (known <= high + reach)]
    if not reach or known.std() <= SWAMPING * near.std():
        return None
    margin = DEVIATIONS * near.std()
    return [float(near.mean() - margin), float(near.mean() + margin)]
