"""Whole sweeps on real Optuna and MLflow. `test_sweeps_on_ray.py` has those that need Ray."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import gsp_tune
from gsp_tune.cli.predict import write_predictions
from gsp_tune.record.folder import SweepFolder
from tests.helpers import (
    SMALL,
    graph_dataset,
    mlflow_runs,
    node_dataset,
    tables_of,
    without_rendering,
    write_graph,
)
from tests.pyg_reference import PygEncoder

pytestmark = pytest.mark.usefixtures("without_ray")
QUICK = SMALL | {"shots": 1, "controls": [], "checkpoints": False, "pretrain.objective": "none"}


def sweep(dataset, base=QUICK, **keys):
    return gsp_tune.sweep(base, dataset=dataset, progress=False, **keys)


def sweep_again(*arguments, **keys):
    """For a sweep whose figures would be like those of another."""
    with without_rendering():
        return sweep(*arguments, **keys)


def test_a_sweep_resumes_extends_and_starts_afresh(graph_folder, workspace):
    keys = {"lam": {"loguniform": [1e-4, 1e-1]}, "lr": {"loguniform": [1e-4, 1e-1]}}
    first = sweep(graph_folder, search={"trials": 2}, **keys)
    again = sweep_again(graph_folder, search={"trials": 2}, **keys)
    pd.testing.assert_frame_equal(first.trials, again.trials)
    longer = sweep(graph_folder, search={"trials": 12}, **keys)
    pd.testing.assert_frame_equal(first.trials, longer.trials[:2])
    assert (longer.folder, len(longer.trials)) == (first.folder, 12)

    runs = mlflow_runs(workspace)
    trials = {run.info.run_id for run in runs if run.data.tags["stage"] == "trial"}
    assert trials == set(longer.trials["mlflow_run_id"])
    winners = [run for run in runs if run.data.tags.get("winner") == "true"]
    assert sorted(run.data.tags["stage"] for run in winners) == ["final", "trial"]
    assert {float(run.data.params["lam"]) for run in winners} == {longer.results["lam"][0]}

    fresh = sweep_again(graph_folder, search={"trials": 1}, fresh=True, **keys)
    assert (fresh.folder.name, len(fresh.trials)) == (f"{first.folder.name}-2", 1)


def test_changing_test_labels_changes_nothing_but_test_scores(tmp_path):
    tables = tables_of(node_dataset())
    nodes = tables["nodes"]
    nodes["split"] = np.where(nodes.index < 30, "train", "test")
    keys = {"base": SMALL | {"shots": 2}, "lam": {"grid": [0, 0.01, 1]}}
    honest = sweep(write_graph(tmp_path / "a/g", tables=tables), **keys)
    nodes.loc[30:, "label"] = np.roll(nodes.loc[30:, "label"], 1)
    changed = sweep_again(write_graph(tmp_path / "b/g", tables=tables), **keys)

    pd.testing.assert_frame_equal(
        *(s.trials.drop(columns=["seconds", "mlflow_run_id"]) for s in (honest, changed))
    )
    pd.testing.assert_frame_equal(
        *(s.results.filter(regex="^(?!test|winner_minus)") for s in (honest, changed))
    )
    assert honest.results["test_accuracy"][0] > changed.results["test_accuracy"][0] + 0.2
    ours, theirs = SweepFolder(honest.folder), SweepFolder(changed.folder)
    roles = ours.selection().cells["main"].roles
    assert len(roles) == 7
    for key in roles.values():
        assert np.array_equal(*(f.evaluation(key).arrays["predictions"] for f in (ours, theirs)))
    for role in ("winner", "propagate", "logistic"):
        scores = (
            gsp_tune.load(s.folder, role=role).predict().filter(like="score")
            for s in (honest, changed)
        )
        pd.testing.assert_frame_equal(*scores, check_exact=True)


def test_a_search_on_balanced_accuracy_selects_on_it_and_shows_it(tmp_path, workspace):
    tables = tables_of(graph_dataset(90))
    tables["graphs"]["label"] = tables["graphs"]["label"].replace("b", "a")
    result = sweep(
        write_graph(tmp_path / "skewed", tables=tables),
        "recommended-graphs",
        shots=1,
        seed={"each": [0, 1]},
        controls="all",
        checkpoints=False,
        search={"trials": 3},
        pretrain={"epochs": 2},
        epochs=5,
        whitening=-0.5,
        head="prototypes",
        backbone="gcn",
    )
    trials, results = result.trials, result.results
    assert (trials["state"] == "complete").all() and "failed" not in " ".join(result.verdict)
    assert (trials["val_accuracy"] != trials["val_balanced_accuracy"]).any()
    winners, majority = (results[results["role"] == role] for role in ("winner", "majority"))
    best = trials.groupby("cell")["val_balanced_accuracy"].max()
    assert list(winners["val_balanced_accuracy"]) == pytest.approx(list(best))
    assert (majority["test_accuracy"] > 0.6).all()
    assert majority.filter(like="balanced").to_numpy() == pytest.approx(0.5)
    gains = winners["test_balanced_accuracy"].to_numpy() - 0.5
    assert majority["winner_minus_this"].to_numpy() == pytest.approx(gains)
    assert {"no-weighting", "linear-head", "no-whitening"} < set(results["role"])

    table = (result.folder / "tables.md").read_text().split("Test balanced accuracy in %")[1]
    row = next(line for line in table.splitlines() if line.startswith("| skewed")).split("|")
    assert row[2].split()[0] == f"{100 * winners['test_balanced_accuracy'].mean():.1f}"
    assert row[7].strip() == "50.0"
    logged = {run.data.metrics["val_balanced_accuracy"] for run in mlflow_runs(workspace, "trial")}
    assert logged == set(trials["val_balanced_accuracy"])


def test_cells_over_datasets_methods_and_seeds_each_get_a_winner(graph_folder, tmp_path, workspace):
    graphs = write_graph(tmp_path / "molecules", graph_dataset())
    datasets = {"each": [str(graph_folder), str(graphs)]}
    keys = {"method": {"each": ["gsfp", "gppt"]}, "seed": {"each": [0, 1]}, "lam": {"grid": [0, 1]}}
    result = sweep(datasets, base=SMALL | {"shots": 1, "controls": ["majority"]}, **keys)
    assert result.ok and len(list(result.folder.glob("best-*.yaml"))) == 6
    assert len(result.trials) == 10 and len(mlflow_runs(workspace, "pretrain")) == 6
    assert "gppt does not apply to molecules" in (result.folder / "report.html").read_text()
    model = gsp_tune.load(result.folder, cell="dataset=molecules,seed=1")
    assert list(model.predict()["id"][:2]) == ["g0", "g1"]
    with pytest.raises(gsp_tune.GspTuneError, match="Choose one"):
        gsp_tune.load(result.folder)


def test_one_label_per_class_fits_the_defaults_and_claims_nothing():
    graph = node_dataset().graph
    edges = torch.tensor(np.stack(graph.adjacency.nonzero())).long()
    data = Data(
        torch.tensor(graph.features.toarray()), edges, y=torch.tensor([0, 1, 2] + [-1] * 87)
    )
    result = sweep(data, base=SMALL, lam={"loguniform": [1e-5, 1e-2]})
    assert result.ok and result.trials.empty and "No search was possible" in result.verdict[0]
    assert result.results.filter(like="accuracy").isna().all(axis=None)
    assert list(gsp_tune.load(result.folder).predict(data)["label"][:3]) == ["0", "1", "2"]


def test_a_ready_encoder_is_used_as_it_is(graph_folder, workspace):
    state = PygEncoder("sage", [12, 8, 8]).state_dict()
    path = gsp_tune.save_encoder(state, "theirs.safetensors", backbone="sage", widths=[12, 8, 8])
    keys = {
        "shots": 1,
        "adapter": "none",
        "controls": ["random-encoder"],
        "pretrain.checkpoint": path,
    }
    result = sweep(graph_folder, base=SMALL | keys)
    assert list(result.results["role"]) == ["winner", "random-encoder"]
    assert not mlflow_runs(workspace, "pretrain")
    stored = gsp_tune.load(result.folder).encoder.arrays["layers.1.bias"]
    assert np.array_equal(stored[0], state["convs.1.lin_l.bias"])


def test_a_damaged_or_deleted_cache_changes_nothing(graph_folder, workspace):
    keys = {"pretrain": {"objective": "graphmae"}}
    first = sweep(graph_folder, **keys)
    caches = list(workspace.root.glob("cache/*/*"))
    assert {path.parent.name for path in caches} == {"encoders", "projections"}
    for path in caches:
        path.write_bytes(path.read_bytes()[:-9])
    pd.testing.assert_frame_equal(
        sweep_again(graph_folder, fresh=True, **keys).results, first.results
    )
    moved = shutil.move(first.folder, "elsewhere")
    shutil.rmtree(workspace.root / "cache")
    shutil.rmtree(Path(moved) / "evaluations")
    resumed = sweep_again(graph_folder, out=moved, **keys)
    pd.testing.assert_frame_equal(resumed.trials, first.trials)
    pd.testing.assert_frame_equal(resumed.results, first.results)


def test_a_sweep_follows_its_data_to_another_name_and_computes_nothing_again(tmp_path, workspace):
    keys = {"base": SMALL | {"shots": 1, "controls": ["majority"]}, "out": "run"}
    first = sweep(write_graph(tmp_path / "here"), **keys)
    assert "pre-trained on here itself" in " ".join(first.verdict)
    before, runs = gsp_tune.load("run").predict(), len(mlflow_runs(workspace))
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    with pytest.raises(gsp_tune.GspTuneError, match=r"no longer at .*here"):
        gsp_tune.load("run").predict()
    again = sweep_again(moved, **keys)
    pd.testing.assert_frame_equal(again.results, first.results)
    pd.testing.assert_frame_equal(gsp_tune.load("run").predict(), before)
    assert len(mlflow_runs(workspace)) == runs and len(list(Path("run/evaluations").iterdir())) == 2


def test_a_refit_on_the_same_labels_chooses_by_the_sweeps_metric(tmp_path):
    rng, tables = np.random.default_rng(6), tables_of(node_dataset(300))
    rare = rng.random(300) < 0.15
    nodes = pd.DataFrame(rng.normal(size=(300, 4)) + 0.8 * rare[:, None]).add_prefix("x")
    tables["nodes"] = nodes.assign(id=tables["nodes"]["id"], label=np.where(rare, "rare", "usual"))
    data, scores = write_graph(tmp_path / "skewed", tables=tables), {}
    for metric in ("accuracy", "balanced-accuracy"):
        sweep(data, {"method": "propagate", "search.metric": metric}, out=metric)
        for refit in (False, True):
            write_predictions(Path(metric), [], Path("p.csv"), None, None, refit, False)
            scores[metric, refit] = pd.read_csv("p.csv")["score_rare"]
        # A refit is calibrated anew, which changes the scores but not their order.
        assert scores[metric, True].corr(scores[metric, False], "spearman") > 0.9999
    assert scores["accuracy", True].corr(scores["balanced-accuracy", True], "spearman") < 0.99


def test_a_class_that_only_the_test_set_has_counts_as_missed():
    tables = tables_of(node_dataset())
    nodes = tables["nodes"]
    nodes["split"] = np.where(nodes.index < 60, "train", "test")
    nodes.loc[75:, "label"] = "a new one"
    result = sweep(tables, base=SMALL)
    assert result.ok and 0.4 < result.results["test_accuracy"].max() <= 0.5
    assert gsp_tune.load(result.folder).classes == ["a", "b", "c"]


def test_a_time_budget_ends_the_search_and_still_selects(graph_folder):
    keys = {"search": {"trials": 100_000, "time_budget": 3}, "resources": {"pack": 1}}
    result = sweep(graph_folder, lam={"uniform": [0, 1]}, epochs=200, **keys)
    assert result.ok and 0 < len(result.trials) < 100_000


def test_a_folder_with_other_files_is_left_alone(graph_folder):
    with pytest.raises(gsp_tune.GspTuneError, match="holds other files"):
        sweep(graph_folder, out=graph_folder)


def test_a_search_on_roc_auc_is_tested_in_it_and_keeps_a_users_pictures(graph_folder):
    keys = {"views": "raw", "head": "logistic", "search.metric": "roc-auc", "out": "auc"}
    base = SMALL | {"shots": 2, "controls": ["majority"], "checkpoints": False}
    base = {key: base[key] for key in base if key not in ("hidden", "pretrain.epochs")}
    figures = sweep(graph_folder, base, **keys).folder / "figures"
    for name in ("mine.png", "shots.png"):
        (figures / name).touch()
    result = sweep_again(graph_folder, base, **keys)
    assert (figures / "mine.png").exists() and not (figures / "shots.png").exists()
    winner, majority = result.results.itertuples()
    assert winner.test_roc_auc > winner.test_accuracy > 0.5 == majority.test_roc_auc
    assert majority.winner_minus_this == pytest.approx(winner.test_roc_auc - 0.5)
    assert "the commonest class, in ROC AUC: " in " ".join(result.verdict)
