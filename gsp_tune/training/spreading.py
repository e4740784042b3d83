"""Predictions smoothed over the graph, and known labels spread with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from gsp_tune.config.trial_keys import Views
from gsp_tune.data.graph import UNLABELLED, Graph
from gsp_tune.data.splits import Splits
from gsp_tune.models.runtime import CPU
from gsp_tune.training.place import scores_by_place
from gsp_tune.views.data import diffused, smoother_of

HOPS = 10
# So that a node which no label reaches keeps the head's answer, also at `spreading: 1`.
LEAST_OWN_SHARE = 1e-6


@dataclass(frozen=True)
class Seeds:
    """The labels that spread."""

    labels: Sequence[np.ndarray]
    """For each model, a class or `UNLABELLED` for every node."""
    strength: float = 1.0
    """The share of the key `spreading` that they get."""
    class_shares: np.ndarray | None = None
    """How much each class's labels weigh together. Left at None, all labels weigh the same."""

    @classmethod
    def of_training(cls, splits: Splits) -> Self:
        """Returns each split's training labels, and no others."""
        labels = np.full((len(splits.train), len(splits.labels)), UNLABELLED, np.int16)
        for of_split, items in zip(labels, splits.train, strict=True):
            of_split[items] = splits.labels[items]
        return cls(list(labels))


def spread(
    probabilities: np.ndarray, seeds: Seeds | None, graph: Graph, views: Views
) -> np.ndarray:
    """Smooths models × nodes × classes over the graph.

    Together a model's seeds weigh `spreading`, and all nodes' predictions weigh the rest.
    """
    assert views.diffusion
    seeds = seeds or Seeds([])
    share = seeds.strength * (views.spreading or 0)
    if views.spread_by == "place":
        smoothed = _smoothed(probabilities.swapaxes(0, 1), graph, views.diffusion)
        for model, labels in enumerate(seeds.labels if share else ()):
            by_place = scores_by_place(graph, labels, probabilities.shape[-1])
            smoothed[model] += share * (by_place - smoothed[model])
        return smoothed
    start = max(1 - share, LEAST_OWN_SHARE) * probabilities.swapaxes(0, 1)
    for model, labels in enumerate(seeds.labels):
        if len(known := np.flatnonzero(labels != UNLABELLED)):
            classes, weights = labels[known], 1 / len(known)
            if seeds.class_shares is not None:
                weights = seeds.class_shares[classes] / np.bincount(classes)[classes]
            start[known, model, classes] += share * len(labels) * weights
    return _smoothed(start, graph, views.diffusion)


def _smoothed(start: np.ndarray, graph: Graph, diffusion: float) -> np.ndarray:
    """Maps nodes × models × classes to models × nodes × classes, in rows that sum to one."""
    flat = torch.from_numpy(start.reshape(graph.n_nodes, -1))
    smoothed = diffused(smoother_of(graph, CPU), flat, 1 - diffusion, HOPS).numpy()
    smoothed = smoothed.reshape(start.shape)
    return (smoothed / smoothed.sum(-1, keepdims=True)).swapaxes(0, 1)
