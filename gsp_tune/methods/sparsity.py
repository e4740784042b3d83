"""Sparsity rules. A method keeps one beside its prompt, and training applies it after each step."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class L1:
    """λ‖p‖₁ on the method's parameter of that name, features or features × k.

    >>> L1("gate", lam=1.0).prox(torch.tensor([3.0, 0.5, -2.0]))
    tensor([ 2.,  0., -1.])
    """

    parameter: str
    lam: float

    def prox(self, y: Tensor) -> Tensor:
        """sign(y)·max(|y| − λ, 0), in y's shape. The paper's Eq. 11."""
        return y - y.clamp(-self.lam, self.lam)


class L21(L1):
    """λ‖P‖₂,₁ on a parameter of features × k, which zeroes whole rows.

    >>> L21("basis", lam=2.5).prox(torch.tensor([[3.0, 4.0], [1.0, 1.0]])).tolist()
    [[1.5, 2.0], [0.0, 0.0]]
    """

    def prox(self, y: Tensor) -> Tensor:
        """Each row shortened by λ, or zeroed if no longer than λ. The paper's Eq. 14."""
        length = torch.linalg.vector_norm(y, dim=-1, keepdim=True)
        return y * (1 - self.lam / length).clamp_min(0) if self.lam else y
