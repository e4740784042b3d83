"""How far each searched key, taken alone, accounts for the trials' validation results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from gsp_tune.record.trials import TrialRecord

MOST_LEVELS = 5


def effects(trials: Sequence[TrialRecord], keys: Sequence[str]) -> dict[str, float]:
    """The share of the scores' variance that each key explains (adjusted R²), largest first.

    A key is judged on the trials that have it. Keys that took only one value are left out.
    """
    shares, total = {}, np.var([trial.outcome.score or 0 for trial in trials], ddof=1)
    for key in keys:
        with_key = [trial for trial in trials if key in trial.values]
        terms = _terms([trial.values[key] for trial in with_key])
        scores = np.array([trial.outcome.score for trial in with_key])
        if total > 1e-20 and 1 < terms.shape[1] < len(with_key) - 1:
            residuals = scores - terms @ np.linalg.lstsq(terms, scores)[0]
            left = np.square(residuals).sum() / (len(with_key) - terms.shape[1])
            shares[key] = max(
                0.0, float((scores.var(ddof=1) - left) / total * len(with_key) / len(trials))
            )
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def is_scale(values: Sequence[Any]) -> bool:
    """Whether the values are numbers, and too many to be treated as separate levels."""
    return all(type(v) in (int, float) for v in values) and len(set(values)) > MOST_LEVELS


def _terms(values: list[Any]) -> np.ndarray:
    """The regression's design matrix: a column for each level, or a parabola in the ranks."""
    if is_scale(values):
        return np.vander(rankdata(values) / len(values), 3)
    names = np.array(list(map(str, values)))
    return (names[:, None] == np.unique(names)).astype(float)
