"""What the search asks of anything that learns from the splits of one dataset."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import torch

from gsp_tune.data.splits import Splits
from gsp_tune.methods.metrics import score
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
    metric: str = "accuracy"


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

    def validate(self) -> dict[str, list[float]]:
        """Accuracy and the problem's metric, each for every split; none without validation."""
        splits = self.problem.splits
        if not splits.can_validate:
            return {}
        items = np.unique(np.concatenate(splits.val))
        predictions = self.probabilities(items).argmax(-1)
        own = zip(predictions, splits.val, strict=True)
        return validation_scores(
            self.problem.metric, splits, [row[np.searchsorted(items, val)] for row, val in own]
        )


def validation_scores(
    metric: str, splits: Splits, predictions: list[np.ndarray]
) -> dict[str, list[float]]:
    """From each split's predictions for its own validation items."""
    pairs = [(splits.labels[val], p) for val, p in zip(splits.val, predictions, strict=True)]
    return {name: [score(name, *pair) for pair in pairs] for name in ("accuracy", metric)}
