"""What a search claims for the prompt, and that what was asked of it happens. No Ray is started."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gsp_tune
from gsp_tune.driver import folder_for
from gsp_tune.heads import logistic
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.page import write_report
from gsp_tune.report.questions import cell_answers
from gsp_tune.report.results import Results
from gsp_tune.report.statistics import Difference
from gsp_tune.report.verdict import verdict
from gsp_tune.search.outdated import faults_of
from tests.cluster.harness import ROOT
from tests.helpers import searched
from tests.search.test_plan import plan

RATES = {"lr": {"grid": [1e-6, 0.05]}, "lam": {"grid": [0, 0.01]}}
BRIEF = {"views": "raw", "epochs": 15, "splits": 2, "shots": 3, "controls": ["no-prompt", "dense"]}


def said_of(cell, role, gain):
    vars(cell)["gains"] = {role: gain}
    return cell_answers(cell)["parts"].details[-1]


def test_the_prompt_is_held_against_a_search_without_one(graph_folder):
    results = searched(BRIEF | RATES, dataset=str(graph_folder))
    (cell,), rival = results.cells, results.folder.trials()["no-prompt rival of main"]
    assert sorted(trial.values["lr"] for trial in rival) == [1e-6, 0.05] and len(cell.trials) == 4
    best = max(rival, key=lambda trial: trial.outcome.score)
    assert cell.roles["no-prompt"].values == best.values
    write_report(results)
    table = pd.read_csv(results.folder.path / "results.csv", index_col="role")
    assert table["tuned"].dropna().to_dict() == {"dense": False, "no-prompt": True}
    assert table.loc["winner", "estimate"] == pytest.approx(cell.estimate.value)
    page = (results.folder.path / "report.html").read_text()
    assert page.index("Chosen on validation") < page.index(cell.estimate.sentences("node")[0])

    gain = Difference(0.02, 0.01, 0.03)
    assert "equally tuned: 2.0 points better" in said_of(cell, "no-prompt", gain)
    untuned = said_of(cell, "dense", gain)
    assert "not shown" in untuned and "search.rivals" in untuned and "better" not in untuned
    assert "no measurable difference" in said_of(cell, "dense", Difference(0.02, -0.01, 0.05))


def test_rivals_are_shared_between_methods_and_need_a_test_set_and_something_to_tune(graph_folder):
    def rivals(keys):
        made = plan(
            BRIEF | {"search.rivals": ["no-prompt", "dense"]} | keys, dataset=str(graph_folder)
        )
        return sorted({rival.name for cell in made.cells for rival in made.tested_rivals(cell)})

    assert rivals(RATES | {"method": {"each": ["gsfp", "gsmfp"]}}) == [
        "dense rival of method=gsfp",
        "dense rival of method=gsmfp",
        "no-prompt rival of main",
    ]
    assert not rivals(RATES | {"shots": "all"}) and not rivals({"lam": RATES["lam"]})


def test_a_longer_search_gives_the_same_winner_a_new_estimate_and_model(graph_folder):
    keys = BRIEF | {
        "lr": {"grid": [0.05, 1e-6, 2e-6]},
        "controls": [],
        "dataset": str(graph_folder),
    }
    first, again, longer = (
        searched(keys | {"search.trials": n}).cells[0].choice for n in (1, 1, 3)
    )
    assert first == again and first.roles == longer.roles
    assert first.models != longer.models and len(list(Path("sweep/fits").iterdir())) == 1
    assert gsp_tune.load("sweep").estimate == longer.estimates["winner"]


HOOKED = """
import gsp_tune
class Hooked(gsp_tune.Method):
    def prompt_layer(self, x, layer):
        return 2 * x
"""


@pytest.mark.parametrize("method", ["uniprompt", "edgeprompt", "edgeprompt-plus", "hook.py:Hooked"])
def test_a_method_that_acts_through_the_encoder_brings_it(graph_folder, method):
    Path("hook.py").write_text(HOOKED)
    keys = {"method": {"choice": [method, "gsfp"]}, "views": {"choice": ["raw", "smoothed"]}}
    made = plan(keys, dataset=str(graph_folder))
    (cell,) = made.cells
    views = {(p["method"] == "gsfp", cell.config(p).views.views) for p in cell.points}
    assert views == {
        (True, "raw"),
        (True, "smoothed"),
        (False, "raw+encoded"),
        (False, "smoothed+encoded"),
    }
    assert len(made.encoders()) == 1 and "its views include encoded" in " ".join(made.notes())


def payments():
    """Who pays and who is paid differ only in the direction of their edges."""
    rng, n = np.random.default_rng(0), 200
    labels = np.where(np.arange(n) < 40, np.where(np.arange(n) % 2, "payee", "payer"), "")
    ends = 2 * rng.integers(n // 2, size=(800, 2)) + np.array([0, 1])
    nodes = pd.DataFrame({"id": np.arange(n), "label": labels})
    return {"nodes": nodes, "edges": pd.DataFrame(ends, columns=["source", "target"])}


def test_recommended_finds_that_direction_matters_and_other_spaces_say_that_they_drop_it():
    brief = {"search.trials": 2, "epochs": 2, "pretrain.epochs": 1}
    with pytest.warns(UserWarning, match="There are no features") as said:
        model = gsp_tune.fit("recommended", brief, dataset=payments())
    assert "both directions" not in str(said[0].message)
    assert model.members[0].config.reads_direction
    assert ((model.predict()["label"] == "payee") == (np.arange(200) % 2)).mean() > 0.95
    with pytest.warns(UserWarning, match="used in both directions.*undirected=false"):
        gsp_tune.fit(dataset=payments(), views="raw", epochs=1)


def test_a_solver_that_stops_early_says_so(graph_folder, monkeypatch):
    keys = {"views": "raw", "head": "logistic", "epochs": 1, "dataset": str(graph_folder)}
    assert not searched(keys, out="converged").cells[0].troubles
    monkeypatch.setattr(logistic, "MOST_SOLVER_STEPS", 2)
    said = verdict(searched(keys).cells[0])
    assert any("1 of 1 trials" in line and "before it had converged" in line for line in said)
    with pytest.warns(UserWarning, match="before it had converged"):
        gsp_tune.fit(keys)


def test_a_change_to_what_a_plug_in_imports_is_another_sweep(graph_folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("goal_parts").mkdir()
    Path("goal_parts/__init__.py").write_text("from .numbers import GOAL\n")
    Path("mine.py").write_text(
        "import numpy, gsp_tune\nfrom goal_parts import GOAL\n"
        "class Mine(gsp_tune.Objective):\n    pass\n"
    )

    def planned(goal, unrelated=""):
        Path("goal_parts/numbers.py").write_text(f"GOAL = {goal}\n")
        Path("goal_parts/unrelated.py").write_text(unrelated)
        made = plan({"pretrain.objective": "mine.py:Mine"}, dataset=str(graph_folder))
        return made, made.fingerprint, made.inputs.encoder_key(made.cells[0].default)

    first, *before = planned(1)
    first.manifest(None).write(Path("sweep/sweep.json"))
    assert list(planned(1, "x = 1")[1:]) == before
    changed, *after = planned(2)
    assert not {*before} & {*after}
    with pytest.raises(gsp_tune.GspTuneError, match=r"goal_parts\.numbers"):
        folder_for(changed, "sweep", False)


@pytest.mark.parametrize(
    ("version", "values", "fault"),
    [
        ("0.1.0", {}, None),
        ("0.1.0", {"method": "all-in-one", "epochs": 10}, "never trained its tokens"),
        ("0.2.0", {"method": "all-in-one", "epochs": 10}, None),
        ("0.1.0", {"method": "mine.py:Mine"}, "own method"),
        ("0.4.0", {"method": "uniprompt", "views": "raw"}, "did nothing"),
        ("0.4.0", {"method": "uniprompt", "views": "raw+encoded"}, None),
        ("0.4.0", {"views": "similar"}, "order of the data's rows"),
        ("0.4.0", {"views": "similar", "dataset": "Cora"}, None),
    ],
)
def test_trials_that_an_earlier_release_trained_wrongly_are_known(version, values, fault):
    results = Results.read(
        SweepFolder(shutil.copytree(ROOT / "tests/released/format-1", Path("s")))
    )
    manifest = results.manifest.model_copy(update={"versions": {"gsp-tune": version}})
    trials = [replace(trial, values=trial.values | values) for trial in results.cells[0].trials]
    assert [fault in text for text in faults_of(manifest, trials)] == [True] * bool(fault)
    assert not faults_of(manifest.model_copy(update={"by_id": True}), trials)
