"""One role of a cell, on validation and on the sealed test set."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from gsp_tune.metrics import METRIC_WORDS, class_weights, column, score
from gsp_tune.record.outcome import Outcome
from gsp_tune.storage import Bundle


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A file of `evaluations/`."""

    values: dict[str, Any]
    outcome: Outcome
    encoder: str
    ended: float
    arrays: dict[str, np.ndarray]
    """`test_labels`, and where there are any: `predictions` (splits × test items), `prompts`
    (splits × features × k), `added` (nodes × features), and each split's weights."""

    @classmethod
    def read(cls, path: Path) -> "Evaluation | None":
        """None if it is lost or damaged. The next run of the sweep computes it again."""
        if (bundle := Bundle.cached(path, "evaluation")) is None:
            return None
        return cls(
            outcome=Outcome(**bundle.meta.pop("outcome")), arrays=bundle.arrays, **bundle.meta
        )

    def write(self, path: Path) -> None:
        """Whole or not at all."""
        meta = vars(self) | {"outcome": vars(self.outcome)}
        Bundle("evaluation", meta.pop("arrays"), meta).write(path)

    @property
    def is_tested(self) -> bool:
        """Whether there was a test set."""
        return "predictions" in self.arrays

    @property
    def compared_in(self) -> str:
        """What paired differences are in. Macro-F1 is no mean over items, so it has none."""
        return "accuracy" if self.outcome.metric == "accuracy" else "balanced-accuracy"

    def credit(self, metric: str = "accuracy") -> np.ndarray:
        """splits × test items, whose mean is the accuracy, or the balanced accuracy."""
        labels = self.arrays["test_labels"]
        correct = (self.arrays["predictions"] == labels).astype(np.int8)
        return correct if metric == "accuracy" else correct * class_weights(labels)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Those that could be measured, by their names in tables."""
        if not self.is_tested:
            return self.outcome.measured
        labels, answers = self.arrays["test_labels"], self.arrays["predictions"]
        tested = {
            column("test", m): fmean(score(m, labels, a) for a in answers) for m in METRIC_WORDS
        }
        spread = float(self.credit().mean(1).std())
        return self.outcome.measured | tested | {"test_accuracy_std": spread}
