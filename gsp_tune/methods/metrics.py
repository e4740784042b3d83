"""The measures that a search can maximise. Workers compute them without importing scikit-learn."""

import numpy as np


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
