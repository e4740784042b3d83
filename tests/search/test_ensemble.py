"""A portfolio before the search, and an ensemble after it."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import gsp_tune
from gsp_tune.cluster import work
from gsp_tune.config.space import load_space
from gsp_tune.data.graph import TEST, TRAIN, UNLABELLED, VAL
from gsp_tune.heads.forest import Forest
from gsp_tune.record.events import Listener
from gsp_tune.record.selection import ranked
from gsp_tune.search.plan import Plan
from gsp_tune.selecting import reselect
from gsp_tune.training.inputs import Inputs
from tests.helpers import node_dataset, run_here, searched

PORTFOLIO = [
    {"views": "structure"},
    {"views": "smoothed"},
    {"views": "raw"},
    {"views": "raw", "diffusion": 0.8},
]
SPACE = {
    "ensemble": True,
    "head": "prototypes",
    "views": {"choice": ["structure", "smoothed", "raw"]},
    "diffusion": {"choice": [0, 0.8]},
    "spreading": 1,
    "lam": {"loguniform": [1e-4, 1e-1]},
    "lr": 0.01,
    "epochs": 3,
    "splits": 5,
    "controls": ["logistic"],
    "search": {"trials": 4, "portfolio": PORTFOLIO},
    "resources": {"pack": 1},
}


def saved(path, n_labelled=45, **changes):
    """A graph whose first nodes are for training, and whose others are a given test set."""
    parts = np.where(np.arange(90) < n_labelled, TRAIN, TEST)
    replace(node_dataset(), parts=parts, **changes).bundle().write(path)
    return str(path)


@pytest.fixture
def space(tmp_path):
    return SPACE | {"dataset": saved(tmp_path / "data.safetensors")}


def test_the_ensemble_predicts_and_the_winner_is_still_there(space):
    results = searched(space)
    (cell,), folder = results.cells, results.folder.path
    model, members = gsp_tune.load(folder), cell.choice.members
    assert cell.predicting_role == "ensemble" and cell.choice.compared == 4 + 4 + 1
    assert {member.source for member in members} == {"portfolio", "trial", "control"}
    assert [member.weight for member in members] == pytest.approx(model.weights)
    assert [member.values["method"] for member in members] == [
        member.config.method for member in model.members
    ]
    assert model.estimate == cell.estimate and model.estimate.beats_chance
    assert gsp_tune.load(folder, role="winner").config.values == cell.choice.config

    mean = sum(w * each.scores() for w, each in zip(model.weights, model.members, strict=True))
    assert np.array_equal(model.scores().argmax(1), mean.argmax(1))
    accuracy = (model.scores().argmax(1) == node_dataset().labels)[45:].mean()
    assert accuracy > 0.9
    assert cell.roles["ensemble"].metrics["test_accuracy"] == pytest.approx(accuracy, abs=0.06)
    assert np.sum(cell.choice.confusion, 1) == pytest.approx([15, 15, 15], abs=1e-4)
    assert cell.choice.benefits.keys() == {"graph", "prompt"}


def test_the_search_starts_from_the_portfolios_best_and_then_refines_the_prompt(space):
    results = searched(space)
    portfolio, trials = results.folder.trials()["portfolio of main"], results.cells[0].trials

    def setting(trial):
        return trial.values["views"], trial.values["diffusion"]

    assert {(t.values["method"], t.values["epochs"]) for t in portfolio} == {("no-prompt", 0)}
    assert list(map(setting, trials[:2])) == list(map(setting, ranked(portfolio)[:2]))
    assert setting(trials[2]) == setting(ranked(trials[:2])[0]) != ("structure", 0)
    assert len({trial.values["lam"] for trial in trials}) == 4


def test_test_labels_change_nothing_of_the_ensemble(space, tmp_path):
    labels = node_dataset().labels
    labels[45:] = np.roll(labels[45:], 1)
    other = saved(tmp_path / "other.safetensors", labels=labels)
    first, second = searched(space), searched(space, "second", dataset=other)
    assert np.array_equal(*(gsp_tune.load(each.folder.path).scores() for each in (first, second)))
    (first,), (second,) = first.cells, second.cells
    assert first.estimate == second.estimate
    assert second.roles["ensemble"].metrics["test_accuracy"] < 0.1


def test_it_can_be_added_to_a_finished_sweep_and_is_computed_once(space):
    without = searched(space, ensemble=False).cells[0]
    assert "ensemble" not in without.roles
    with_it = searched(space).cells[0]
    assert with_it.trials == without.trials and with_it.choice.trial == without.choice.trial
    with patch.object(work, "run_job", side_effect=AssertionError("It trained again.")):
        assert searched(space).cells[0].choice == with_it.choice
        assert searched(space, ensemble=False).cells[0].choice == without.choice


def test_select_and_refit_leave_it_predicting(space, workspace, without_ray):
    results = searched(space)
    folder, before = results.folder.path, results.cells[0].choice
    with patch("gsp_tune.selecting.rebuild"):
        reselect(results.folder, workspace, Listener(), "one-se", 0, None, None)
    after = results.folder.selection().cells["main"]
    assert after.rule.select == "one-se" and after.members == before.members
    assert after.models["ensemble"] == before.models["ensemble"]

    ran = run_here("predict", folder, "--refit", "--to", "again.csv")
    assert "from the ensemble" in ran.stdout and "judging by 45 labels" in ran.stdout
    assert (pd.read_csv("again.csv").eval("label == known_label")).mean() > 0.9


def test_after_a_few_shots_the_model_is_weighed_again_on_all_its_labels(space):
    results = searched(space, shots=1)
    (cell,), model = results.cells, gsp_tune.load(results.folder.path)
    assert model.estimate.label_counts == [15, 15, 15]
    assert [member.weight for member in cell.choice.members] == pytest.approx(model.weights)
    assert searched(space, shots=1).cells[0].choice == cell.choice


def test_with_one_label_a_class_it_is_a_fixed_average(tmp_path):
    labels = np.where(np.arange(90) < 3, np.arange(90), UNLABELLED)
    model = gsp_tune.fit(SPACE, dataset=saved(tmp_path / "few.safetensors", labels=labels))
    assert model.weights == pytest.approx([1 / 6] * 6) and model.estimate is None
    assert [m.config.views.views for m in model.members[:4]] == [s["views"] for s in PORTFOLIO]
    assert (model.scores().argmax(1) == node_dataset().labels).mean() > 0.7


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1", "roc-auc"])
def test_a_class_that_only_a_given_validation_set_has_is_learned(tmp_path, metric):
    data, rows = node_dataset(), np.arange(90)
    parts = np.where(rows >= 70, TEST, np.where((rows % 7 == 0) & (rows < 50), VAL, TRAIN))
    labels = np.where((data.labels == 2) & (parts == TRAIN), UNLABELLED, data.labels)
    replace(data, labels=labels, parts=parts).bundle().write(path := tmp_path / "d.safetensors")
    model = gsp_tune.fit(SPACE, {"search.metric": metric}, dataset=path, splits=1)
    assert model.estimate.metric == metric and set(model.predict()["label"]) == {"a", "b", "c"}


def test_any_space_can_have_one(graph_folder):
    keys = {"lam": {"grid": [1e-4, 1e-2]}, "hidden": 8, "epochs": 3, "pretrain.epochs": 1}
    (cell,) = searched(keys, dataset=str(graph_folder), ensemble=True, controls=[]).cells
    assert sorted(member.number for member in cell.choice.members) == [0, 1]


def test_a_setting_that_fails_is_named_and_the_rest_go_on(space):
    portfolio = [*PORTFOLIO, {"head": "forest"}]
    keys = {"head": {"choice": ["prototypes", "forest"]}, "search.portfolio": portfolio}
    with patch.object(Forest, "fit", side_effect=ValueError("no trees")):
        (cell,) = searched(space, **keys).cells
    assert cell.predicting_role == "ensemble"
    assert "1 of its 5 settings failed: ValueError: no trees" in " ".join(cell.troubles)


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ({"views": "similar"}, "views is similar, which the space does not search"),
        ({"hops": 2}, "hops is not a key that the space searches"),
        ({"lam": 0.01}, "lam has no effect"),
        ({"diffusion": 2}, "diffusion got 2, expected"),
    ],
)
def test_a_setting_outside_its_space_is_refused(setting, problem):
    with pytest.raises(gsp_tune.GspTuneError, match=f"search.portfolio: in setting 2, {problem}"):
        load_space(SPACE | {"dataset": "digits"}, {"search.portfolio": [{}, setting]})


def test_overrides_hold_for_the_portfolio_too(workspace):
    overrides = {"dataset": "digits", "spreading": 0, "views": {"choice": ["raw", "smoothed"]}}
    (portfolio,) = Plan.of(
        load_space("recommended", overrides), Inputs(workspace)
    ).portfolios.values()
    settings = [portfolio.config(point).views for point in portfolio.points]
    assert {each.views for each in settings} == {"raw", "smoothed"}
    assert not any(each.spreading for each in settings)
