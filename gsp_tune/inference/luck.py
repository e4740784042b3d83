"""How much of a chosen model's validation figure is the luck of having been chosen.

Among many settings and few labels, some setting is right by chance. So the choice is made again on
four fifths of the held-out items, and what it picks is scored on the other fifth, many times over.
Nothing is trained again. The idea is that of Tsamardinos et al. 2018, with folds in place of their
bootstrap, so that every item gets scores that did not help to choose them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from gsp_tune.data.splits import FOLDS, Splits
from gsp_tune.metrics import class_weights, recalls, score
from gsp_tune.training.calibration import fit_temperature, kept_predictions, tempered

# The choice is repeated until about this many items have been scored. Many items need few repeats.
ITEMS_TO_SCORE, MOST_REPEATS = 2000, 40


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
    def class_counts(self) -> np.ndarray:
        """How many different items each class has among them."""
        return np.bincount(self.labels[np.unique(self.items, return_index=True)[1]])

    def dealt(self) -> Iterator[np.ndarray]:
        """For each repeat, the fold of each prediction. Each fold has its share of each class."""
        _, first, item_of = np.unique(self.items, return_index=True, return_inverse=True)
        rng = np.random.default_rng(0)
        for _ in range(min(MOST_REPEATS, max(1, ITEMS_TO_SCORE // len(first)))):
            shuffled_by_class = np.lexsort([rng.random(len(first)), self.labels[first]])
            yield (np.argsort(shuffled_by_class) % FOLDS)[item_of]

    def judged(self, metric: str, repeats: Sequence[np.ndarray]) -> "Judgement":
        """Of one model's kept scores, or of the scores that each repeat of a choice picked."""
        logs = np.concatenate(repeats).astype(np.float32)
        labels, n_items = np.tile(self.labels, len(repeats)), int(self.class_counts.sum())
        temperature, _ = fit_temperature(softmax(logs, 1), labels, n_items)
        known = labels < logs.shape[1]  # A given validation set may have a class of its own.
        calibrated = tempered(softmax(logs[known], 1), temperature)
        return Judgement(
            float(np.mean([score(metric, self.labels, scores) for scores in repeats])),
            _information(calibrated, labels[known]) if known.any() else 0.0,
            temperature,
            recalls(labels, logs.argmax(1)),
        )


@dataclass(frozen=True, eq=False)
class Judgement:
    """What some held-out scores show."""

    figure: float
    """In the search's metric."""
    information: float
    """How much more the scores tell of an item's class than the classes' shares do, in nats."""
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
    def of_presets(cls, scores: Sequence[np.ndarray], by_loss: bool) -> Self:
        """A method's presets, from the one that it chose."""
        return cls(scores, np.inf) if by_loss else cls(scores, 0.0, np.zeros(len(scores)))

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
    information: float = 0.0
    sharpness: float = 1.0
    """The factor by which its temperature is too low."""

    @classmethod
    def between(cls, seeming: Judgement, fair: Judgement) -> Self:
        """From the chosen model's own scores, and those of `without_luck`."""
        sharpness = max(1.0, fair.temperature / seeming.temperature)
        return cls(seeming.figure - fair.figure, seeming.information - fair.information, sharpness)

    def diluted(self, share: float) -> "Luck":
        """What is left of it where only that share of the labels had a say in the choice."""
        return Luck(share * self.figure, share * self.information, self.sharpness**share)


def without_luck(groups: Sequence[Entrants], questions: Questions, metric: str) -> Judgement:
    """Of choosing as a sweep does: each group picks one of its own, and the best of those predicts.
    A tie goes to the earlier group."""
    if sum(len(group.scores) for group in groups) == 1 or questions.class_counts.sum() < 2:
        return questions.judged(metric, groups[0].scores[:1])
    deals = np.stack(list(questions.dealt()))
    n_folds = int(deals.max()) + 1
    seen = (deals[:, None] != np.arange(n_folds)[:, None]).reshape(-1, deals.shape[1])
    picks, figures = zip(*(group.picks(questions, metric, seen) for group in groups), strict=True)
    repeats = np.empty((len(deals), *groups[0].scores[0].shape), np.float32)
    for choice, group in enumerate(np.argmax(figures, 0)):
        unseen, picked = ~seen[choice], groups[group].scores[picks[group][choice]]
        repeats[choice // n_folds, unseen] = picked[unseen]
    return questions.judged(metric, list(log_softmax(repeats, 2)))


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


def _information(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Some heads learn the classes' shares and some take them as even, so the scores are held
    against both, and the better counts."""
    logs = np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12))
    shares = np.bincount(labels) / len(labels)
    over_shares = np.mean(logs - np.log(shares[labels]))
    over_even = np.mean(logs * class_weights(labels)) + np.log(probabilities.shape[1])
    return float(max(over_shares, over_even))
