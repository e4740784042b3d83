import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ttest_1samp

from gsp_tune.report.questions.answer import in_words
from gsp_tune.report.statistics import Difference, over_cells, paired_difference

COMPARISONS = 1500


def simulated(rng, seeds, splits, items, by_seed=0.0, by_split=0.0, by_item=0.0, lead=0.0):
    """One dataset's gaps between two methods, whose log odds of a right answer vary as given."""

    def correct(lead):
        odds = lead + by_seed * rng.normal(size=(seeds, 1, 1))
        odds = odds + by_split * rng.normal(size=(seeds, splits, 1))
        odds = odds + by_item * rng.normal(size=items)
        return (rng.random((seeds, splits, items)) < expit(odds)).astype(np.int8)

    return list(correct(lead) - correct(0))


def share_measurable(*datasets):
    rng = np.random.default_rng(0)
    found = (paired_difference([simulated(rng, **d) for d in datasets]) for _ in range(COMPARISONS))
    return np.mean([difference.measurable for difference in found])


@pytest.mark.parametrize(("seeds", "splits"), [(1, 2), (1, 3), (1, 5), (1, 20), (2, 5), (3, 1)])
def test_equal_methods_are_told_apart_one_time_in_twenty(seeds, splits):
    design = {"seeds": seeds, "splits": splits, "items": 400, "by_split": 0.8}
    assert 0.03 <= share_measurable(design) <= 0.07


@pytest.mark.parametrize(("seeds", "splits"), [(1, 2), (1, 5), (2, 2)])
@pytest.mark.parametrize(
    "noise",
    [
        {"items": 12},
        {"items": 20, "by_item": 30},
        {"items": 200, "by_item": 1, "by_split": 0.1},
    ],
)
def test_no_mixture_of_noises_makes_it_more_than_seven_in_a_hundred(seeds, splits, noise):
    assert share_measurable({"seeds": seeds, "splits": splits} | noise) <= 0.07


@pytest.mark.parametrize("others", [0.02, 0.1, 1])
def test_nor_does_a_mean_over_datasets_of_two_seeds(others):
    design = {"seeds": 2, "splits": 1, "items": 1000}
    assert share_measurable(design | {"by_seed": 1}, *[design | {"by_seed": others}] * 4) <= 0.07


def test_a_real_difference_is_found():
    design = {"seeds": 1, "splits": 5, "items": 400, "by_split": 0.15, "by_item": 1, "lead": 0.7}
    assert share_measurable(design) > 0.9


def test_with_one_source_of_error_it_is_students_interval():
    values = np.random.default_rng(0).normal(0.1, 0.1, 7)
    expected = (values.mean(), *ttest_1samp(values, 0).confidence_interval())
    by_split = np.repeat(values[:, None], 50, axis=1)
    for seeds in ([values[None]], [by_split], list(by_split[:, None])):
        assert tuple(vars(paired_difference([seeds])).values()) == pytest.approx(expected)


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


@pytest.mark.parametrize(("seeds", "by_seed", "by_fold"), [(1, 0, 0), (1, 0, 0.5), (3, 0.5, 0.1)])
def test_nor_do_folds_that_share_items_or_seeds_that_share_folds(seeds, by_seed, by_fold):
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        tested = [rng.permutation(200)[:80] for _ in range(5)]
        # Two equal methods, each with its luck on an item, a seed and a fold.
        items, of_seed, of_fold = (rng.normal(size=(n, 2, 1)) for n in (200, seeds, 5))
        cells = []
        for seed, fold in np.ndindex(seeds, 5):
            odds = 3 * items[tested[fold]] + by_seed * of_seed[seed] + by_fold * of_fold[fold]
            ours, theirs = (rng.random(odds.shape) < expit(odds)).astype(np.int8).swapaxes(0, 1)
            cells.append(({"dataset": "d", "seed": seed, "fold": fold}, (ours - theirs).T))
        found.append(over_cells(cells).measurable)
    assert np.mean(found) <= 0.07


def test_over_folds_alone_it_is_students_interval():
    values = np.random.default_rng(0).normal(0.1, 0.1, 7)
    cells = [
        ({"dataset": "d", "seed": 0, "fold": i}, np.full((1, 9), v)) for i, v in enumerate(values)
    ]
    expected = (values.mean(), *ttest_1samp(values, 0).confidence_interval())
    assert tuple(vars(over_cells(cells)).values()) == pytest.approx(expected)
