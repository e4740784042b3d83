"""What is measured of a trial. Workers compute it without importing scikit-learn."""

from typing import Any

import numpy as np

METRIC_WORDS = {
    "accuracy": "accuracy",
    "balanced-accuracy": "balanced accuracy",
    "macro-f1": "macro-F1",
}


def column(part: str, metric: str) -> str:
    """Such as `val_macro_f1`: the figure's name in tables and in MLflow."""
    return f"{part}_{metric.replace('-', '_')}"


def validation_scores(
    metric: str, splits: Any, answers: list[np.ndarray]
) -> dict[str, list[float]]:
    """Accuracy and `metric` for each of the `Splits`, from its answers for its validation items."""
    pairs = [(splits.labels[val], own) for val, own in zip(splits.val, answers, strict=True)]
    return {name: [score(name, *pair) for pair in pairs] for name in ("accuracy", metric)}


def score(metric: str, labels: np.ndarray, predictions: np.ndarray) -> float:
    """Balanced accuracy averages over the classes among `labels`, macro-F1 over those in either."""
    correct = predictions == labels
    if metric == "accuracy":
        return float(correct.mean())
    if metric == "balanced-accuracy":
        return float((correct * class_weights(labels)).mean())
    appearances = np.bincount(np.r_[labels, predictions])
    hits = np.bincount(labels[correct], minlength=len(appearances))
    return float(np.mean(2 * hits[appearances > 0] / appearances[appearances > 0]))


def class_weights(labels: np.ndarray) -> np.ndarray:
    """For each item, the weight under which every class counts alike. Their mean is one."""
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def sparsity_of(untouched: np.ndarray) -> float:
    """The mean share, from splits × features. Rounded, so that equal counts tie."""
    return round(float(untouched.mean()), 12)


def overlap_of(untouched: np.ndarray) -> tuple[float, float] | None:
    """Of the features that one split's prompt selects, the share that another's selects too; and
    that share for random choices of the same sizes. None where no two splits could share one."""
    selected = (~untouched).astype(float)
    sizes, others = selected.sum(1), ~np.eye(len(selected), dtype=bool)
    if not (total := sizes.sum() * (len(selected) - 1)):
        return None
    shared, expected = selected @ selected.T, np.outer(sizes, sizes) / selected.shape[1]
    return float(shared[others].sum() / total), float(expected[others].sum() / total)
