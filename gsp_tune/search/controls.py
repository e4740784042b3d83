"""The configurations that a winner is tested beside."""

from collections.abc import Collection
from typing import Any

from gsp_tune.config import Config

# A part's role, the key that switches it, and the value that switches it off.
SWITCHES = {
    "linear-head": ("head", "linear"),
    "no-refinement": ("refinements", 0),
    "no-whitening": ("whitening", 0.0),
    "mean-pooling": ("pooling", "mean"),
    "one-layer": ("layers", 1),
}


def controls_of(winner: Config, wanted: Collection[str]) -> dict[str, Config]:
    """The wanted controls that apply, by role. `majority` has no configuration."""
    method, values, views = winner.method_class, winner.values, winner.view_names
    changes: dict[str, dict[str, Any]] = {}
    if "lam" in values:
        changes["dense"] = {"lam": 0.0}
    if method.has_prompt:
        changes["no-prompt"] = {"method": "no-prompt"}
    if method.pretrained and winner.pretrain.objective != "none":
        changes["random-encoder"] = {"pretrain.objective": "none"}
    if winner.features in ("weighted", "tfidf"):
        changes["no-weighting"] = {"features": "raw"}
    for role, (key, off) in SWITCHES.items():
        if values.get(key, off) != off:
            changes[role] = {key: off}
    for view in views if views != ["raw"] else ():
        changes[f"no-{view}-view"] = {"views": "+".join(v for v in views if v != view) or "raw"}
    if method.uses_encoder:
        changes["propagate"] = {"method": "propagate"}
    return {role: winner.changed(change) for role, change in changes.items() if role in wanted}
