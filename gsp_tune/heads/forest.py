"""A forest, for columns that are measurements and of which only some matter."""

import numpy as np
import torch
from torch import Tensor

from gsp_tune.heads.base import Head

TREES, MOST_LEAVES = 64, 1024
# A model stores its leaves, so each has to stand for several items and not give one away.
LEAST_PER_LEAF = 3
# Added to every class's share, since a class that no leaf has seen is not impossible.
SMOOTHING = 0.02
# An item this many standard deviations from a threshold is about three quarters on its side.
SOFTNESS = 0.05
ITEMS_AT_ONCE = 2048


class Forest(Head):
    """scikit-learn's extremely randomised trees, on the views' own columns."""

    trains = False
    keeps_columns = True
    holds_rows = False

    roots: Tensor
    columns: Tensor
    thresholds: Tensor
    branches: Tensor
    """nodes × 2: the next node below the threshold, and above it. A leaf leads to itself."""
    shares: Tensor
    depth: Tensor

    def fit(self, z: Tensor, labels: Tensor) -> None:
        from sklearn.ensemble import ExtraTreesClassifier  # Most workers never need it.

        forest = ExtraTreesClassifier(
            TREES, min_samples_leaf=LEAST_PER_LEAF, max_leaf_nodes=MOST_LEAVES, random_state=0
        ).fit(z.cpu().numpy(), labels.cpu().numpy())
        trees = [estimator.tree_ for estimator in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        branches = np.concatenate([np.c_[t.children_left, t.children_right] for t in trees])
        is_leaf = branches[:, 0] < 0
        branches += np.repeat(roots, sizes)[:, None]
        branches[is_leaf] = np.flatnonzero(is_leaf)[:, None]
        shares = np.zeros((len(branches), self.n_classes), np.float32)
        shares[:, forest.classes_] = np.concatenate([tree.value[:, 0] for tree in trees])
        thresholds = np.concatenate([tree.threshold for tree in trees]).astype(np.float32)
        learned = {
            "roots": roots,
            "columns": np.concatenate([tree.feature for tree in trees]).clip(0),
            "thresholds": np.where(is_leaf, np.float32(np.inf), thresholds),
            "branches": branches,
            "shares": shares * is_leaf[:, None],
            "depth": np.array(max(tree.max_depth for tree in trees)),
        }
        for name, array in learned.items():
            self.register_buffer(name, torch.as_tensor(array, device=z.device))

    def scores(self, z: Tensor) -> Tensor:
        return torch.cat([self._mean_shares(rows) for rows in z.split(ITEMS_AT_ONCE)]).log()

    def _mean_shares(self, z: Tensor) -> Tensor:
        """A tree counts less where an item is near a threshold, which gives a prompt a gradient."""
        nodes = self.roots.expand(len(z), -1)
        sureness = z.new_zeros(nodes.shape)
        for _ in range(int(self.depth)):
            margins = z.gather(1, self.columns[nodes]) - self.thresholds[nodes]
            sureness = sureness + torch.nn.functional.logsigmoid(margins.abs() / SOFTNESS)
            nodes = self.branches[nodes, (margins > 0).long()]
        return (sureness.softmax(1)[..., None] * self.shares[nodes]).sum(1) + SMOOTHING
