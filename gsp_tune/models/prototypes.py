"""Class prototypes, and their refinement on unlabelled items."""

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from gsp_tune.data.features import unit_rows

SHARPNESS = 10
"""A prototype's logit is this times a cosine."""


def class_means(z: Tensor, labels: Tensor, n_classes: int) -> Tensor:
    """The mean row of each class; zero for a class without any. Also for a stack of splits."""
    classes = torch.arange(n_classes, device=z.device)[:, None]
    members = (labels.unsqueeze(-2) == classes).to(z.dtype)
    return members @ z / members.sum(-1, keepdim=True).clamp_min(1)


def refined(
    z: np.ndarray,
    anchors: np.ndarray,
    trust: np.ndarray | float,
    rounds: int,
    bias: np.ndarray | float = 0.0,
) -> np.ndarray:
    """Soft k-means on the sphere, from `anchors` (classes × width) and held near them.

    Each round assigns all rows of `z` by softmax(prototype · z + bias). A prototype then points
    along its rows' unit mean plus `trust` times its unit anchor, and keeps its anchor's length.
    """
    lengths, held = np.linalg.norm(anchors, axis=1, keepdims=True), trust * unit_rows(anchors)
    prototypes = anchors
    for _ in range(rounds):
        shares = softmax(prototypes @ z.T + bias, axis=0)
        prototypes = lengths * unit_rows(unit_rows(shares @ z) + held)
    return prototypes
