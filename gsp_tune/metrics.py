"""What is measured of a trial. Workers compute it without importing scikit-learn."""

from typing import Any

import numpy as np

METRIC_WORDS = {
    "accuracy": "accuracy",
    "balanced-accuracy": "balanced accuracy",
    "macro-f1": "macro-F1",
    "roc-auc": "ROC AUC",
}
CALIBRATION_BINS = 10
NORMAL_95 = 1.959964
"""How many standard errors a 95% interval reaches to each side."""


def column(part: str, metric: str) -> str:
    """Such as `val_macro_f1`: the figure's name in tables and in MLflow."""
    return f"{part}_{metric.replace('-', '_')}"


def validation_scores(
    metric: str, splits: Any, answers: list[np.ndarray]
) -> dict[str, list[float]]:
    """Accuracy and `metric` for each of the `Splits`, from its validation items × classes."""
    pairs = [(splits.labels[val], own) for val, own in zip(splits.val, answers, strict=True)]
    return {name: [score(name, *pair) for pair in pairs] for name in ("accuracy", metric)}


def score(metric: str, labels: np.ndarray, predictions: np.ndarray) -> float:
    """From a class for each item, or from items × classes of scores, which ROC AUC needs.

    Macro-F1 averages over the classes in either, and the others over those among `labels`.
    """
    if metric == "roc-auc":
        return float(auc_credit(labels, predictions).mean())
    predictions = predictions.argmax(1) if predictions.ndim == 2 else predictions
    correct = predictions == labels
    if metric == "accuracy":
        return float(correct.mean())
    if metric == "balanced-accuracy":
        return float((correct * class_weights(labels)).mean())
    appearances = np.bincount(np.r_[labels, predictions])
    hits = np.bincount(labels[correct], minlength=len(appearances))
    return float(np.mean(2 * hits[appearances > 0] / appearances[appearances > 0]))


def auc_credit(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each item, a number whose mean is the ROC AUC of each class against the rest, averaged
    over the classes, and whose variance gives DeLong's standard error. With one class it is a half.
    """
    if len(classes := np.unique(labels)) < 2:
        return np.full(len(labels), 0.5)
    credit = np.zeros(len(labels))
    # Of two classes' scores, one says it all.
    for own in (classes := classes[:1] if len(classes) == scores.shape[1] == 2 else classes):
        inside = labels == own
        values = scores[:, own] if own < scores.shape[1] else np.zeros(len(labels))
        placed = np.empty(len(labels))
        placed[inside] = _share_below(values[~inside], values[inside])
        placed[~inside] = 1 - _share_below(values[inside], values[~inside])
        area = placed[inside].mean()
        credit += area + (placed - area) / np.where(inside, inside.mean(), 1 - inside.mean())
    return credit / len(classes)


def _share_below(others: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A tie counts half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return below / (2 * len(others))


def recalls(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """By class, the share of its items that were found; NaN for one without any. `predictions`
    may have a leading axis of splits."""
    counts, found = np.bincount(labels), np.atleast_2d(predictions == labels).mean(0)
    return np.bincount(labels, found) / np.where(counts, counts, np.nan)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """How far the predicted class's score is from being right that often: the mean over items of
    that gap within each tenth of the scores (the expected calibration error)."""
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(bins))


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
