"""What is measured of a trial.

scikit-learn has these metrics, and the tests compare with it. They are written out here because it
takes a second to import on each worker, and its checks make each call many times slower.
"""

from typing import Any

import numpy as np

METRIC_WORDS = {
    "accuracy": "accuracy",
    "balanced-accuracy": "balanced accuracy",
    "macro-f1": "macro-F1",
    "roc-auc": "ROC AUC",
}
BY_CLASS = ("balanced-accuracy", "macro-f1")
"""The metrics which ask that a rare class is answered as readily as a common one."""
CALIBRATION_BINS = 10
NORMAL_95 = 1.959964
"""How many standard errors a 95% interval reaches to each side."""


def column(part: str, metric: str) -> str:
    """A figure's name in tables and in MLflow, such as `val_macro_f1`."""
    return f"{part}_{metric.replace('-', '_')}"


def validation_scores(
    metric: str, splits: Any, answers: list[np.ndarray]
) -> dict[str, list[float]]:
    """Accuracy and `metric` for each of the `Splits`, from its validation items × classes."""
    labels = [splits.labels[items] for items in splits.val]
    pairs = list(zip(labels, answers, strict=True))
    return {name: [score(name, *pair) for pair in pairs] for name in ("accuracy", metric)}


def score(metric: str, labels: np.ndarray, predictions: np.ndarray) -> float:
    """The metric's value. `predictions` is a class for each item, or items × classes of scores.

    ROC AUC needs scores. Macro-F1 averages over the classes that are labelled or predicted, and
    the other metrics over those that are labelled.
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
    """Each item's contribution to ROC AUC, taken for each class against the rest and averaged.

    The mean over the items is that ROC AUC, and their variance gives DeLong's standard error. With
    one class, every item gets a half.
    """
    classes = np.unique(labels)
    if len(classes) < 2:
        return np.full(len(labels), 0.5)
    if len(classes) == scores.shape[1] == 2:  # The second class's scores mirror the first's.
        classes = classes[:1]
    credit = np.zeros(len(labels))
    for label in classes:
        inside = labels == label
        values = scores[:, label] if label < scores.shape[1] else np.zeros(len(labels))
        # For each item, the share of those on the other side that it is rightly ranked against.
        placed = np.empty(len(labels))
        placed[inside] = _share_below(values[~inside], values[inside])
        placed[~inside] = 1 - _share_below(values[inside], values[~inside])
        area = placed[inside].mean()
        credit += area + (placed - area) / np.where(inside, inside.mean(), 1 - inside.mean())
    return credit / len(classes)


def _share_below(others: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the share of `others` below it. A tie counts half."""
    ordered = np.sort(others)
    below = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return below / (2 * len(others))


def recalls(labels: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """For each class, the share of its items that were predicted correctly; NaN if it has none.

    `predictions` may be splits × items, and the shares are then averaged over the splits.
    """
    counts = np.bincount(labels)
    correct = np.atleast_2d(predictions == labels).mean(0)
    return np.bincount(labels, correct) / np.where(counts, counts, np.nan)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The expected calibration error: the gap between confidence and accuracy within each tenth
    of the range of confidence, averaged over the items."""
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(bins))


def class_weights(labels: np.ndarray) -> np.ndarray:
    """For each item, the weight under which every class counts alike. Their mean is one."""
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def item_weights(labels: np.ndarray, metric: str) -> np.ndarray:
    """How much each item counts when scores are fitted for that metric. Their mean is one."""
    return class_weights(labels) if metric in BY_CLASS else np.ones(len(labels))


def sparsity_of(untouched: np.ndarray) -> float:
    """The share of features that the prompt leaves `untouched`, which is splits × features.

    It is rounded, so that equal counts give equal shares.
    """
    return round(float(untouched.mean()), 12)


def overlap_of(untouched: np.ndarray) -> tuple[float, float] | None:
    """How far the splits' prompts select the same features, and how far they would by chance.

    The first is the share of one split's selected features that another split selects too. The
    second is that share for random choices of the same sizes. It is None if there is only one
    split, or nothing is selected.
    """
    selected = (~untouched).astype(float)
    sizes = selected.sum(1)
    others = ~np.eye(len(selected), dtype=bool)
    total = sizes.sum() * (len(selected) - 1)
    if not total:
        return None
    shared, expected = selected @ selected.T, np.outer(sizes, sizes) / selected.shape[1]
    return float(shared[others].sum() / total), float(expected[others].sum() / total)
