"""The configurations that a winner is tested beside."""

from collections.abc import Collection
from typing import Any

from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.trial import Config
from gsp_tune.config.trial_keys import CORE_KEYS


def controls_of(winner: Config, wanted: Collection[str]) -> dict[str, Config]:
    """The wanted controls that apply, by role. `majority` has no configuration."""
    if winner.baseline:
        return {}
    values, views = winner.values, winner.views.names if winner.views else []
    changes: dict[str, dict[str, Any]] = {}
    if "lam" in values or "nonzeros" in values:
        changes["dense"] = {"lam": 0.0}
    if winner.method_class.has_prompt:
        changes["no-prompt"] = {"method": "no-prompt"}
    if winner.pretraining or (winner.origin.checkpoint and winner.origin.objective is None):
        changes["random-encoder"] = {"pretrain.objective": "none"}
    if winner.features in ("weighted", "standardised", "tfidf"):
        changes["no-weighting"] = {"features": "raw"}
    for name, declared in CORE_KEYS.items():
        if (off := declared.off) and values.get(name, off.value) != off.value:
            changes[off.role] = {name: off.value}
    for name, view in zip(views, winner.view_classes, strict=True):
        is_needed = view.needs_encoder and winner.method_class.needs_encoder()
        if (
            others := [other for other in views if other != name] or ["raw"]
        ) != views and not is_needed:
            changes[f"no-{name}-view"] = {"views": "+".join(others)}
    changes |= {method: {"method": method} for method in BASELINES}
    if not winner.epochs:
        changes.pop("linear-head", None)  # It would stay at its random start.
    return {role: winner.changed(keys) for role, keys in changes.items() if role in wanted}
