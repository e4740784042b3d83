"""Columns that let a linear head draw curved boundaries."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

LANDMARKS, KERNEL_GAMMA = 128, 0.5


class Kernel(nn.Module):
    """Features whose products approximate exp(−γ‖a − b‖²), by way of some landmarks (Nyström)."""

    landmarks: Tensor
    whitener: Tensor

    def __init__(self, width: int, device: torch.device) -> None:
        super().__init__()
        self.register_buffer("landmarks", torch.zeros(LANDMARKS, width, device=device))
        self.register_buffer("whitener", torch.zeros(LANDMARKS, LANDMARKS, device=device))

    def fit(self, landmarks: Tensor) -> None:
        """Takes at most `LANDMARKS` rows as its landmarks."""
        count = len(landmarks)
        self.landmarks[:count] = landmarks
        values, vectors = torch.linalg.eigh(self._similarity(landmarks)[:, :count].double())
        self.whitener[:count, :count] = vectors / (values.clamp_min(0) + 1e-4).sqrt()

    def forward(self, rows: Tensor) -> Tensor:
        """Maps … × width to … × `LANDMARKS`."""
        return self._similarity(rows) @ self.whitener

    def _similarity(self, rows: Tensor) -> Tensor:
        squares = rows.square().sum(-1, keepdim=True) + self.landmarks.square().sum(-1)
        return (-KERNEL_GAMMA * (squares - 2 * rows @ self.landmarks.T).clamp_min(0)).exp()


def invented_landmarks(variances: Tensor, unit_rows: bool) -> Tensor:
    """Random points that vary along each axis as the data does.

    A model stores its landmarks, so real rows in their place would give the user's data away.
    """
    draws = np.random.default_rng(0).normal(size=(LANDMARKS, len(variances)))
    points = (variances.new_tensor(draws) * variances.clamp_min(0).sqrt()).float()
    return F.normalize(points, dim=-1) if unit_rows else points
