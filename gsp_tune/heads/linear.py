"""The head that the paper uses, and that the other bundled heads start differently."""

from typing import Any

import torch
from torch import Tensor, nn

from gsp_tune.heads.base import Head
from gsp_tune.models.layers import linear_weight


class Linear(Head):
    """A linear classifier that starts at random, and trains with the prompt."""

    holds_rows = False
    stackable = True

    def __init__(self, options: Any, width: int, n_classes: int) -> None:
        super().__init__(options, width, n_classes)
        self.weight = linear_weight(width, n_classes)
        self.bias = nn.Parameter(torch.zeros(1, n_classes))

    def scores(self, z: Tensor) -> Tensor:
        return z @ self.weight + self.bias
