"""Predictions smoothed over the graph, and training labels spread with them."""

from collections.abc import Sequence

import numpy as np
import torch

from gsp_tune.config.trial import Views
from gsp_tune.data.graph import UNLABELLED, Graph
from gsp_tune.data.splits import Splits
from gsp_tune.models.layers import GCN
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.runtime import CPU
from gsp_tune.training.fixed_views import diffused

HOPS = 10
# So that a node which no label reaches keeps the head's answer, also at `spreading: 1`.
LEAST_OWN_SHARE = 1e-6


def training_labels(splits: Splits, split: int) -> np.ndarray:
    """A class for every item that the split trains on, and `UNLABELLED` for all others."""
    found = np.full(len(splits.labels), UNLABELLED, np.int16)
    found[splits.train[split]] = splits.labels[splits.train[split]]
    return found


def spread(
    probabilities: np.ndarray,
    seeds: Sequence[np.ndarray],
    graph: Graph,
    views: Views,
    class_shares: np.ndarray | None = None,
) -> np.ndarray:
    """models × nodes × classes, to the same. Each model's `seeds` are a class for every node, or
    `UNLABELLED`. Together they weigh `spreading`, and all nodes' predictions the rest.

    Each label weighs the same, unless `class_shares` says how much each class's weigh together.
    """
    assert views.diffusion
    operator, share = Matrix(GCN.operators(graph.adjacency), CPU), views.spreading or 0
    start = max(1 - share, LEAST_OWN_SHARE) * probabilities.swapaxes(0, 1)
    for model, labels in enumerate(seeds):
        if len(known := np.flatnonzero(labels != UNLABELLED)):
            classes, each = labels[known], 1 / len(known)
            if class_shares is not None:
                each = class_shares[classes] / np.bincount(classes)[classes]
            start[known, model, classes] += share * len(labels) * each
    flat = torch.from_numpy(start.reshape(graph.n_nodes, -1))
    found = diffused(operator, flat, 1 - views.diffusion, HOPS).numpy().reshape(start.shape)
    return (found / found.sum(-1, keepdims=True)).swapaxes(0, 1)
