"""The configurations that a winner is tested beside."""

from collections.abc import Collection
from typing import Any

from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.trial import Config
from gsp_tune.config.trial_keys import CORE_KEYS


def controls_of(winner: Config, wanted: Collection[str]) -> dict[str, Config]:
    """Returns, by role, the configuration of each wanted control that applies to the winner.

    `majority` is never among them, since it has no configuration.
    """
    if winner.baseline:
        return {}
    changes = _ablations(winner) | _view_ablations(winner)
    changes |= {method: {"method": method} for method in BASELINES}
    if not winner.epochs:
        changes.pop("linear-head", None)  # Untrained, that head would stay at its random start.
    return {role: winner.changed(keys) for role, keys in changes.items() if role in wanted}


def _ablations(winner: Config) -> dict[str, dict[str, Any]]:
    """Returns, by role, the keys that switch one of the winner's components off."""
    values = winner.values
    changes: dict[str, dict[str, Any]] = {}
    if "lam" in values or "nonzeros" in values:
        changes["dense"] = {"lam": 0.0}
    if winner.method_class.has_prompt:
        changes["no-prompt"] = {"method": "no-prompt"}
    if winner.pretraining or (winner.origin.checkpoint and winner.origin.objective is None):
        changes["random-encoder"] = {"pretrain.objective": "none"}
        if winner.knows == "source":  # Only pre-training makes that head.
            changes["random-encoder"]["head"] = "prototypes"
    if winner.features in ("weighted", "standardised", "tfidf"):
        changes["no-weighting"] = {"features": "raw"}
    for name, declared in CORE_KEYS.items():
        off = declared.off
        if off and values.get(name, off.value) != off.value:
            changes[off.role] = {name: off.value}
    return changes


def _view_ablations(winner: Config) -> dict[str, dict[str, Any]]:
    """Returns, by role, the keys that leave one view out. `raw` replaces an only view."""
    views = winner.views.names if winner.views else []
    changes: dict[str, dict[str, Any]] = {}
    for name, view in zip(views, winner.view_classes, strict=True):
        is_needed = winner.method_class.needs_encoder() or winner.knows == "source"
        method_needs_view = view.needs_encoder and is_needed
        remaining = [other for other in views if other != name] or ["raw"]
        if remaining != views and not method_needs_view:
            changes[f"no-{name}-view"] = {"views": "+".join(remaining)}
    return changes
