"""Choosing a cell's winner on validation, and the controls that it is tested beside."""

from collections.abc import Collection, Sequence

import numpy as np

from gsp_tune.config import Config
from gsp_tune.search.records import TrialRecord


def select(trials: Sequence[TrialRecord], rule: str) -> TrialRecord | None:
    """`best`: the most accurate, then the sparsest. `one-se`: the sparsest of those whose
    per-split difference from the best is within its standard error. Only complete trials count."""
    complete = [trial for trial in trials if trial.state == "complete"]
    if not complete:
        return None
    best = max(complete, key=lambda trial: (_accuracy(trial), _sparsity(trial), *_last(trial)))
    if rule == "best":
        return best
    close = [trial for trial in complete if _within_one_se(best, trial)]
    return max(close, key=lambda trial: (_sparsity(trial), _accuracy(trial), *_last(trial)))


def controls_of(winner: Config, wanted: Collection[str]) -> dict[str, Config]:
    """The wanted controls that apply, by role. `majority` has no configuration."""
    method, controls = winner.method_class, {}
    if "lam" in winner.values:
        controls["dense"] = winner.changed({"lam": 0.0})
    if method.has_prompt:
        controls["no-prompt"] = winner.changed({"method": "no-prompt"})
    if method.pretrained and winner.pretrain.objective != "none":
        controls["random-encoder"] = winner.changed({"pretrain.objective": "none"})
    if method.uses_encoder:
        controls["propagate"] = winner.changed({"method": "propagate"})
    return {role: config for role, config in controls.items() if role in wanted}


def _accuracy(trial: TrialRecord) -> float:
    # Rounded, so that equal counts of correct items tie whatever the order of their sum.
    return round(trial.outcome.val_accuracy or 0, 12)


def _sparsity(trial: TrialRecord) -> float:
    return trial.outcome.sparsity or 0


def _last(trial: TrialRecord) -> tuple[float, int]:
    """Settles the remaining ties: the smaller λ, which is enough, then the earlier trial."""
    return -trial.values.get("lam", 0), -trial.number


def _within_one_se(best: TrialRecord, other: TrialRecord) -> bool:
    gaps = np.subtract(best.outcome.val, other.outcome.val)
    error = gaps.std(ddof=1) / len(gaps) ** 0.5 if len(gaps) > 1 else 0
    return bool(gaps.mean() <= error + 1e-12)
