"""What the search asks of anything that learns from the splits of one dataset."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import torch

from gsp_tune.data.splits import Splits
from gsp_tune.models.field import Reader
from gsp_tune.models.runtime import CPU
from gsp_tune.storage import Bundle


@dataclass(frozen=True)
class Problem:
    reader: Reader
    splits: Splits
    encoder: Bundle | None = None
    projection: np.ndarray | None = None
    device: torch.device = field(default=CPU)


class Learner(ABC):
    """One model per split."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.curves: dict[str, list[float]] = {}
        """`epoch`, and `loss` and `sparsity` at those epochs as means over the splits."""

    @abstractmethod
    def train_until(self, epoch: int) -> None: ...

    @abstractmethod
    def probabilities(self, items: np.ndarray) -> np.ndarray:
        """splits × items × classes."""

    @abstractmethod
    def weights(self, split: int) -> dict[str, np.ndarray]:
        """What the split learned."""

    def sparsity(self) -> float | None:
        return None

    def prompt_arrays(self) -> dict[str, np.ndarray]:
        """`prompts`, splits × features × k, and `added`, what the first adds to a few nodes."""
        return {}

    def validate(self) -> list[float]:
        """Each split's accuracy on its validation items; empty if there are none."""
        splits = self.problem.splits
        if not splits.can_validate:
            return []
        items = np.unique(np.concatenate(splits.val))
        correct = self.probabilities(items).argmax(-1) == splits.labels[items]
        return [
            float(row[np.searchsorted(items, own)].mean())
            for row, own in zip(correct, splits.val, strict=True)
        ]
