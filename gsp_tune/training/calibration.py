"""Calibrates scores with a temperature that is fitted on held-out predictions.

Under it, a score of 0.8 is right about 80% of the time. It changes no predicted class.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import softmax

from gsp_tune.data.splits import FOLDS, Splits, folds_of
from gsp_tune.metrics import calibration_error, recalls, validation_scores

# The fit adds DOUBT / classes made-up errors, so that a few correct answers cannot make it certain.
# It adds more where there are fewer classes, since more answers are then correct by luck.
DOUBT = 8
# A temperature is a single number, so this many predictions and items determine it well enough.
MOST_PREDICTIONS, ENOUGH_HELD_OUT = 5000, 200
# These bound what each trial stores to 400 kB, and still tell accuracy to about a point.
MOST_KEPT_PREDICTIONS, MOST_KEPT_SCORES = 10_000, 200_000
COLDEST, HOTTEST = 0.02, 100.0


@dataclass(frozen=True)
class HeldOut:
    """Each split's `probabilities` for its validation items, items × classes."""

    splits: Splits
    probabilities: list[np.ndarray]

    @classmethod
    def of_kept(cls, splits: Splits, scores: np.ndarray) -> "HeldOut":
        """Reverses `kept`, for the predictions that were kept."""
        places = kept_predictions(splits)
        ends = np.searchsorted(places, np.cumsum([len(items) for items in splits.val])[:-1])
        val = np.split(np.concatenate(splits.val)[places], ends)
        return cls(replace(splits, val=val), np.split(softmax(scores.astype(np.float32), 1), ends))

    @property
    def distinct(self) -> int:
        """The number of different items that were predicted. Splits may share items."""
        return len(np.unique(np.concatenate(self.splits.val)))

    @cached_property
    def calibration(self) -> tuple[float, float]:
        """The temperature, and the log loss under it."""
        probabilities, labels = self._pooled
        return fit_temperature(probabilities, labels, self.distinct)

    def scores(self, metric: str) -> dict[str, list[float]]:
        """Returns accuracy and `metric`, each for every split."""
        return validation_scores(metric, self.splits, self.probabilities)

    def kept(self) -> np.ndarray:
        """Returns the scores that a trial keeps for the estimate, `kept_predictions` × classes.

        They are the logarithms of the calibrated scores, less the largest of each row. In that
        form, half precision does not change which class comes first.
        """
        logs = _logs(self._pooled[0][kept_predictions(self.splits)])
        logs = (logs - logs.max(1, keepdims=True)) / self.calibration[0]
        return logs.astype(np.float16)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns what an evaluation stores of these predictions."""
        probabilities, labels = self._pooled
        temperature, _ = self.calibration
        answers = probabilities.argmax(1)
        confidence = tempered(probabilities, temperature).max(1)
        return {
            "val_recall": recalls(labels, answers),
            "val_calibration_error": np.array(calibration_error(confidence, answers == labels)),
            "temperature": np.array(temperature),
        }

    @cached_property
    def _pooled(self) -> tuple[np.ndarray, np.ndarray]:
        labels = self.splits.labels[np.concatenate(self.splits.val)]
        return np.concatenate(self.probabilities), labels


@lru_cache(maxsize=8)
def kept_predictions(splits: Splits) -> np.ndarray:
    """Returns the places of the validation predictions that a trial keeps.

    The predictions are counted one split after another. Where there are too many, a trial keeps all
    those for a sample of the items.
    """
    items = np.concatenate(splits.val)
    distinct = np.random.default_rng(0).permutation(np.unique(items))
    share = min(MOST_KEPT_PREDICTIONS, MOST_KEPT_SCORES / splits.n_classes) / len(items)
    return np.flatnonzero(np.isin(items, distinct[: math.ceil(share * len(distinct))]))


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Raises … × classes to the power 1 / `temperature`, and makes each row sum to one again."""
    return softmax(_logs(probabilities) / np.float32(temperature), -1)


def answers_for_test(scores: np.ndarray, temperature: float, metric: str) -> dict[str, np.ndarray]:
    """Returns what an evaluation stores of the test set's scores, splits × items × classes."""
    arrays = {
        "predictions": scores.argmax(-1).astype(np.int32),
        "confidence": tempered(scores, temperature).max(-1),
    }
    return arrays | {"scores": scores} if metric == "roc-auc" else arrays


def fit_temperature(
    probabilities: np.ndarray, labels: np.ndarray, distinct: int
) -> tuple[float, float]:
    """Returns the temperature with the least log loss, and that loss.

    `probabilities` is predictions × classes, and the predictions are for `distinct` items.
    """
    n_classes = probabilities.shape[1]
    step = math.ceil(len(labels) / MOST_PREDICTIONS)
    labels = labels[::step]
    logs = _logs(probabilities[::step]).T.astype(float)  # classes × predictions
    logs -= logs.max(0)
    # A given validation set may have a class that no model knows. No temperature helps there.
    logs, labels = logs[:, labels < n_classes], labels[labels < n_classes]
    if not len(labels):
        return 1.0, 0.0
    # The made-up errors give this share of each label to the class that came second.
    doubt = DOUBT / (n_classes * distinct + 2 * DOUBT)
    runner_up = np.partition(logs, -2, axis=0)[-2]
    wanted = (1 - doubt) * logs[labels, np.arange(len(labels))].mean() + doubt * runner_up.mean()
    # The loss is convex in the sharpness, 1 / temperature, so bisection finds its minimum.
    low, high = 1 / HOTTEST, 1 / COLDEST
    for _ in range(10):
        sharpness = math.sqrt(low * high)
        shares = np.exp(sharpness * logs)
        totals = shares.sum(0)
        too_sharp = ((shares * logs).sum(0) / totals).mean() > wanted
        if too_sharp:
            high = sharpness
        else:
            low = sharpness
    return 1 / sharpness, float(np.log(totals).mean() - sharpness * wanted)


def with_held_out_folds(splits: Splits, seed: int) -> Splits:
    """Returns the splits for a refit that is to be calibrated.

    The first trains on every label outside the test set, and validates on none. Each of the others
    holds one fold out, on which the temperature is fitted.
    """
    whole, pool = splits.for_refit(), splits.pool
    if not len(pool):
        return whole
    members = [pool[splits.labels[pool] == c] for c in range(whole.n_classes)]
    count = min(len(splits.train), FOLDS, math.ceil(FOLDS * ENOUGH_HELD_OUT / len(pool)))
    folds = [fold for fold in folds_of(members, FOLDS, seed)[:count] if len(fold)]
    train = [pool, *(np.setdiff1d(pool, fold) for fold in folds)]
    return replace(whole, train=train, val=[pool[:0], *folds])


def _logs(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(np.finfo(np.float32).tiny))
