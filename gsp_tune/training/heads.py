"""Where the head on the views starts: at the class means, or solved on the training labels."""

import warnings

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.data.graph import UNLABELLED
from gsp_tune.methods.base import Method
from gsp_tune.models.prototypes import SHARPNESS, class_means

SOLVED = ("logistic", "kernel")
"""Heads that are fitted before the first epoch, and held still while the prompt trains."""
# Their penalty is on the summed loss, so that it weighs less as the labels grow. It also keeps
# them from the small axes, of which they can therefore have more.
SOLVED_COMPONENTS, INVERSE_PENALTY = 128, 10 / SHARPNESS**2
LANDMARKS, KERNEL_GAMMA = 128, 0.5
MOST_SOLVER_STEPS = 2000
NOT_CONVERGED = (
    "The logistic regression of the head stopped before it had converged, so it may be less "
    "accurate than it could be."
)


def start_head(method: Method, kind: str, z: Tensor, labels: Tensor, copies: int) -> bool:
    """From the training items' embeddings and classes; in a stack, of `copies` of its splits.

    Returns False if a solver stopped before it had converged.
    """
    if kind == "prototypes":
        method.head.copy_(F.normalize(class_means(z, labels, method.sizes.classes), dim=-1).mT)
    elif kind in SOLVED:
        rows, known = z.reshape(-1, *z.shape[-2:]).cpu().numpy(), labels.cpu().numpy()
        splits = list(zip(rows, np.atleast_2d(known), strict=True))[: len(rows) // copies]
        solutions = [_logistic(*split, method.sizes.classes) for split in splits]
        solved = np.stack([weights for weights, _ in solutions] * copies)
        method.head.copy_(z.new_tensor(solved[:, :-1]).view_as(method.head))
        method.head_bias.copy_(z.new_tensor(solved[:, -1:]).view_as(method.head_bias))
        return all(converged for _, converged in solutions)
    return True


def _logistic(z: np.ndarray, labels: np.ndarray, n_classes: int) -> tuple[np.ndarray, bool]:
    """The weights above the biases, (width + 1) × classes, and whether they have converged."""
    # Here, since most workers never need it.
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    known = labels != UNLABELLED
    # Its only other warning is that one label a class looks like a regression.
    with warnings.catch_warnings(record=True, action="always") as warned:
        solver = LogisticRegression(C=INVERSE_PENALTY, max_iter=MOST_SOLVER_STEPS)
        fitted = solver.fit(z[known], labels[known])
    converged = not any(warning.category is ConvergenceWarning for warning in warned)
    found = np.c_[fitted.coef_, fitted.intercept_].T
    solved = np.zeros((len(found), n_classes), np.float32)
    solved[-1] = -1e4  # For a class without a label.
    solved[:, fitted.classes_] = found if found.shape[1] > 1 else found * [-0.5, 0.5]
    return solved, converged


class Kernel(nn.Module):
    """Features whose products approximate exp(−γ‖a − b‖²), by way of some landmarks (Nyström).
    A linear head on them has curved boundaries."""

    landmarks: Tensor
    whitener: Tensor

    def __init__(self, width: int, device: torch.device) -> None:
        super().__init__()
        self.register_buffer("landmarks", torch.zeros(LANDMARKS, width, device=device))
        self.register_buffer("whitener", torch.zeros(LANDMARKS, LANDMARKS, device=device))

    def fit(self, landmarks: Tensor) -> None:
        """At most `LANDMARKS` rows."""
        count = len(landmarks)
        self.landmarks[:count] = landmarks
        values, vectors = torch.linalg.eigh(self._similarity(landmarks)[:, :count].double())
        self.whitener[:count, :count] = vectors / (values.clamp_min(0) + 1e-4).sqrt()

    def forward(self, rows: Tensor) -> Tensor:
        """… × width, to … × `LANDMARKS`."""
        return self._similarity(rows) @ self.whitener

    def _similarity(self, rows: Tensor) -> Tensor:
        squares = rows.square().sum(-1, keepdim=True) + self.landmarks.square().sum(-1)
        return (-KERNEL_GAMMA * (squares - 2 * rows @ self.landmarks.T).clamp_min(0)).exp()
