"""Whole sweeps on real Ray, Optuna and MLflow."""

from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

import gsp_tune
from gsp_tune.record.folder import SweepFolder
from tests.helpers import mlflow_runs, optuna_storage
from tests.search.test_sweeps import QUICK, sweep, sweep_again

pytestmark = [pytest.mark.usefixtures("local_ray"), pytest.mark.xdist_group("ray")]


def test_a_configuration_gives_the_same_result_in_any_worker(graph_folder):
    keys = {"backbone": {"grid": ["gcn", "gat", "sage"]}, "method": {"grid": ["gsfp", "gsmfp"]}}
    alone = sweep(graph_folder, resources={"workers": 1}, checkpoints=True, **keys)
    shared = sweep_again(graph_folder, fresh=True, **keys)

    def outcomes(result):
        return [
            (t.outcome.val, t.outcome.curves) for t in SweepFolder(result.folder).trials()["main"]
        ]

    assert outcomes(alone) == outcomes(shared)
    swept, here = gsp_tune.load(alone.folder), gsp_tune.fit(QUICK, dataset=graph_folder, **keys)
    pd.testing.assert_frame_equal(here.predict(), swept.predict(), check_exact=True)
    # The winner alone has the same weights. Its scores differ, since they allow for no choice.
    winner = gsp_tune.fit(alone.folder / "best.yaml")
    np.testing.assert_equal(winner.arrays, swept.arrays)


@pytest.mark.parametrize(("pruner", "pack"), [("halving", "auto"), ("median", 3)])
def test_pruned_trials_are_recorded_as_pruned_everywhere(graph_folder, workspace, pruner, pack):
    rates = [0.03, 0.031, 0.032, 0.033, 0.034, 0.035, 0.036, 1e-7, 2e-7]
    keys = {"search": {"pruner": pruner}, "resources": {"pack": pack, "workers": 1}}
    result = sweep(graph_folder, lr={"grid": rates}, epochs=45, **keys)
    pruned = result.trials[result.trials["state"] == "pruned"]
    assert {7, 8} <= set(pruned["trial"]) and result.results["lr"][0] not in set(pruned["lr"])
    study = optuna.load_study(study_name="main", storage=optuna_storage(result.folder))
    assert [t.number for t in study.trials if t.state.name == "PRUNED"] == list(pruned["trial"])
    tagged = {
        run.info.run_id
        for run in mlflow_runs(workspace, "trial")
        if run.data.tags["state"] == "pruned"
    }
    assert tagged == set(pruned["mlflow_run_id"])


@pytest.mark.slow
def test_a_users_objective_and_its_keys_are_searched(graph_folder, workspace):
    Path("mine.py").write_text(
        "import gsp_tune\n"
        "class Mine(gsp_tune.Objective):\n"
        "    class Options(gsp_tune.Options):\n"
        "        goal: float = 1.0\n"
        "    def loss(self, encoder, batch):\n"
        "        return (encoder(batch.x, batch.blocks) - self.options.goal).square().mean()\n"
    )
    pretrain = {"objective": "mine.py:Mine", "goal": {"grid": [0, 10]}}
    result = sweep(graph_folder, pretrain=pretrain, resources={"workers": 1})
    losses = {
        r.data.params["pretrain.goal"]: r.data.metrics["pretrain_loss"]
        for r in mlflow_runs(workspace, "pretrain")
    }
    assert result.ok and losses["0.0"] < 1 < 50 < losses["10.0"]


@pytest.mark.parametrize("resources", [{"gpus": 4096}, {"cpus": 4096}])
def test_an_impossible_request_fails_at_once(graph_folder, resources):
    with pytest.raises(gsp_tune.GspTuneError, match=r"No node can run.*resources.wait=true"):
        sweep(graph_folder, resources=resources)
