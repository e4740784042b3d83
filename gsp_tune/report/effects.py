"""How far each searched key, taken alone, accounts for the trials' validation figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from gsp_tune.record.trials import TrialRecord

MOST_LEVELS = 5


def effects(trials: Sequence[TrialRecord], keys: Sequence[str]) -> dict[str, float]:
    """By key, largest first: the share of the scores' variance that it explains beyond chance
    (adjusted R²), among the trials that have it. Keys that took one value are left out."""
    found, total = {}, np.var([trial.outcome.score or 0 for trial in trials], ddof=1)
    for key in keys:
        own = [trial for trial in trials if key in trial.values]
        terms = _terms([trial.values[key] for trial in own])
        scores = np.array([trial.outcome.score for trial in own])
        if total > 1e-20 and 1 < terms.shape[1] < len(own) - 1:
            residuals = scores - terms @ np.linalg.lstsq(terms, scores)[0]
            left = np.square(residuals).sum() / (len(own) - terms.shape[1])
            found[key] = max(
                0.0, float((scores.var(ddof=1) - left) / total * len(own) / len(trials))
            )
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def is_scale(values: Sequence[Any]) -> bool:
    """Whether they are too many numbers to be taken as separate levels."""
    return all(type(v) in (int, float) for v in values) and len(set(values)) > MOST_LEVELS


def _terms(values: list[Any]) -> np.ndarray:
    """trials × terms: a column for each level, or for any scale a parabola in the ranks."""
    if is_scale(values):
        return np.vander(rankdata(values) / len(values), 3)
    names = np.array(list(map(str, values)))
    return (names[:, None] == np.unique(names)).astype(float)
