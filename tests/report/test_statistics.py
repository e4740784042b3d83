import numpy as np
import pytest
from scipy.stats import bootstrap

from gsp_tune.report.statistics import Difference, paired_difference
from gsp_tune.report.verdict import in_words


def test_one_split_is_scipys_bootstrap_over_items():
    gaps = np.random.default_rng(0).choice([-1, 0, 1], 400, p=[0.1, 0.7, 0.2])
    expected = bootstrap((gaps,), np.mean, method="percentile", rng=0).confidence_interval
    ours = paired_difference([[gaps[None]]])
    assert (ours.mean, ours.low, ours.high) == pytest.approx((gaps.mean(), *expected), abs=0.006)


def test_splits_or_seeds_that_disagree_widen_the_interval():
    gaps = np.repeat([[1], [1], [-1]], 1000, axis=1)
    assert paired_difference([[gaps[:2]]]).measurable
    assert not paired_difference([[gaps]]).measurable
    assert not paired_difference([[row[None] for row in gaps]]).measurable


def test_equal_methods_are_rarely_told_apart():
    rng = np.random.default_rng(0)
    draws = (rng.integers(2, size=(2, 5, 60)) for _ in range(100))
    assert sum(paired_difference([[a - b]]).measurable for a, b in draws) <= 5


@pytest.mark.parametrize(
    ("difference", "words"),
    [
        ((0, 0, 0), "no measurable"),
        ((0.02, 0, 0.04), "no measurable"),
        ((0.02, 0.01, 0.03), "2.0 points better"),
        ((-0.02, -0.03, -0.01), "2.0 points worse"),
    ],
)
def test_the_words_follow_the_interval(difference, words):
    assert in_words(Difference(*difference)).startswith(words)
