"""Choosing a cell's winner on validation."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from gsp_tune.config.baselines import BASELINES
from gsp_tune.errors import GspTuneError
from gsp_tune.record.documents import ENSEMBLE
from gsp_tune.record.trials import TrialRecord

# Among a few labels some trial gets an item or two more right by luck, which log loss sees through.
LUCKY_ITEMS = 2


def select(trials: Sequence[TrialRecord], rule: str, min_sparsity: float = 0) -> TrialRecord | None:
    """`best`: the highest score, then the sparsest. `one-se`: the sparsest of those whose
    per-split difference from the best is within its standard error. `likeliest`: the least log loss
    within `LUCKY_ITEMS` of the best. Only complete trials count."""
    if not (complete := eligible(trials, min_sparsity)):
        return None
    best = max(complete, key=lambda trial: (_score(trial), _sparsity(trial), *_tie_break(trial)))
    if rule == "best":
        return best
    if rule == "likeliest":
        return _likeliest(complete, best)
    close = [trial for trial in complete if within_one_se(best, trial)]
    return max(close, key=lambda trial: (_sparsity(trial), _score(trial), *_tie_break(trial)))


def eligible(trials: Sequence[TrialRecord], min_sparsity: float) -> list[TrialRecord]:
    """The trials that can win."""
    return [t for t in trials if t.state == "complete" and _sparsity(t) >= min_sparsity]


def ranked(trials: Sequence[TrialRecord]) -> list[TrialRecord]:
    """The complete trials, from the least log loss on validation."""
    return sorted(
        eligible(trials, 0), key=lambda trial: (trial.outcome.log_loss or 0, trial.number)
    )


def predicting_role(scores: Mapping[str, float | None], fitted: Collection[str]) -> str:
    """Whose model predicts by default: the ensemble's, if there is one. Otherwise, of the winner
    and the `fitted` baselines, the one with the best validation score. A tie goes to the winner."""
    if ENSEMBLE in scores:
        return ENSEMBLE
    roles = ["winner", *(role for role in BASELINES if role in fitted and role in scores)]
    return max(roles, key=lambda role: round(scores.get(role) or 0, 12))


def mean_and_error(by_split: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The standard error of a single split is NaN."""
    error = np.std(by_split, ddof=1) / len(by_split) ** 0.5 if len(by_split) > 1 else np.nan
    return float(np.mean(by_split)), float(error)


def gap(first: TrialRecord, second: TrialRecord) -> tuple[float, float]:
    """How much better the first validated, and the standard error of that, paired by split."""
    return mean_and_error(np.subtract(first.outcome.val, second.outcome.val))


def within_one_se(best: TrialRecord, other: TrialRecord) -> bool:
    """Whether `other` is within a standard error of `best`. With one split, only a tie is."""
    mean, error = gap(best, other)
    return bool(mean <= np.nan_to_num(error) + 1e-12)


def _likeliest(trials: Sequence[TrialRecord], best: TrialRecord) -> TrialRecord:
    if any(trial.outcome.log_loss is None for trial in trials):
        raise GspTuneError(
            "The rule likeliest needs each trial's log loss, which this sweep has not recorded. "
            "Use best or one-se, or run it again with --fresh."
        )
    least = _score(best) - LUCKY_ITEMS / best.outcome.held_out - 1e-9
    close = [trial for trial in trials if _score(trial) >= least]
    return max(close, key=lambda t: (-(t.outcome.log_loss or 0), _sparsity(t), *_tie_break(t)))


def _score(trial: TrialRecord) -> float:
    # Rounded, so that equal counts of correct items tie whatever the order of their sum.
    return round(trial.outcome.score or 0, 12)


def _sparsity(trial: TrialRecord) -> float:
    return trial.outcome.sparsity or 0


def _tie_break(trial: TrialRecord) -> tuple[float, int]:
    """Settles the remaining ties: the smaller λ, which is enough, then the earlier trial."""
    return -trial.values.get("lam", 0), -trial.number
