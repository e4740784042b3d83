"""Users' own views and heads, written as the manual says."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gsp_tune
from gsp_tune import in_process
from gsp_tune.config.space import load_space
from gsp_tune.inference.disclosure import rows_held
from gsp_tune.search.plan import Plan
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace
from tests.cluster.harness import ROOT
from tests.helpers import graph_dataset, searched, write_graph

PAGE = (ROOT / "docs/guides/extending.md").read_text().split("## A view and a head")[1]
PARTS, CALL, *_ = re.findall(r"^```py\n(.*?)^```", PAGE, re.M | re.S)
VIEW, HEAD = "my_parts.py:TwoSteps", "my_parts.py:SoftNeighbours"
OTHERS = """
import numpy as np, torch, gsp_tune

class Power(gsp_tune.View):
    width = 1

    class Options(gsp_tune.Options):
        power: float = 1.0

    def rows(self, data):
        return data.adjacency.sum(axis=1)[:, None] ** self.options.power

class Centred(gsp_tune.View):
    def fit(self, graph, adapter):
        self.register_buffer("first", torch.tensor(graph.features[:1] @ adapter.numpy()))

    def rows(self, data):
        return data.features - self.first

class Narrow(gsp_tune.View):
    def rows(self, data):
        return data.features[:, :2]

class Undefined(gsp_tune.View):
    def rows(self, data):
        return data.features * np.nan

class Forgetful(gsp_tune.Head):
    def fit(self, z, labels):
        self.means = torch.stack([z[labels == c].mean(0) for c in range(self.n_classes)])

    def scores(self, z):
        return z @ self.means.T

class Stale(Forgetful):
    def __init__(self, options, width, n_classes):
        super().__init__(options, width, n_classes)
        self.means = torch.zeros(n_classes, width)

class Trained(gsp_tune.Head):
    holds_rows = False

    def __init__(self, options, width, n_classes):
        super().__init__(options, width, n_classes)
        self.layer = torch.nn.Linear(width, n_classes)

    def scores(self, z):
        return self.layer(z)
"""


@pytest.fixture(autouse=True)
def files():
    Path("my_parts.py").write_text(PARTS)
    Path("others.py").write_text(OTHERS)


def accuracy(model):
    table = model.predict()
    return (table["label"] == table["known_label"]).mean()


def test_the_manuals_view_and_head_run_in_recommended(monkeypatch):
    shutil.copytree(ROOT / "docs/example", "docs/example")
    searches = []
    search_here = in_process.search_here

    def recorded(plan, folder):
        searches.append(search_here(plan, folder))
        return searches[-1]

    monkeypatch.setattr(in_process, "search_here", recorded)
    exec(CALL, names := {"gsp_tune": gsp_tune})

    (trials,) = (cell.trials for cell in searches[0].cells)
    assert {trial.state for trial in trials} == {"complete"}
    with_both = [
        t for t in trials if (t.values["views"], t.values["head"]) == (f"smoothed+{VIEW}", HEAD)
    ]
    assert max(trial.outcome.score for trial in with_both) > 0.7
    assert all(("bandwidth" in t.values) == (t.values["head"] == HEAD) for t in trials)
    unlabelled = names["model"].predict()[60:]
    assert (unlabelled["label"] == ["bakery", "bar", "books"] * 30).mean() > 0.7


@pytest.mark.parametrize("method", ["gsfp", "no-prompt"])
@pytest.mark.parametrize("task", ["node", "graph"])
def test_a_model_carries_them_and_predicts_the_same_once_loaded(graph_folder, task, method):
    dataset = graph_folder if task == "node" else write_graph(Path("graphs"), graph_dataset())
    keys = {"views": f"{VIEW} + Raw", "head": HEAD, "method": method, "epochs": 5}
    model = gsp_tune.fit(keys, dataset=dataset)
    assert model.config.values["views"] == f"raw+{VIEW}" and accuracy(model) > 0.8
    model.save("saved")
    Path("my_parts.py").unlink()
    with pytest.raises(gsp_tune.GspTuneError, match="carries Python code"):
        gsp_tune.load("saved")
    pd.testing.assert_frame_equal(
        gsp_tune.load("saved", trust_code=True).predict(), model.predict()
    )


def test_the_prompt_learns_through_a_users_head(graph_folder):
    model = gsp_tune.fit(dataset=graph_folder, views="raw", head=HEAD, lam=0, epochs=5)
    assert model.sparsity == 0


def test_a_heads_parameters_train(graph_folder):
    keys = {"dataset": graph_folder, "views": "smoothed", "head": "others.py:Trained"}
    brief, longer = (gsp_tune.fit(keys, lr=lr, epochs=30) for lr in (1e-9, 0.03))
    assert accuracy(brief) < 0.7 and accuracy(longer) > 0.9


def test_a_views_own_key_changes_its_rows_from_trial_to_trial(graph_folder):
    space = {"dataset": graph_folder.as_posix(), "views": "others.py:Power", "epochs": 1}
    (cell,) = searched(space, head="logistic", power={"grid": [0.1, 4]}).cells
    assert len({trial.outcome.log_loss for trial in cell.trials}) == 2


def test_an_edit_to_a_view_makes_another_sweep(graph_folder):
    def fingerprint():
        space = load_space({"dataset": graph_folder.as_posix(), "views": f"raw+{VIEW}"})
        return Plan.of(space, Inputs(Workspace.from_environment())).fingerprint

    before = fingerprint()
    assert fingerprint() == before
    Path("my_parts.py").write_text(PARTS + "# edited\n")
    assert fingerprint() != before


@pytest.mark.parametrize(
    ("keys", "holder"),
    [
        ({"views": "raw", "head": HEAD}, HEAD),
        ({"views": "raw+others.py:Centred", "head": "prototypes"}, "others.py:Centred"),
        ({"views": VIEW, "head": "others.py:Trained"}, None),
    ],
)
def test_a_model_says_which_of_them_may_hold_rows(graph_folder, keys, holder):
    said = rows_held(gsp_tune.fit(keys, dataset=graph_folder, epochs=1).bundle().meta)
    assert holder in said if holder else not said


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"views": "others.py:Narrow"}, r"shape \(60, 2\), and not \(60, 8\).*set its width"),
        ({"views": "others.py:Undefined"}, "Undefined returned NaN"),
        ({"views": "others.py:Trained"}, "no class Trained that extends gsp_tune.View"),
        ({"views": "raw+missing.py:View"}, "missing.py does not exist"),
        ({"views": "raw", "head": "others.py:Forgetful"}, "register_buffer"),
        ({"views": "raw", "head": "others.py:Stale"}, "predicts otherwise"),
        ({"head": "prototype"}, "Did you mean 'prototypes'"),
    ],
)
def test_a_mistake_is_named_before_any_training(graph_folder, keys, message):
    with pytest.raises(gsp_tune.GspTuneError, match=message):
        gsp_tune.fit(keys, dataset=graph_folder)


def test_a_view_of_ones_own_is_what_its_rows_say(graph_folder):
    model = gsp_tune.fit(
        dataset=graph_folder, views="others.py:Power", method="no-prompt", epochs=1
    )
    degrees = model.read_data().graph.adjacency.sum(axis=1)
    # A single column that is scaled to length one keeps only its side of the mean.
    agreement = np.sign(model.embed()[:, 0]) * np.sign(degrees - degrees.mean())
    assert abs(agreement.mean()) == 1
