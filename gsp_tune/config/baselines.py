"""The simple baselines. Each is a short list of ordinary configurations, for validation to pick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Baseline:
    """A space names it as its `method`, and every sweep fits it as a control."""

    description: str
    shared: Mapping[str, Any]
    """The keys that all of its candidates have."""
    differing: Sequence[Mapping[str, Any]]
    """Each candidate's other keys. A tie goes to the earlier one."""
    by_log_loss: bool = False
    """Whether the least log loss picks the candidate, in place of the search's metric."""


UNTRAINED = {"method": "no-prompt", "epochs": 0}

BASELINES = {
    "propagate": Baseline(
        "No encoder and no training: the nearest class prototype on smoothed features.",
        UNTRAINED | {"features": "rarity", "head": "prototypes", "components": 100},
        [
            {"views": views, "hops": hops, "refinements": refinements}
            for views, hops in [
                ("propagated", 2),
                ("propagated", 10),
                ("propagated", 0),
                ("size", 0),
            ]
            for refinements in (0, 10)
        ],
    ),
    "logistic": Baseline(
        "No encoder and no prompt: scikit-learn's logistic regression on smoothed features.",
        UNTRAINED | {"features": "standardised", "head": "logistic"},
        [{"views": "smoothed", "hops": 2}, {"views": "raw"}, {"views": "raw+neighbours+structure"}],
        by_log_loss=True,  # Accuracy barely sees a rare class.
    ),
}
"""By name. Where one validates better than a sweep's winner, its model is the one that predicts."""
