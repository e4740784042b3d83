"""Choosing a cell's winner on validation."""

from collections.abc import Sequence

import numpy as np

from gsp_tune.record.trials import TrialRecord


def select(trials: Sequence[TrialRecord], rule: str) -> TrialRecord | None:
    """`best`: the highest score, then the sparsest. `one-se`: the sparsest of those whose
    per-split difference from the best is within its standard error. Only complete trials count."""
    complete = [trial for trial in trials if trial.state == "complete"]
    if not complete:
        return None
    best = max(complete, key=lambda trial: (_score(trial), _sparsity(trial), *_last(trial)))
    if rule == "best":
        return best
    close = [trial for trial in complete if _within_one_se(best, trial)]
    return max(close, key=lambda trial: (_sparsity(trial), _score(trial), *_last(trial)))


def _score(trial: TrialRecord) -> float:
    # Rounded, so that equal counts of correct items tie whatever the order of their sum.
    return round(trial.outcome.score or 0, 12)


def _sparsity(trial: TrialRecord) -> float:
    return trial.outcome.sparsity or 0


def _last(trial: TrialRecord) -> tuple[float, int]:
    """Settles the remaining ties: the smaller λ, which is enough, then the earlier trial."""
    return -trial.values.get("lam", 0), -trial.number


def _within_one_se(best: TrialRecord, other: TrialRecord) -> bool:
    gaps = np.subtract(best.outcome.val, other.outcome.val)
    error = gaps.std(ddof=1) / len(gaps) ** 0.5 if len(gaps) > 1 else 0
    return bool(gaps.mean() <= error + 1e-12)
