"""The weights of an ensemble, from its candidates' held-out scores, and how far to trust them.

A candidate starts with a weight in proportion to exp(log likelihood / √items). With few items that
spreads the weight over all that do about as well, and with many it favours the best. A few steps of
EM for a mixture then move weight to those that are right where the others are wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.special import expit, log_softmax, softmax

from gsp_tune.inference.assessment import Assessment
from gsp_tune.inference.luck import Judgement, Luck, Questions, evidence_of_best, log_likelihoods
from gsp_tune.inference.tilt import fit_tilt
from gsp_tune.metrics import item_weights
from gsp_tune.training.fit import Fit

# Each member has to be fitted, stored and asked, and more than these add under half a point.
MOST_MEMBERS = 8
LEAST_WEIGHT = 0.01
# More steps than these fit the luck of a few labels.
EM_STEPS = 3
# The members start level, as if by this many items. Ten labels can favour a useless one.
EVEN_ITEMS = 20
# A right answer adds this to an item's log likelihood, since the answers are what users want. The
# credit grows with the items, because among a few the count of right answers is mostly luck.
CREDIT_PER_ITEM, MOST_CREDIT = 0.01, 2.0
LEAST_SCORE = 1e-9
# Members that read no label and clearly beat chance together count this much of all the others.
KNOWLEDGE_WEIGHT = 0.75
# This share of the labels may be unusual items, so that one surprise does not rule a member out.
SLIP = 0.1


@dataclass(frozen=True, eq=False)
class Blend:
    """One choice of an ensemble."""

    weights: np.ndarray
    """Each candidate's. Few are above zero, and they sum to one."""
    tilt: np.ndarray
    scores: np.ndarray
    """Its log scores for the held-out items."""


@dataclass(frozen=True, eq=False)
class Weighing:
    """The candidates for one ensemble."""

    scores: Sequence[np.ndarray]
    """Each candidate's kept scores."""
    kinds: Sequence[str]
    """Candidates of one kind are near copies, of which a search makes many. All but the best of
    each kind give way to other kinds, or they would crowd those out."""
    questions: Questions
    label_counts: np.ndarray
    """How many labels of each class the candidates trained on."""
    metric: str
    needed: Sequence[bool] = ()
    """Those that know a class which has no label. One of them has to be a member."""

    def among(self, wanted: Sequence[bool]) -> "Weighing":
        """Returns the same for only those candidates that are wanted."""
        scores, kinds = list(compress(self.scores, wanted)), list(compress(self.kinds, wanted))
        return replace(self, scores=scores, kinds=kinds, needed=())

    @cached_property
    def blend(self) -> Blend:
        """The ensemble that all the held-out items choose."""
        return self._blend_on(np.ones(len(self.questions.labels), bool))

    @cached_property
    def repeats(self) -> list[np.ndarray]:
        """The ensemble's scores, several times over, each from weights that had not seen its item.

        A repeat halves the items, and scores each half with the weights of the other.
        """
        if self.questions.class_counts.sum() < 2:
            return [self.blend.scores]
        return [
            np.where(half[:, None], self._blend_on(~half).scores, self._blend_on(half).scores)
            for half in self.questions.halved()
        ]

    @cached_property
    def at_face_value(self) -> Judgement:
        """Judges the `blend` on the items that chose it."""
        return self.questions.at_face_value(self.metric, self.blend.scores)

    @property
    def luck(self) -> Luck:
        """How much better the `blend` looks on those items than it is."""
        return Luck.between(self.at_face_value, self.without_luck)

    def assessed(self, luck: Luck) -> Assessment | None:
        """Says what to expect of the `blend`, if it has had that luck."""
        scores, counts = self.blend.scores, self.label_counts
        return Assessment.of(scores, self.questions, luck, counts, self.metric)

    @cached_property
    def without_luck(self) -> Judgement:
        """Judges this way of weighing on items that the weights have not seen."""
        evidence = evidence_of_best(self.scores, self.questions)
        return self.questions.judged(self.metric, self.repeats, evidence)

    @cached_property
    def _likelihoods(self) -> np.ndarray:
        """candidates × predictions: the score of the true class, or 1 where no model knows it."""
        logs = [log_likelihoods(self.questions.labels, scores) for scores in self.scores]
        return np.exp(np.stack(logs).astype(float)).clip(LEAST_SCORE)

    @cached_property
    def _is_right(self) -> np.ndarray:
        return np.stack([scores.argmax(1) == self.questions.labels for scores in self.scores])

    def _blend_on(self, seen: np.ndarray) -> Blend:
        weights = self._weights_on(seen)
        scores = _averaged(self.scores, weights)
        tilt = fit_tilt(scores[seen], self.questions.labels[seen], self.label_counts, self.metric)
        return Blend(weights, tilt, log_softmax(scores + tilt, 1))

    def _weights_on(self, seen: np.ndarray) -> np.ndarray:
        likelihoods, labels = self._likelihoods[:, seen], self.questions.labels[seen]
        shares = item_weights(labels, self.metric) / len(labels)
        n_items = len(np.unique(self.questions.items[seen]))
        credit = min(MOST_CREDIT, n_items * CREDIT_PER_ITEM) * self._is_right[:, seen]
        merits = (np.log(likelihoods) + credit) @ shares * n_items**0.5
        entered = self._best_of_each_kind(merits)
        likelihoods, mixture = likelihoods[entered], softmax(merits[entered])
        for _ in range(EM_STEPS):
            mixture *= likelihoods @ (shares / (mixture @ likelihoods))
        mixture[np.argsort(-mixture, kind="stable")[MOST_MEMBERS:]] = 0
        mixture[mixture < LEAST_WEIGHT * mixture.sum()] = 0
        as_if_seen = (
            n_items * mixture / mixture.sum() + EVEN_ITEMS * (mixture > 0) / (mixture > 0).sum()
        )
        weights = np.zeros(len(self.scores))
        weights[entered] = as_if_seen / as_if_seen.sum()
        if any(self.needed) and not weights[np.array(self.needed)].any():
            weights *= 1 - LEAST_WEIGHT
            weights[np.where(self.needed, merits, -np.inf).argmax()] = LEAST_WEIGHT
        return weights

    def _best_of_each_kind(self, merits: np.ndarray) -> list[int]:
        """Returns their places. Where there are too few kinds, the next best fill the ensemble."""
        ranking = np.argsort(-merits, kind="stable").tolist()
        best: dict[str, int] = {}
        for place in ranking:
            best.setdefault(self.kinds[place], place)
        return list(dict.fromkeys([*best.values(), *ranking]))[: max(len(best), MOST_MEMBERS)]


def unvalidated_weights(fits: Sequence[Fit], labels: np.ndarray) -> list[float]:
    """Returns the members' weights where no label can be held out.

    All count alike, except that those which read no label can be checked on the `labels`. Such a
    member counts more the better it predicts them, and next to nothing if guessing does better.
    """
    checked = [fit.label_scores for fit in fits if fit.label_scores is not None]
    weights = []
    for fit in fits:
        if (scores := fit.label_scores) is None:
            weights.append(1 / (len(fits) - len(checked)))
            continue
        over_chance = scores.shape[1] * scores[np.arange(len(labels)), labels]
        evidence = np.log(SLIP + (1 - SLIP) * over_chance).sum()
        weights.append(KNOWLEDGE_WEIGHT * expit(evidence) / len(checked))
    return (np.array(weights) / sum(weights)).tolist()


def heaviest_first(weights: np.ndarray) -> list[int]:
    """Returns the places of the weights that are above zero."""
    return np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)].tolist()


def _averaged(scores: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Returns the weighted mean of several models' kept scores, as logarithms like theirs."""
    pairs = zip(scores, weights, strict=True)
    parts = [float(weight) * softmax(s.astype(np.float32), 1) for s, weight in pairs if weight]
    return np.log(np.sum(parts, 0).clip(LEAST_SCORE))
