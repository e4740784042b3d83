"""How a fitted model will do on items that have no label, and how sure its scores may be."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, softmax

from gsp_tune.estimate import LEAST_SAMPLED, Estimate
from gsp_tune.inference.acceptance import acceptable_by
from gsp_tune.inference.luck import Luck, Questions
from gsp_tune.metrics import BY_CLASS, NORMAL_95
from gsp_tune.training.calibration import tempered

# Folds share their training labels, and another draw of labels would choose another model. So a
# held-out item tells less than one in a test set does. It counts for this much of one.
WORTH_OF_AN_ITEM = 0.75
# With a greater chance that meaningless labels would do as well, no claim is made to beat chance.
# It is below the usual 5% because cross-validation makes such luck likelier than it seems.
MOST_LUCK = 0.02
# Where that chance is this over the labels' worth, it is even odds that they show nothing. More
# labels need a smaller chance, since a real signal would stand out more among them.
EVEN_DOUBT = 0.6
# How far a poor figure may overrule the test against shuffled labels, as a factor on that chance.
MOST_OVERRULING = 20
# A small sample may be all of one class, and guessing is never that good.
MOST_CHANCE = 1 - 1e-6


@dataclass(frozen=True)
class Assessment:
    """An estimate, and what the same evidence says of the model's scores."""

    estimate: Estimate
    luck: Luck
    """The luck of having been chosen, which the estimate allows for."""
    doubt: float
    """The probability that the labels show nothing. That much of the estimate is chance, and that
    much of each score is its class's share."""

    @classmethod
    def of(
        cls, scores: np.ndarray, questions: Questions, luck: Luck, counts: np.ndarray, metric: str
    ) -> Self | None:
        """Assesses the chosen model by its kept `scores`. `counts` has its labels by class.

        Only labels that were not picked for labelling can judge it. It is None if those are few.
        """
        n_sampled = None
        if questions.is_chosen is not None:
            questions, scores = questions.sampled(scores)
            n_sampled = len(np.unique(questions.items))
            if n_sampled < LEAST_SAMPLED:
                return None
        seeming = questions.at_face_value(metric, scores)
        sample_counts = counts if n_sampled is None else questions.class_counts
        chance = min(_chance(sample_counts, metric), MOST_CHANCE)
        figure = min(max(seeming.figure - luck.figure, 0.0), 1.0)
        worth = _worth(questions.class_counts, metric)

        # The probability that meaningless labels would do as well.
        by_luck = float(ndtr(luck.evidence - seeming.evidence))
        # Beside a far commoner class, accuracy hardly shows whether a rare one is told apart.
        if metric != "accuracy" or counts.max() <= 2 * counts.min():
            by_figure = float(ndtr((chance - figure) * math.sqrt(worth / (chance * (1 - chance)))))
            by_luck = min(max(by_luck, by_figure), MOST_OVERRULING * by_luck)
        even_odds = EVEN_DOUBT / _worth(questions.class_counts, "balanced-accuracy")
        doubt = by_luck / (by_luck + even_odds)

        measurable = _measurable_share(counts, metric)
        value = figure * measurable if metric == "accuracy" else figure
        value = (1 - doubt) * value + doubt * chance

        low, _ = wilson(min(value, figure * measurable), worth)
        # A choice on half of the labels is worse than the real one, so some luck may be skill.
        _, high = wilson(max(value, figure, (figure + seeming.figure) / 2), worth)
        # A held-out item's class had a label fewer than it has in the model. With few labels that
        # counts: the mistakes may fall as fast as the square root of the labels grows.
        high = 1 - (1 - high) * math.sqrt(1 - 1 / max(counts[counts > 0].mean(), 2))
        if by_luck > MOST_LUCK:
            low = min(low, chance)
        estimate = Estimate(value, low, high, metric, chance, counts.tolist(), n_sampled)
        assessment = cls(estimate, luck, doubt)
        held_out = calibrated(
            softmax(scores.astype(np.float32), 1), seeming.temperature, assessment
        )
        # Luck hides mistakes, so each one that shows stands for more.
        hidden = max(1.0, (1 - figure) / max(1 - seeming.figure, 1e-9))
        mistakes = hidden * questions.by_item(held_out.argmax(1) != questions.labels)
        acceptable = acceptable_by(questions.by_item(held_out.max(1)), mistakes)
        return replace(assessment, estimate=replace(estimate, acceptable=acceptable))

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """Rebuilds an assessment from what `dataclasses.asdict` made of it."""
        return cls(
            Estimate.from_stored(stored["estimate"]), Luck(**stored["luck"]), stored["doubt"]
        )

    def with_doubt(self, scores: np.ndarray) -> np.ndarray:
        """Moves `scores`, items × classes, towards the classes' shares by the doubt."""
        counts = np.array(self.estimate.label_counts, np.float32)
        if self.estimate.metric in BY_CLASS:
            counts = np.ones_like(counts)
        counts = counts[: scores.shape[1]]  # A trial knows no class that only validation has.
        counts = np.pad(counts, (0, scores.shape[1] - len(counts)), "mean")  # Those with no label.
        return (1 - self.doubt) * scores + self.doubt * counts / counts.sum()


def calibrated(scores: np.ndarray, temperature: float, assessment: Assessment | None) -> np.ndarray:
    """Applies the temperature to items × classes, and then what the assessment says of it."""
    if not assessment:
        return tempered(scores, temperature)
    return assessment.with_doubt(tempered(scores, temperature * assessment.luck.sharpness))


def _measurable_share(counts: np.ndarray, metric: str) -> float:
    """Returns the share of the labels, or of the classes, that validation can say anything about.

    A class's only label cannot be held out. Held out, it would be missed, as the classes without
    any label are, and there are about as many items of those (Good and Turing).
    """
    weights = counts if metric == "accuracy" else np.sign(counts)
    return float(np.average(counts > 1, weights=weights))


def _worth(class_counts: np.ndarray, metric: str) -> float:
    """How many independent right-or-wrong answers would tell as much as the held-out items do."""
    counts = class_counts[class_counts > 0]
    if metric == "accuracy":
        return WORTH_OF_AN_ITEM * float(counts.sum())
    # The other metrics count each class alike, so the rare ones set their error.
    worth = WORTH_OF_AN_ITEM * len(counts) ** 2 / float((1 / counts).sum())
    # By chance ROC AUC has a variance of 1 / 3n, where a share has 1 / 4n.
    return 0.75 * worth if metric == "roc-auc" else worth


def _chance(counts: np.ndarray, metric: str) -> float:
    """Returns the figure that a model gets without reading the features or the edges."""
    if metric == "accuracy":
        return float(counts.max() / counts.sum())
    return 0.5 if metric == "roc-auc" else 1 / int(np.count_nonzero(counts))


def wilson(share: float, count: float) -> tuple[float, float]:
    """Returns Wilson's 95% interval, which keeps its width at a share of 0 or 1."""
    extra = NORMAL_95**2
    middle = (count * share + extra / 2) / (count + extra)
    margin = math.sqrt(extra * (count * share * (1 - share) + extra / 4)) / (count + extra)
    return min(max(middle - margin, 0.0), share), max(min(middle + margin, 1.0), share)
