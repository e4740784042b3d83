"""Corrects how readily an ensemble answers a rare class.

Each member is regularised, and their mean hedges further, so a rare class seldom comes first. A
temperature cannot mend that, since it changes no answer. A tilt adds one multiple of the logarithm
of each class's share of the labels, so it does nothing where all classes have equally many.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from gsp_tune.metrics import item_weights

# The sharpness and the tilt are held towards 1 and 0 as if by this many items.
RESTRAINT = 1.0


def fit_tilt(
    scores: np.ndarray, labels: np.ndarray, label_counts: np.ndarray, metric: str
) -> np.ndarray:
    """Returns what to add to each class's log score, by the least log loss of held-out `scores`.

    `label_counts` are the labels that the members trained on. Under a metric that counts all
    classes alike, so does that loss.
    """
    counts = label_counts[: scores.shape[1]].clip(1)
    log_shares = np.log(counts / counts.max())
    is_known = labels < scores.shape[1]
    if not (log_shares.any() and is_known.any()):
        return np.zeros(scores.shape[1], np.float32)
    logs, labels = log_softmax(scores[is_known].astype(float), 1), labels[is_known]
    weights, truth = item_weights(labels, metric), np.eye(logs.shape[1])[labels]

    def loss_and_gradient(factors: np.ndarray) -> tuple[float, np.ndarray]:
        tilted = log_softmax(factors[0] * logs + factors[1] * log_shares, 1)
        errors, moved = weights[:, None] * (np.exp(tilted) - truth), factors - (1, 0)
        loss = RESTRAINT * moved @ moved / 2 - weights @ (truth * tilted).sum(1)
        return loss, RESTRAINT * moved + ((errors * logs).sum(), errors.sum(0) @ log_shares)

    bounds = [(0.5, None), (None, None)]
    sharpness, tilt = minimize(loss_and_gradient, (1, 0), jac=True, bounds=bounds).x
    return (tilt / sharpness * log_shares).astype(np.float32)


def tilted(probabilities: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """Applies a tilt to … × classes."""
    scaled = probabilities * np.exp(tilt)
    return scaled / scaled.sum(-1, keepdims=True)
