"""Class prototypes, which several heads and methods classify by."""

import torch
from torch import Tensor

SHARPNESS = 10
"""A prototype's logit is this times a cosine."""


def class_means(z: Tensor, labels: Tensor, n_classes: int) -> Tensor:
    """Returns the mean row of each class, or zeros for a class without any."""
    classes = torch.arange(n_classes, device=z.device)[:, None]
    members = (labels.unsqueeze(-2) == classes).to(z.dtype)
    return members @ z / members.sum(-1, keepdim=True).clamp_min(1)
