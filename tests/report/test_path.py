"""The evidence for λ, and the effects of the other keys."""

import numpy as np
import pytest
from scipy.stats import sem

from gsp_tune.record.outcome import Outcome
from gsp_tune.record.trials import TrialRecord
from gsp_tune.report.effects import effects
from gsp_tune.report.path import LambdaPath, chance_of_no_difference


def trials(values, scores, sparsities=None):
    rows = zip(values, scores, sparsities or [None] * len(values), strict=True)
    return [
        TrialRecord("main", n, "complete", own, "", Outcome(list(val), sparsity), 0, 0)
        for n, (own, val, sparsity) in enumerate(rows)
    ]


def path_of(scores, chosen, key="lam", values=(0.1, 0.2, 0.3, 0.4)):
    return LambdaPath(trials([{key: v} for v in values], scores, [0, 0.6, 0.9, 1]), [key], chosen)


FALLING = np.array([[0.8, 0.7, 0.9], [0.78, 0.71, 0.9], [0.75, 0.66, 0.84], [0.5, 0.41, 0.6]])


def test_rows_have_errors_and_both_rules():
    rows = path_of(FALLING, 2).rows()
    assert [row["val_accuracy_se"] for row in rows] == pytest.approx(sem(FALLING, 1))
    assert [row["below_best_se"] for row in rows] == pytest.approx(sem(FALLING[0] - FALLING, 1))
    marked = {
        name: [row[name] for row in rows].index(True) for name in ("best", "one_se", "chosen")
    }
    assert marked == {"best": 0, "one_se": 1, "chosen": 2}


def test_the_sentence_says_which_how_sure_and_what_less_costs():
    assert path_of(FALLING, 1).sentences() == [
        "With λ = 0.2 the winner's prompt leaves 60.0% of the features untouched, and validation "
        "accuracy is 79.7% (standard error 5.5).",
        "Of the 4 values tried, 2 are within one standard error of the best.",
        "A prompt on half as many features or fewer (λ = 0.3, sparsity 90.0%) would lower "
        "validation accuracy by 4.7 points (standard error 0.9).",
    ]
    empty, _ = path_of(FALLING, 3, "nonzeros", (100, 40, 10, 0)).sentences()
    assert empty.startswith("With nonzeros = 0 the winner's prompt changes no feature")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (0, "would not change validation accuracy."),
        (0.02, "would raise validation accuracy by 2.0 points (standard error 0.0)."),
        (-0.02, "would lower validation accuracy by 2.0 points (standard error 0.0)."),
    ],
)
def test_an_empty_prompt_is_spoken_of_as_removed(change, said):
    scores = np.array([*FALLING[:3], FALLING[2] + change])
    assert path_of(scores, 2).sentences()[-1].endswith(f"Removing the prompt (λ = 0.4) {said}")


def test_the_cost_of_sparsity_is_only_between_trials_that_differ_in_nothing_else():
    def sentence(rates):
        values = [{"lam": lam, "lr": lr} for lam, lr in zip((1, 2, 3, 4), rates, strict=True)]
        return LambdaPath(trials(values, FALLING, [0, 0.6, 0.9, 1]), ["lam", "lr"], 1).sentences()[
            -1
        ]

    assert "(λ = 4) would lower validation accuracy by 29.3" in sentence([1, 2, 1, 2])
    assert sentence([1, 2, 3, 4]).endswith("differs from the winner in sparsity alone.")


@pytest.mark.parametrize(
    ("values", "sparsity", "is_shown"),
    [
        ({"adapter": "svd"}, 0.5, True),
        ({"adapter": "svd"}, 0, False),
        ({"adapter": "learned"}, 0.5, False),
        ({"adapter": "learned", "prompt_space": "attributes"}, 0.5, True),
    ],
)
def test_stability_is_shown_where_it_means_something(values, sparsity, is_shown):
    outcome = Outcome([0.5, 0.6], sparsity, overlap=(0.8, 0.5))
    trial = TrialRecord("main", 0, "complete", values | {"lam": 1}, "", outcome, 0, 0)
    path = LambdaPath([trial], ["lam"], 0)
    assert (path.rows()[0]["stability"] == 0.8) == is_shown
    assert ("Stability (by chance)" in path.table().headers) == is_shown


def test_many_other_keys_share_a_column_after_the_results():
    values = [dict.fromkeys("abcd", 0) | {"lam": 1}, dict.fromkeys("abcd", 0) | {"lam": 2, "c": 5}]
    table = LambdaPath(trials(values, FALLING[:2], [0, 1]), ["lam", *"abcd"], 0).table()
    assert table.headers[:3] == ["Trial", "λ", "Validation"]
    assert [row[-1] for row in table.rows] == ["", "c = 5"]


@pytest.mark.parametrize("scores", [np.full((4, 3), 0.5), FALLING[:, :1], FALLING[[0, 1, 0, 1]]])
def test_it_says_so_where_validation_cannot_tell(scores):
    said = "cannot tell the 4 values tried apart" if scores.shape[1] == 1 else "could be chance"
    assert said in path_of(scores, 1).sentences()[1]


@pytest.mark.parametrize("splits", [2, 5, 20])
@pytest.mark.parametrize("walks", [False, True])
def test_equal_values_are_seldom_told_apart_even_where_neighbours_move_together(splits, walks):
    noise = np.random.default_rng(splits).normal(size=(600, 16, splits))
    found = list(map(chance_of_no_difference, noise.cumsum(1) if walks else noise))
    assert np.mean(np.less(found, 0.05)) < 0.07


def test_a_fall_at_the_end_of_a_path_is_usually_found():
    fall = -np.maximum(np.arange(16) - 11, 0)[:, None]
    scores = fall + np.random.default_rng(0).normal(size=(200, 16, 5))
    assert np.mean([chance_of_no_difference(own) < 0.05 for own in scores]) > 0.9


@pytest.mark.parametrize("planted", ["views", "lr"])
def test_the_effects_recover_a_planted_key_from_twelve_trials(planted):
    rng, planted_shares, shares = np.random.default_rng(0), [], []
    for _ in range(50):
        views, rates = rng.permutation(list("abcd") * 3), 10 ** rng.uniform(-4, -1, 12)
        others = [{"whitening": rng.random(), "hops": int(rng.choice([2, 10]))} for _ in views]
        values = [
            {"views": str(v), "lr": float(r)} | o
            for v, r, o in zip(views, rates, others, strict=True)
        ]
        signal = 0.3 * (views == "a") if planted == "views" else -0.1 * (np.log10(rates) + 2) ** 2
        found = effects(
            trials(values, (signal + rng.normal(0, 0.02, 12))[:, None]), list(values[0])
        )
        assert next(iter(found)) == planted
        planted_shares.append(found.pop(planted))
        shares += found.values()
    assert np.mean(planted_shares) > 0.8 and np.mean(shares) < 0.12
