"""The figure to expect, in simulations whose truth is known, and through `fit` and a refit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax
from scipy.stats import binomtest

import gsp_tune
from gsp_tune.cli.predict import write_predictions
from gsp_tune.inference.assessment import WORTH_OF_AN_ITEM, Assessment
from gsp_tune.inference.fitting import refitted
from gsp_tune.inference.luck import Entrants, Luck, Questions, without_luck
from gsp_tune.metrics import score
from tests.helpers import node_dataset, searched, tables_of, write_graph

SETTINGS, WIDTH = 24, 24


def simulated(rng, per_class, n_classes, signal, metric):
    """A search among prototype classifiers, each on a few of the columns, cross-validated as a
    sweep does. Returns its assessment, its validation figure and the truth."""
    centres = signal * rng.normal(size=(n_classes, WIDTH))
    masks = rng.random((SETTINGS, 1, 1, WIDTH)) < 0.3

    def drawn(count):
        labels = np.repeat(np.arange(n_classes), count)
        return centres[labels] + rng.normal(size=(len(labels), WIDTH)), labels

    def logs(train, items, used=masks):
        means = np.stack([x[train & (labels == c)].mean(0) for c in range(n_classes)])
        prototypes = means * used
        prototypes /= np.linalg.norm(prototypes, axis=-1, keepdims=True) + 1e-9
        return log_softmax((items[:, None] * prototypes).sum(-1), -1)

    x, labels = drawn(per_class)
    folds, held_out = np.arange(len(x)) % 5, np.empty((SETTINGS, len(x), n_classes))
    for fold in range(5):
        held_out[:, folds == fold] = logs(folds != fold, x[folds == fold])
    figures = [score(metric, labels, scores) for scores in held_out]
    best, questions = int(np.argmax(figures)), Questions(np.arange(len(x)), labels)
    fair = without_luck([Entrants(list(held_out), 0.0, np.zeros(SETTINGS))], questions, metric)
    luck = Luck.between(questions.at_face_value(metric, held_out[best]), fair)
    assessment = Assessment.of(held_out[best], questions, luck, np.bincount(labels), metric)
    others, answers = drawn(300)
    return assessment, figures[best], score(metric, answers, logs(folds >= 0, others, masks[best]))


@pytest.mark.slow
def test_the_estimate_is_near_the_truth_and_its_interval_holds_it():
    rng, errors = np.random.default_rng(0), {}
    for per_class, metric in ((3, "accuracy"), (5, "balanced-accuracy"), (20, "accuracy")):
        runs = [
            simulated(rng, per_class, rng.choice([2, 4, 6]), rng.uniform(0, 1.2), metric)
            for _ in range(300)
        ]
        assessments, validated, truths = zip(*runs, strict=True)
        estimates = [assessment.estimate for assessment in assessments]
        value, low, high = np.array([[e.value, e.low, e.high] for e in estimates]).T
        assert np.mean((low <= truths) & (truths <= high)) >= 0.9
        assert np.mean(np.subtract(validated, truths)) > 0.03
        errors[per_class] = np.mean(value - truths)
    assert np.mean([*errors.values()]) == pytest.approx(0, abs=0.03)
    assert max(errors.values()) < 0.03 and errors[20] > -0.03
    # A few labels cannot tell a clear signal from luck, and there it errs on the low side.
    assert min(errors.values()) > -0.08


@pytest.mark.parametrize(
    ("per_class", "n_classes", "metric", "repeats"),
    [
        (5, 2, "accuracy", 100),
        (20, 2, "accuracy", 100),
        (3, 5, "accuracy", 100),
        (20, 2, "roc-auc", 30),
    ],
)
def test_meaningless_labels_seldom_beat_chance(per_class, n_classes, metric, repeats):
    rng = np.random.default_rng(0)
    runs = [simulated(rng, per_class, n_classes, 0, metric)[0] for _ in range(repeats)]
    assert np.mean([run.estimate.beats_chance for run in runs]) <= 0.07
    assert np.median([run.doubt for run in runs]) > 0.7


def test_the_evidence_is_in_standard_deviations_of_shuffled_labels():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 50, p=[0.7, 0.2, 0.1])
    twice = Questions(np.tile(np.arange(50), 2), np.tile(labels, 2))
    by_luck = twice.evidence(rng.normal(size=(100, 3)) + np.array([2, 0, 0]), shuffled=True)
    assert (by_luck.mean(), by_luck.std()) == pytest.approx((0, 1), abs=0.08)


def test_without_a_choice_the_interval_is_wilsons():
    labels = np.arange(200) % 2
    answers = np.where(np.arange(200) < 160, labels, 1 - labels)
    questions = Questions(np.arange(200), labels)
    estimate = Assessment.of(
        np.eye(2)[answers], questions, Luck(), np.array([100, 100]), "accuracy"
    ).estimate
    worth = round(200 * WORTH_OF_AN_ITEM)
    wilson = binomtest(round(0.8 * worth), worth).proportion_ci(method="wilson")
    high = 1 - (1 - wilson.high) * (99 / 100) ** 0.5  # A held-out item's class lacks a label.
    found = (estimate.value, estimate.low, estimate.high)
    assert found == pytest.approx((0.8, wilson.low, high), abs=1e-6)


def noise(n=300, labelled=40):
    data, rng = node_dataset(n), np.random.default_rng(0)
    labels = np.where(np.arange(n) < labelled, rng.permutation(n) % 4 == 0, -1)
    return tables_of(replace(data, labels=labels, classes=["usual", "rare"]))


SEARCH = {"head": {"choice": ["prototypes", "logistic"]}, "epochs": 2, "search.trials": 12}
SEARCH |= {"views": {"choice": ["raw", "smoothed", "similar", "neighbours", "structure"]}}


def test_labels_that_show_nothing_give_the_classes_shares_also_after_a_refit(capsys):
    data = write_graph(Path("noise"), tables=noise())
    results = searched(SEARCH, dataset=str(data))
    estimate, model = results.cells[0].estimate, gsp_tune.load(results.folder.path)
    assert model.estimate == estimate and not estimate.beats_chance
    for refit in (False, True):
        write_predictions(results.folder.path, [], Path("p.csv"), None, None, refit, False)
        assert "no better than chance" in capsys.readouterr().out
        usual = pd.read_csv("p.csv")["score_usual"]
        assert np.abs(usual - estimate.chance).mean() < 0.1


def test_fit_returns_the_model_that_the_search_would_predict_with():
    data = write_graph(Path("graph"))
    model, results = gsp_tune.fit(SEARCH, dataset=data), searched(SEARCH, dataset=str(data))
    assert model.estimate == results.cells[0].estimate and model.estimate.beats_chance
    assert model.predict().equals(gsp_tune.load(results.folder.path).predict())
    assert f"expect {100 * model.estimate.value:.1f}% accuracy" in repr(model)


def test_a_model_fitted_on_more_labels_than_its_trials_has_a_figure_for_those():
    data, rng = node_dataset(1500), np.random.default_rng(0)
    x = (np.eye(10)[data.labels] * 1.5 + rng.normal(size=(1500, 10))).astype(np.float32)
    folder = write_graph(Path("g"), replace(data, graph=replace(data.graph, features=x)))
    keys = {"views": "raw", "head": "logistic", "epochs": 1, "whitening": {"grid": [0, 0.5]}}
    results = searched(keys, dataset=str(folder), shots=1, controls=[])
    (cell,), table = results.cells, gsp_tune.load(results.folder.path).predict()
    truth = (table["label"] == table["known_label"]).mean()
    assert cell.winner.metrics["test_accuracy"] < cell.estimate.low < truth < cell.estimate.high


def test_fit_uses_every_label_and_a_refit_has_its_own_figure():
    keys = {"views": "raw", "head": "logistic", "epochs": 1}
    tables = tables_of(node_dataset(600))
    everything = gsp_tune.fit(keys, dataset=tables)
    assert everything.estimate.label_counts == [200] * 3
    few = tables | {"nodes": tables["nodes"].copy()}
    few["nodes"].loc[(few["nodes"].index >= 30) | (few["nodes"]["label"] == "c"), "label"] = ""
    model = gsp_tune.fit(keys, dataset=few)
    assert model.predict()["known_label"].isna().sum() == 580
    with pytest.warns(UserWarning, match=r"fitted without 'c'.*--refit"):
        model.predict(tables)
    again, _ = refitted(model, model.read_data(tables), "all", "accuracy")
    assert again.classes == ["a", "b", "c"] and again.estimate.label_counts == [200] * 3
    widths = [m.estimate.high - m.estimate.low for m in (again, model)]
    assert widths[0] < 0.6 * widths[1]


def test_classes_with_one_label_count_as_missed_and_are_mentioned():
    tables = tables_of(node_dataset())
    tables["nodes"].loc[
        (tables["nodes"]["label"] == "c") & (tables["nodes"].index > 2), "label"
    ] = ""
    estimate = gsp_tune.fit(dataset=tables, method="propagate").estimate
    assert 0.8 < estimate.value <= 60 / 61
    said = " ".join(estimate.sentences("node"))
    assert "may hold further classes" in said and "as common among other nodes" in said
