"""Proximal operators: argmin_z ½‖z − y‖² + λ·penalty(z)."""

import torch
from torch import Tensor


def soft_threshold(y: Tensor, lam: float) -> Tensor:
    """For ‖z‖₁: sign(y)·max(|y| − λ, 0). The paper's Eq. 11."""
    return y - y.clamp(-lam, lam)


def shrink_rows(y: Tensor, lam: float) -> Tensor:
    """For ‖Z‖₂,₁: each row shortened by λ, or zeroed if no longer than λ. The paper's Eq. 14."""
    if lam == 0:
        return y
    length = torch.linalg.vector_norm(y, dim=-1, keepdim=True)
    return y * (1 - lam / length).clamp_min(0)
