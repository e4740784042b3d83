"""A head for a few labels a class, which unlabelled items then adjust."""

import copy
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import softmax
from torch import Tensor

from gsp_tune.data.features import unit_rows
from gsp_tune.heads.linear import Linear
from gsp_tune.models.prototypes import class_means

# In a refinement a class's unlabelled items count 1 together, and each label counts this much.
# With many labels the trained head therefore stays nearly as it is.
TRUST_PER_LABEL = 0.25
# A head that has not trained holds only the class means, however many labels they came from.
TRUST_IN_MEANS = 0.5


class Prototypes(Linear):
    """A linear classifier that starts at each class's mean, and trains with the prompt."""

    refines = True
    usual_temperature = 2.5  # One label a class needs about this much on the benchmarks.
    stackable = True

    def fit(self, z: Tensor, labels: Tensor) -> None:
        self.weight.copy_(F.normalize(class_means(z, labels, self.n_classes), dim=-1).T)

    def refined(self, z: Tensor, label_counts: np.ndarray | None, rounds: int) -> Self:
        trust: Any = TRUST_IN_MEANS
        if label_counts is not None:
            trust = TRUST_PER_LABEL * label_counts.astype(np.float32)[:, None]
        # In a pack, the weights have a leading axis of its members, and so may the embeddings.
        weights = self.weight.view(-1, self.width, self.n_classes)
        by_member = (
            tensor.detach().expand(len(weights), -1, -1).cpu().numpy()
            for tensor in (z, weights, self.bias)
        )
        with np.errstate(all="ignore"):  # A member that has diverged is NaN throughout.
            moved = [
                soft_k_means(rows, weight.T, trust, rounds, bias.T).T
                for rows, weight, bias in zip(*by_member, strict=True)
            ]
        head = copy.deepcopy(self)
        head.weight.data = torch.from_numpy(np.stack(moved)).to(z).reshape(self.weight.shape)
        return head


def soft_k_means(
    z: np.ndarray,
    anchors: np.ndarray,
    trust: np.ndarray | float,
    rounds: int,
    bias: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Soft k-means on the sphere, which starts at `anchors` (classes × width) and stays near them.

    Each round assigns all rows of `z` by softmax(prototype · z + bias). A prototype then points
    along its rows' unit mean plus `trust` times its unit anchor, and keeps its anchor's length.
    """
    lengths = np.linalg.norm(anchors, axis=1, keepdims=True)
    pull = trust * unit_rows(anchors)
    prototypes = anchors
    for _ in range(rounds):
        shares = softmax(prototypes @ z.T + bias, axis=0)
        prototypes = lengths * unit_rows(unit_rows(shares @ z) + pull)
    return prototypes
