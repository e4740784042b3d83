"""Keeping a few far values, such as 9999-12-31 for "no end", from swamping their column."""

import numpy as np

LEAST_VALUES = 20
# A value is far if it lies this many spans beyond the middle four fifths of its column.
FAR = 10
# Far values swamp a column if they multiply its standard deviation by this.
SWAMPING = 3
# The limits are this many standard deviations from the mean, so they are no row's value.
DEVIATIONS = 4


def limits_of(known: np.ndarray) -> list[float] | None:
    """The lowest and highest value to keep as it is; None unless far values swamp the column."""
    if np.count_nonzero(known) < len(known) / 2:
        # Such a column is measured from zero, so it is judged on its other values, mirrored.
        known = np.r_[known[known != 0], -known[known != 0]]
    if len(known) < LEAST_VALUES:
        return None
    low, high = np.quantile(known, [0.1, 0.9], method="nearest")
    reach = FAR * (high - low)
    near = known[(known >= low - reach) & (known <= high + reach)]
    if not reach or known.std() <= SWAMPING * near.std():
        return None
    return [float(near.mean() + side * DEVIATIONS * near.std()) for side in (-1, 1)]
