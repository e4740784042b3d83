"""How confident a prediction has to be, for such predictions to reach a given precision."""

import math

import numpy as np
from scipy.special import betaincinv

from gsp_tune.estimate import Acceptable

PRECISIONS = (0.9, 0.95)
# The precision has to be reached by the low end of a one-sided interval of this level. Without a
# single mistake, that takes 29 labels for 90% and 59 for 95%.
LEVEL = 0.95
DIGITS = 3


def acceptable_by(confidence: np.ndarray, mistakes: np.ndarray) -> tuple[Acceptable, ...]:
    """Returns the lowest confidence for each precision that the labelled items can support.

    Each item has its prediction's `confidence`, and how many `mistakes` it counts for.
    """
    order = np.argsort(-confidence, kind="stable")
    # Thresholds are rounded down as they are printed, and items that tie are accepted together.
    thresholds = np.floor(confidence[order].astype(float) * 10**DIGITS) / 10**DIGITS
    is_last = np.r_[thresholds[1:] < thresholds[:-1], True]
    counts = np.arange(1, len(order) + 1)[is_last]
    wrong, thresholds = np.cumsum(mistakes[order])[is_last], thresholds[is_last]
    # This is Clopper and Pearson's bound.
    least = betaincinv((counts - wrong).clip(math.ulp(1)), wrong + 1, 1 - LEVEL)
    acceptable = []
    for precision in PRECISIONS:
        if len(reached := np.flatnonzero(least >= precision)):
            share = float(counts[reached[-1]] / len(order))
            acceptable.append(Acceptable(precision, float(thresholds[reached[-1]]), share))
    return tuple(acceptable)
