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
from gsp_tune.metrics import class_weights, recalls, score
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

    @classmethod
    def of(cls, splits: Splits) -> Self:
        """In the order of `HeldOut.kept`."""
        items = np.concatenate(splits.val)[kept_predictions(splits)]
        return cls(items, splits.labels[items])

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
        """repeats × predictions: which are in the first half. It has half of each class."""
        (labels, place), rng = self._distinct, np.random.default_rng(0)
        repeats = min(MOST_REPEATS, max(1, ITEMS_TO_SCORE // len(labels)))
        orders = (np.lexsort([rng.random(len(labels)), labels]) for _ in range(repeats))
        return np.stack([np.argsort(order)[place] % 2 == 0 for order in orders])

    def evidence(self, scores: np.ndarray, shuffled: bool = False) -> np.ndarray:
        """How much more the kept scores give to the items' labels than to the same labels in a
        random order, in standard deviations. With `shuffled`, the same for each of `SHUFFLES`
        such orders. It does not depend on how common each class is."""
        (labels, place), counts = self._distinct, self.class_counts
        # A given validation set may have a class that no model knows, or lack one.
        by_item = np.zeros((len(labels), max(len(counts), scores.shape[1])))
        np.add.at(by_item[:, : scores.shape[1]], place, softmax(scores.astype(float), 1))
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
        """Of one model's kept scores, or of the scores that each repeat of a choice picked."""
        logs = log_softmax(np.stack(repeats).astype(np.float32), 2)
        pooled, labels = np.exp(np.concatenate(logs)), np.tile(self.labels, len(repeats))
        return Judgement(
            float(np.mean([score(metric, self.labels, scores) for scores in logs])),
            evidence,
            fit_temperature(pooled, labels, int(self.class_counts.sum()))[0],
            recalls(labels, np.concatenate(repeats).argmax(1)),
        )

    def at_face_value(self, metric: str, scores: np.ndarray) -> "Judgement":
        """Of one model's kept scores, as if it had not been chosen for them."""
        return self.judged(metric, [scores], float(self.evidence(scores)))


@dataclass(frozen=True, eq=False)
class Judgement:
    """What some held-out scores show."""

    figure: float
    """In the search's metric."""
    evidence: float
    """That they tell the classes apart at all, in standard deviations."""
    temperature: float
    """That would calibrate them."""
    recalls: np.ndarray


@dataclass(frozen=True, eq=False)
class Entrants:
    """Some of the settings that were chosen among, and the rule that picks one of them."""

    scores: Sequence[np.ndarray]
    """Each one's kept scores."""
    tolerance: float | np.ndarray = 0.0
    """How far each may be below the best of them, and still be picked."""
    preference: np.ndarray | None = None
    """Of those, the one with the most of this is picked. Unset, it is the least log loss."""

    @classmethod
    def of_baseline(cls, baseline: Baseline, scores: Sequence[np.ndarray]) -> Self:
        """Enters a baseline's candidates, whose `scores` start with the one that it chose."""
        return (
            cls(scores, np.inf) if baseline.by_log_loss else cls(scores, 0.0, np.zeros(len(scores)))
        )

    def picks(
        self, questions: Questions, metric: str, seen: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`seen` is choices × predictions: those that each choice may look at. Returns what each
        choice picks, and the figure that it sees of that."""
        figures = np.stack([_figures(metric, questions.labels, s, seen) for s in self.scores])
        figures = figures.round(9)  # So that equal counts of right answers tie.
        if self.preference is None:
            liking = np.stack([_log_likelihoods(questions.labels, s) for s in self.scores]) @ seen.T
        else:
            liking = np.broadcast_to(self.preference[:, None], figures.shape)
        is_close = figures >= figures.max(0) - np.reshape(self.tolerance, (-1, 1)) - 1e-9
        picked = np.lexsort([-figures, -liking, ~is_close], axis=0)[0]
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
        """From the chosen model's own scores, and those of `without_luck`."""
        sharpness = max(1.0, fair.temperature / seeming.temperature)
        return cls(seeming.figure - fair.figure, seeming.evidence - fair.evidence, sharpness)

    def diluted(self, share: float) -> "Luck":
        """What is left of it where only that share of the labels had a say in the choice."""
        return Luck(share * self.figure, share * self.evidence, self.sharpness**share)


def without_luck(groups: Sequence[Entrants], questions: Questions, metric: str) -> Judgement:
    """Of choosing as a sweep does: each group picks one of its own, and the best of those predicts.
    A tie goes to the earlier group."""
    every = [scores for group in groups for scores in group.scores]
    if not every[1:] or questions.class_counts.sum() < 2:
        return questions.at_face_value(metric, every[0])
    halves = questions.halved()
    seen = np.concatenate([halves, ~halves])
    picks, figures = zip(*(group.picks(questions, metric, seen) for group in groups), strict=True)
    repeats = np.empty((len(halves), *every[0].shape), np.float32)
    for choice, group in enumerate(np.argmax(figures, 0)):
        unseen, picked = ~seen[choice], groups[group].scores[picks[group][choice]]
        repeats[choice % len(halves), unseen] = picked[unseen]
    return questions.judged(metric, list(repeats), _evidence_of_best(every, questions))


def _evidence_of_best(every: Sequence[np.ndarray], questions: Questions) -> float:
    """What the best evidence of many settings is worth, as that of a single setting."""
    best = max(float(questions.evidence(scores)) for scores in every)
    if best > OVERWHELMING:
        return best
    by_luck = np.max([questions.evidence(scores, shuffled=True) for scores in every], 0)
    if as_good := np.count_nonzero(by_luck >= best - 1e-9):
        return float(-ndtri(as_good / (SHUFFLES + 1)))
    return max(float(-ndtri(1 / SHUFFLES)), best - float(by_luck.mean()))


def _figures(metric: str, labels: np.ndarray, scores: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The metric over each row of `seen`. The two that are means over items take one product."""
    if metric not in ("accuracy", "balanced-accuracy"):
        logs = log_softmax(scores.astype(np.float32), 1)
        return np.array([score(metric, labels[rows], logs[rows]) for rows in seen])
    weights = np.ones(len(labels)) if metric == "accuracy" else class_weights(labels)
    return seen @ (weights * (scores.argmax(1) == labels)) / (seen @ weights)


def _log_likelihoods(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each prediction; zero where no model knows its class."""
    logs, known = log_softmax(scores.astype(np.float32), 1), labels < scores.shape[1]
    return np.where(known, logs[np.arange(len(labels)), labels * known], 0)
