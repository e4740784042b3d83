"""The configurations that a winner is tested beside."""

from collections.abc import Collection
from typing import Any

from gsp_tune.config.settings import BASELINES
from gsp_tune.config.trial import CORE_KEYS, Config


def controls_of(winner: Config, wanted: Collection[str]) -> dict[str, Config]:
    """The wanted controls that apply, by role. `majority` has no configuration."""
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
    for view in views if views != ["raw"] else ():
        if view != "encoded" or not winner.method_class.needs_encoder():
            changes[f"no-{view}-view"] = {"views": "+".join(v for v in views if v != view) or "raw"}
    changes |= {method: {"method": method} for method in BASELINES}
    roles = [role for role in changes if role in wanted and winner.preset is None]
    return {role: winner.changed(changes[role]) for role in roles}
