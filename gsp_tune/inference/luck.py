"""How much of a chosen model's validation figure is the luck of having been chosen.

Among many settings and few labels, some setting is right by chance. Two checks measure that from
the settings' held-out scores, and train nothing again:

- The choice is made again on half of the items, and what it picks is scored on the other half, many
  times over. The idea is that of Tsamardinos et al. 2018, with halves in place of their bootstrap.
- That cannot see labels which happen to follow some feature in both halves. So the labels are also
  shuffled, to tell how often the best of all settings would fit meaningless labels as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import log_softmax, ndtri, softmax

from gsp_tune.config.baselines import Baseline
from gsp_tune.data.splits import Splits
from gsp_tune.metrics import NORMAL_95, auc_credit, class_weights, recalls, score
from gsp_tune.training.calibration import fit_temperature, kept_predictions

# The choice is repeated until about this many items have been scored. Many items need few repeats.
ITEMS_TO_SCORE, MOST_REPEATS = 2000, 40
SHUFFLES = 1000
# No shuffle comes near evidence of this many standard deviations, so none need be tried.
OVERWHELMING = 10


@dataclass(frozen=True, eq=False)
class Questions:
    """The validation predictions that a cell's trials keep their scores for."""

    items: np.ndarray
    """The item that each is for. Several splits may have predicted one item."""
    labels: np.ndarray
    is_chosen: np.ndarray | None = None
    """Whether each item was picked to be labelled. None if no item of the data was."""

    @classmethod
    def of(cls, splits: Splits) -> Self:
        """Returns the splits' kept validation predictions, in the order of `HeldOut.kept`."""
        items = np.concatenate(splits.val)[kept_predictions(splits)]
        is_chosen = None if splits.chosen is None else splits.chosen[items]
        return cls(items, splits.labels[items], is_chosen)

    def sampled(self, scores: np.ndarray) -> tuple["Questions", np.ndarray]:
        """Returns the predictions for the items that were not chosen, and their `scores`."""
        if self.is_chosen is None:
            return self, scores
        is_sample = ~self.is_chosen
        return Questions(self.items[is_sample], self.labels[is_sample]), scores[is_sample]

    def by_item(self, values: np.ndarray) -> np.ndarray:
        """Returns the mean of the predictions' `values` for each different item."""
        _, place = self._distinct
        return np.bincount(place, values) / np.bincount(place)

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The label of each different item, and each prediction's place among those."""
        _, first, place = np.unique(self.items, return_index=True, return_inverse=True)
        return self.labels[first], place

    @cached_property
    def class_counts(self) -> np.ndarray:
        """How many different items each class has among them."""
        return np.bincount(self._distinct[0])

    def halved(self) -> np.ndarray:
        """Halves the items at random, class by class, several times over.

        Returns repeats × predictions, which is true for those in the first half.
        """
        labels, place = self._distinct
        rng = np.random.default_rng(0)
        repeats = min(MOST_REPEATS, max(1, ITEMS_TO_SCORE // len(labels)))
        halves = []
        for _ in range(repeats):
            # With the items sorted by class and shuffled within it, every other one is taken.
            order = np.lexsort([rng.random(len(labels)), labels])
            halves.append(np.argsort(order)[place] % 2 == 0)
        return np.stack(halves)

    def evidence(self, scores: np.ndarray, shuffled: bool = False) -> np.ndarray:
        """Returns how well the kept scores match the items' labels, in standard deviations.

        The comparison is with the same labels in a random order, so it does not depend on how
        common each class is. With `shuffled`, it returns that figure for each of `SHUFFLES` random
        orders.
        """
        labels, place = self._distinct
        counts = self.class_counts
        # A given validation set may have a class that no model knows, or lack one.
        by_item = np.zeros((len(labels), max(len(counts), scores.shape[1])))
        np.add.at(by_item[:, : scores.shape[1]], place, softmax(scores.astype(float), 1))
        # Centred over items and over classes, the sum below has a mean of zero over all orders.
        by_item = by_item[:, : len(counts)] - by_item[:, : len(counts)].mean(0)
        by_item -= np.average(by_item, 1, counts, keepdims=True)
        # The variance of such a sum over all orders is exact (Hoeffding 1951).
        variance = (by_item**2 @ counts).sum() / max(len(labels) - 1, 1)
        given = self._shuffles if shuffled else labels
        return by_item[np.arange(len(labels)), given].sum(-1) / np.sqrt(variance + 1e-18)

    @cached_property
    def _shuffles(self) -> np.ndarray:
        in_order = np.tile(self._distinct[0].astype(np.int16), (SHUFFLES, 1))
        return np.random.default_rng(0).permuted(in_order, axis=1)

    def judged(self, metric: str, repeats: Sequence[np.ndarray], evidence: float) -> "Judgement":
        """Judges one model's kept scores, or the scores that each repeat of a choice picked."""
        logs = log_softmax(np.stack(repeats).astype(np.float32), 2)
        pooled = np.exp(np.concatenate(logs))
        labels = np.tile(self.labels, len(repeats))
        temperature, _ = fit_temperature(pooled, labels, distinct=int(self.class_counts.sum()))
        answers = np.concatenate(repeats).argmax(1)
        return Judgement(
            figure=float(np.mean([score(metric, self.labels, scores) for scores in logs])),
            evidence=evidence,
            temperature=temperature,
            recalls=recalls(labels, answers),
            confusion=self._confusion(answers.reshape(len(repeats), -1), logs.shape[2]),
        )

    def _confusion(self, answers: np.ndarray, n_answers: int) -> np.ndarray:
        """Counts the items by class and answer. Each is shared among its repeats × predictions."""
        _, place = self._distinct
        counts = np.zeros((max(len(self.class_counts), n_answers),) * 2)
        np.add.at(counts, (self.labels, answers), 1 / np.bincount(place)[place] / len(answers))
        return counts

    def difference(
        self, metric: str, first: Sequence[np.ndarray], second: Sequence[np.ndarray]
    ) -> tuple[float, float, float]:
        """Returns how much better the first repeats do than the second, and its 95% interval.

        Macro-F1 is no mean over items, so balanced accuracy stands in for it.
        """
        credits = [np.mean([self._credit(metric, s) for s in each], 0) for each in (first, second)]
        gaps = self.by_item(credits[0] - credits[1])
        # Two items that differ each way are added, so that a few which agree do not look certain.
        spread = np.sqrt((np.square(gaps - gaps.mean()).sum() + 2) / (len(gaps) + 2))
        margin = NORMAL_95 * spread / np.sqrt(len(gaps))
        low, high = np.clip([gaps.mean() - margin, gaps.mean() + margin], -1, 1)
        return float(gaps.mean()), float(low), float(high)

    def _credit(self, metric: str, scores: np.ndarray) -> np.ndarray:
        if metric == "roc-auc":
            return auc_credit(self.labels, scores)
        is_right = (scores.argmax(1) == self.labels).astype(float)
        return is_right if metric == "accuracy" else is_right * class_weights(self.labels)

    def at_face_value(self, metric: str, scores: np.ndarray) -> "Judgement":
        """Judges one model's kept scores as if it had not been chosen for them."""
        return self.judged(metric, [scores], float(self.evidence(scores)))


@dataclass(frozen=True, eq=False)
class Judgement:
    """What some held-out scores show."""

    figure: float
    """How well they do, in the search's metric."""
    evidence: float
    """How clearly they tell the classes apart at all, in standard deviations."""
    temperature: float
    """The temperature that would calibrate them."""
    recalls: np.ndarray
    confusion: np.ndarray
    """The number of items of each class (rows) that got each answer (columns)."""


@dataclass(frozen=True, eq=False)
class Entrants:
    """Some of the settings that were chosen among, and the rule that picks one of them."""

    scores: Sequence[np.ndarray]
    """The kept scores of each setting."""
    tolerance: float | np.ndarray = 0.0
    """How far each may be below the best of them, and still be picked."""
    preference: np.ndarray | None = None
    """Among those within the tolerance, the highest wins. If None, the least log loss does."""

    @classmethod
    def of_baseline(cls, baseline: Baseline, scores: Sequence[np.ndarray]) -> Self:
        """Enters a baseline's candidates, whose `scores` start with the one that it chose."""
        if baseline.by_log_loss:
            return cls(scores, tolerance=np.inf)
        return cls(scores, tolerance=0.0, preference=np.zeros(len(scores)))

    def picks(
        self, questions: Questions, metric: str, seen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Makes the choice several times. Returns each one's pick, and the figure that it saw.

        `seen` is choices × predictions, and is true for those that a choice may look at.
        """
        figures = np.stack([_figures(metric, questions.labels, s, seen) for s in self.scores])
        figures = figures.round(9)  # So that equal counts of right answers tie.
        if self.preference is None:
            preference = (
                np.stack([log_likelihoods(questions.labels, s) for s in self.scores]) @ seen.T
            )
        else:
            preference = np.broadcast_to(self.preference[:, None], figures.shape)
        is_close = figures >= figures.max(0) - np.reshape(self.tolerance, (-1, 1)) - 1e-9
        # The last key counts first: being close to the best, then preference, then the figure.
        picked = np.lexsort([-figures, -preference, ~is_close], axis=0)[0]
        return picked, figures[picked, np.arange(len(seen))]


@dataclass(frozen=True)
class Luck:
    """How much better a chosen model looks on the labels that chose it than it is."""

    figure: float = 0.0
    evidence: float = 0.0
    sharpness: float = 1.0
    """The factor by which its temperature is too low."""

    @classmethod
    def between(cls, seeming: Judgement, fair: Judgement) -> Self:
        """Returns the gap between a chosen model's own judgement and that of `without_luck`."""
        sharpness = max(1.0, fair.temperature / seeming.temperature)
        return cls(seeming.figure - fair.figure, seeming.evidence - fair.evidence, sharpness)

    def diluted(self, share: float) -> "Luck":
        """Returns the luck that is left if only that share of the labels made the choice."""
        return Luck(share * self.figure, share * self.evidence, self.sharpness**share)


def without_luck(groups: Sequence[Entrants], questions: Questions, metric: str) -> Judgement:
    """Judges a sweep's way of choosing, on items that the choice has not seen.

    Each group picks one of its settings, and the best of those predicts. A tie goes to the earlier
    group.
    """
    all_scores = [scores for group in groups for scores in group.scores]
    if len(all_scores) < 2 or questions.class_counts.sum() < 2:
        return questions.at_face_value(metric, all_scores[0])
    halves = questions.halved()
    seen = np.concatenate([halves, ~halves])
    picks, figures = zip(*(group.picks(questions, metric, seen) for group in groups), strict=True)
    # A repeat makes two choices, one on each half, and each fills in the scores of the other half.
    repeats = np.empty((len(halves), *all_scores[0].shape), np.float32)
    for choice, best_group in enumerate(np.argmax(figures, 0)):
        picked_scores = groups[best_group].scores[picks[best_group][choice]]
        unseen = ~seen[choice]
        repeats[choice % len(halves), unseen] = picked_scores[unseen]
    return questions.judged(metric, list(repeats), evidence_of_best(all_scores, questions))


def evidence_of_best(all_scores: Sequence[np.ndarray], questions: Questions) -> float:
    """Returns the best evidence of many settings, discounted to that of a single setting."""
    best = max(float(questions.evidence(scores)) for scores in all_scores)
    if best > OVERWHELMING:
        return best
    by_luck = np.max([questions.evidence(scores, shuffled=True) for scores in all_scores], 0)
    if n_as_good := np.count_nonzero(by_luck >= best - 1e-9):
        return float(-ndtri(n_as_good / (SHUFFLES + 1)))
    # No shuffle did as well, so their count gives only a lower bound.
    return max(float(-ndtri(1 / SHUFFLES)), best - float(by_luck.mean()))


def _figures(metric: str, labels: np.ndarray, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Returns the metric over each row of `seen`. The two accuracies take one matrix product."""
    if metric not in ("accuracy", "balanced-accuracy"):
        logs = log_softmax(scores.astype(np.float32), 1)
        return np.array([score(metric, labels[rows], logs[rows]) for rows in seen])
    weights = np.ones(len(labels)) if metric == "accuracy" else class_weights(labels)
    return seen @ (weights * (scores.argmax(1) == labels)) / (seen @ weights)


def log_likelihoods(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Returns the log score of each prediction's label, or zero where no model knows that class."""
    logs = log_softmax(scores.astype(np.float32), 1)
    is_known = labels < scores.shape[1]
    columns = np.where(is_known, labels, 0)
    return np.where(is_known, logs[np.arange(len(labels)), columns], 0)
