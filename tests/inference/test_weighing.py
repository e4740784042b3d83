"""An ensemble's weights and tilt, from made-up held-out scores whose truth is known."""

import numpy as np
import pytest
from scipy.special import log_softmax

from gsp_tune.estimate import Estimate
from gsp_tune.inference.luck import Questions
from gsp_tune.inference.tilt import fit_tilt, tilted
from gsp_tune.inference.weighing import MOST_MEMBERS, Weighing


def scores_with(signal, labels, rng):
    """Calibrated log scores of a model that sees each item's class through unit noise."""
    seen = signal * np.eye(labels.max() + 1)[labels]
    return log_softmax(signal * (seen + rng.normal(size=seen.shape)), 1)


def weighing_of(scores, labels, kinds=None, metric="accuracy"):
    kinds = kinds or list(map(str, range(len(scores))))
    questions = Questions(np.arange(len(labels)), labels)
    return Weighing(scores, kinds, questions, np.bincount(labels), metric)


@pytest.mark.parametrize("seed", range(5))
def test_weights_are_few_sum_to_one_and_ignore_the_order_of_the_candidates(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(rng.integers(6, 60)) % 3
    scores = [scores_with(signal, labels, rng) for signal in rng.uniform(0.1, 2, 30)]
    weights, order = weighing_of(scores, labels).blend.weights, rng.permutation(30)
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    assert np.count_nonzero(weights) <= MOST_MEMBERS
    reordered = weighing_of([scores[i] for i in order], labels).blend.weights
    assert reordered == pytest.approx(weights[order])


def test_models_that_err_apart_are_averaged_and_a_poor_one_is_left_out():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    scores = [scores_with(signal, labels, rng) for signal in (1.5, 1.5, 1.5, 0.2)]
    weighing = weighing_of(scores, labels)
    assert weighing.blend.weights[:3].min() > 0.05 and weighing.blend.weights[3] == 0
    best_alone = max((each.argmax(1) == labels).mean() for each in scores)
    assert weighing.without_luck.figure > best_alone + 0.05


def test_near_copies_of_the_best_do_not_crowd_out_other_kinds():
    rng, labels = np.random.default_rng(1), np.arange(30) % 3
    others = [scores_with(1, labels, rng) for _ in range(MOST_MEMBERS)]
    scores = [scores_with(2, labels, rng)] * 20 + others
    crowded = weighing_of(scores, labels).blend.weights
    varied = weighing_of(scores, labels, ["copy"] * 20 + list("abcdefgh")).blend.weights
    assert not crowded[20:].any() and np.count_nonzero(varied[:20]) == 1 and varied[20:].any()


def test_models_that_know_nothing_look_good_at_face_value_but_not_without_luck():
    seeming, fair = [], []
    for seed in range(8):
        rng, labels = np.random.default_rng(seed), np.arange(40) % 2
        noise = [log_softmax(rng.normal(size=(40, 2)), 1) for _ in range(40)]
        weighing = weighing_of(noise, labels)
        seeming.append(weighing.at_face_value.figure)
        fair.append(weighing.without_luck.figure)
        assert weighing.without_luck.confusion.sum(1) == pytest.approx([20, 20])
        assert np.trace(weighing.without_luck.confusion) / 40 == pytest.approx(fair[-1])
    assert np.mean(seeming) > 0.65 and abs(np.mean(fair) - 0.5) < 0.06


def test_a_tilt_recovers_the_classes_shares_or_removes_them_as_the_metric_asks():
    rng = np.random.default_rng(0)
    labels = (rng.random(4000) < 0.05).astype(int)
    for_even_classes, counts = scores_with(1.5, labels, rng), np.bincount(labels)
    log_odds = np.log(counts[1] / counts[0])
    # By Bayes' rule, the scores for these classes are those for even ones times the shares.
    tilt = fit_tilt(for_even_classes, labels, counts, "accuracy")
    assert tilt[1] - tilt[0] == pytest.approx(log_odds, rel=0.1)
    assert tilted(np.exp(for_even_classes), tilt)[:, 1].mean() == pytest.approx(0.05, abs=0.01)
    tilt = fit_tilt(for_even_classes + np.log(counts), labels, counts, "balanced-accuracy")
    assert tilt[1] - tilt[0] == pytest.approx(-log_odds, rel=0.1)
    assert not fit_tilt(for_even_classes, labels, np.array([7, 7]), "accuracy").any()


def test_a_difference_is_measurable_only_with_enough_items():
    def interval(n_items):
        labels = np.arange(n_items) % 2
        right = np.eye(2)[labels]
        half_right = np.eye(2)[np.zeros_like(labels)]
        return Questions(np.arange(n_items), labels).difference("accuracy", [right], [half_right])

    (few, few_low, _), (many, many_low, many_high) = interval(4), interval(400)
    assert few == many == 0.5 and few_low < 0
    assert (many_low, many_high) == pytest.approx((0.45, 0.55), abs=0.005)


def test_the_estimate_says_what_even_or_very_uneven_labels_leave_unknown():
    def said(counts):
        return " ".join(Estimate(0.9, 0.8, 0.95, "accuracy", 0.85, counts).sentences("node"))

    assert "cannot know how common" in said([9, 9]) and "balanced-accuracy" not in said([9, 9])
    assert "cannot know" not in said([90, 9]) and "metric=balanced-accuracy" in said([90, 9])
