from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gsp_tune.data.graph import TEST, TRAIN, UNLABELLED, VAL, Dataset
from gsp_tune.data.splits import make_splits
from gsp_tune.errors import GspTuneError


def with_classes(*sizes, unlabelled=3):
    labels = np.r_[np.repeat(np.arange(len(sizes)), sizes), [UNLABELLED] * unlabelled].astype(int)
    return Dataset(
        "data", None, np.random.default_rng(0).permutation(labels), list("abcdef"[: len(sizes)])
    )


@given(
    st.lists(st.integers(5, 300), min_size=2, max_size=5),
    st.sampled_from([1, 3, "all"]),
    st.integers(0, 99),
)
def test_splits_are_disjoint_and_hide_the_test_labels(sizes, shots, seed):
    dataset = with_classes(*sizes)
    splits = make_splits(dataset, shots, 4, seed)
    for train, val in zip(splits.train, splits.val, strict=True):
        everything = np.sort(np.r_[train, val, splits.test])
        assert np.array_equal(everything, np.flatnonzero(dataset.labels != UNLABELLED))
        assert shots == "all" or (np.bincount(dataset.labels[train]) == shots).all()
    assert (splits.labels[splits.test] == UNLABELLED).all()
    assert not np.intersect1d(splits.for_refit().train[0], splits.test).size


def test_the_pool_follows_the_papers_one_to_nine():
    assert make_splits(with_classes(101, 31, 4), 1, 5, 0).counts == {
        "n_train": 3,
        "n_val": 14,
        "n_test": 119,
    }


def test_the_test_set_depends_on_the_seed_and_not_on_shots_or_splits():
    dataset = with_classes(60, 60)
    first, second, reseeded = (
        make_splits(dataset, *how, most_shots=5) for how in ((1, 2, 0), (5, 9, 0), (1, 2, 1))
    )
    assert np.array_equal(first.test, second.test)
    assert not np.array_equal(first.test, reseeded.test)


def test_sixty_labels_are_all_used_by_cross_validation():
    splits = make_splits(with_classes(30, 20, 10), "all", 5, 0)
    assert splits.counts == {"n_train": 48, "n_val": 12, "n_test": 0}
    assert np.array_equal(np.sort(np.concatenate(splits.val)), splits.pool)


def test_a_fifth_of_many_labels_is_sealed():
    assert len(make_splits(with_classes(300, 200), "all", 5, 0).test) == 100


def test_every_split_trains_on_every_class_however_small():
    splits = make_splits(with_classes(1, 2, 9), "all", 7, 0)
    assert all(len(set(splits.labels[train])) == 3 for train in splits.train)
    assert all(len(val) for val in splits.val)


@pytest.mark.parametrize("shots", [1, "all"])
def test_one_label_per_class_leaves_nothing_to_validate_on(shots):
    assert not make_splits(with_classes(1, 1), shots, 5, 0).can_validate


@pytest.mark.parametrize("shots", [1, "all"])
def test_a_split_column_is_obeyed(shots):
    dataset = with_classes(400, 400, unlabelled=0)
    parts = np.resize([TRAIN, TRAIN, VAL, TEST], 800)
    splits = make_splits(replace(dataset, parts=parts), shots, 3, 0)
    assert np.array_equal(splits.test, np.flatnonzero(parts == TEST))
    assert np.array_equal(splits.val[2], np.flatnonzero(parts == VAL))
    assert (parts[splits.train[2]] == TRAIN).all()


def test_more_shots_than_a_class_has_names_the_class():
    with pytest.raises(GspTuneError, match=r"Class 'b' of data has 4 labels.*Lower shots to 4"):
        make_splits(with_classes(30, 4), 5, 5, 0)
