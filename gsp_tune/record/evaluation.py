"""One role of a cell, on validation and on the sealed test set."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from gsp_tune.metrics import (
    METRIC_WORDS,
    auc_credit,
    calibration_error,
    class_weights,
    column,
    recalls,
    score,
)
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
    """`test_labels`, and where there are any: `predictions` and their calibrated `confidence`
    (splits × test items), under ROC AUC all `scores`, `val_recall`, `val_calibration_error`,
    `temperature`, `prompts` (splits × features × k), `added` (nodes × features), and each split's
    weights."""

    @classmethod
    def read(cls, path: Path) -> "Evaluation | None":
        """None if it is lost or damaged. The next run of the sweep computes it again."""
        if (bundle := Bundle.cached(path, "evaluation")) is None:
            return None
        return cls(
            outcome=Outcome(**bundle.meta.pop("outcome")), arrays=bundle.arrays, **bundle.meta
        )

    def write(self, path: Path) -> None:
        """Writes the file whole or not at all."""
        meta = vars(self) | {"outcome": vars(self.outcome)}
        Bundle("evaluation", meta.pop("arrays"), meta).write(path)

    @property
    def is_tested(self) -> bool:
        """Whether there was a test set."""
        return "predictions" in self.arrays

    @property
    def compared_in(self) -> str:
        """What paired differences are in. Macro-F1 is no mean over items, so it has none."""
        return "balanced-accuracy" if self.outcome.metric == "macro-f1" else self.outcome.metric

    def credit(self, metric: str = "accuracy") -> np.ndarray:
        """splits × test items, whose mean is the accuracy, the balanced accuracy or ROC AUC."""
        labels = self.arrays["test_labels"]
        if metric == "roc-auc":
            return np.stack([auc_credit(labels, scores) for scores in self.arrays["scores"]])
        correct = (self.arrays["predictions"] == labels).astype(np.int8)
        return correct if metric == "accuracy" else correct * class_weights(labels)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The figures that could be measured, by their names in tables."""
        figures, arrays = self.outcome.measured, self.arrays
        if "val_calibration_error" in arrays:
            figures["val_calibration_error"] = arrays["val_calibration_error"].item()
        if not self.is_tested:
            return figures
        for metric in METRIC_WORDS:
            by_split = arrays.get("scores" if metric == "roc-auc" else "predictions", ())
            if scored := [score(metric, arrays["test_labels"], split) for split in by_split]:
                figures[column("test", metric)] = fmean(scored)
        if "confidence" in arrays:
            errors = map(calibration_error, arrays["confidence"], self.credit())
            figures["test_calibration_error"] = fmean(errors)
        return figures | {"test_accuracy_std": float(self.credit().mean(1).std())}

    @cached_property
    def recalls(self) -> dict[str, np.ndarray]:
        """Each class's recall, under `val` and `test` if measured. It is NaN without any item."""
        by_set = {"val": self.arrays["val_recall"]} if "val_recall" in self.arrays else {}
        if self.is_tested:
            by_set["test"] = recalls(self.arrays["test_labels"], self.arrays["predictions"])
        return by_set
