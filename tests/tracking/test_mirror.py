"""From a sweep's events and folder to runs in a real store."""

import json
import math
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import mlflow
import psutil
import pytest

from gsp_tune.record.folder import SweepFolder
from gsp_tune.storage import Bundle
from gsp_tune.tracking.models import Models
from gsp_tune.tracking.steps import Reply
from gsp_tune.tracking.tally import Tally
from tests.cluster.harness import ROOT, alive, until
from tests.helpers import searched
from tests.tracking.sample import edited, reported, running, runs_by_key, sweep_folder, trial_of

pytestmark = pytest.mark.usefixtures("no_report", "shared_writer")


def curve(client, run, name):
    points = client.get_metric_history(run.info.run_id, name)
    return sorted((point.step, point.value) for point in points)


def test_runs_are_live_and_one_that_is_run_again_keeps_its_run(client, workspace, tmp_path):
    folder = sweep_folder(tmp_path / "sweep")
    with running(folder, workspace) as mirror:
        mirror.encoder_progressed("new", {"title": "gcn", "started": 1.0, "losses": [3.0, 2.0]})
        mirror.trial_progressed(trial_of(folder, 2, epochs=0))
        until(lambda: "trial/main/2" in runs_by_key(workspace))  # Nothing asks it to flush.
        mirror.trial_progressed(trial_of(folder, 2, epochs=3))
        mirror.trial_ended(trial_of(folder, 3, 5, "complete", score=0.99))
        mirror.flush()
        mirror.trial_ended(trial_of(folder, 4, 0, "failed"))
        mirror.flush()
        runs = runs_by_key(workspace)
        first, sweep = runs["trial/main/2"], runs["sweep"]
        assert {runs[key].info.status for key in ("sweep", "trial/main/2", "encoder/new")} == {
            "RUNNING"
        }
        assert first.info.run_name == "trial 2: gsmfp with λ = 0.001"
        assert first.data.params["lam"] == "0.001" and "seconds" not in first.data.metrics
        assert curve(client, first, "train_sparsity") == [(1, 0.01), (2, 0.02), (3, 0.03)]
        assert curve(client, runs["encoder/new"], "pretrain_loss") == [(1, 3), (2, 2)]
        assert curve(client, sweep, "best_val_accuracy")[-2:] == [(3, 0.99), (4, 0.99)]
        assert curve(client, sweep, "trials_finished")[-3:] == [(2, 2), (3, 3), (4, 3)]
        assert curve(client, sweep, "trials_failed")[-2:] == [(3, 0), (4, 1)]
        mirror.abandon("KILLED", 60)
    runs = runs_by_key(workspace)
    assert {runs[key].info.status for key in ("sweep", "trial/main/2", "encoder/new")} == {"KILLED"}
    assert runs["trial/main/2"].data.tags["state"] == "interrupted"
    assert runs["trial/main/2"].info.end_time and runs["sweep"].info.end_time

    with running(folder, workspace) as mirror:
        mirror.trial_progressed(trial_of(folder, 2, epochs=1))
        mirror.flush()
        for run in (first, sweep):
            resumed = client.get_run(run.info.run_id).info
            assert (resumed.status, resumed.end_time) == ("RUNNING", None)
        mirror.trial_ended(trial_of(folder, 2, 5, "complete"))
        mirror.flush()
    again = runs_by_key(workspace)["trial/main/2"]
    assert (again.info.run_id, again.info.status) == (first.info.run_id, "FINISHED")
    assert again.info.end_time == round(1000 * trial_of(folder, 2, 5).ended)
    assert again.data.tags["state"] == "complete" and "gsp_tune.incomplete" not in again.data.tags
    assert curve(client, again, "train_loss") == [(step, 1 / step) for step in range(1, 6)]


SCRIPT = """
import sys, time
from pathlib import Path
from gsp_tune.record.folder import SweepFolder
from gsp_tune.workspace import Workspace
from tests.tracking.sample import running, trial_of

folder = SweepFolder(Path("sweep"))
with running(folder, Workspace.from_environment()) as mirror:
    mirror.trial_progressed(trial_of(folder, 2, epochs=3))
    print(mirror.flush(), "mlflow" in sys.modules, flush=True)
    time.sleep(600)
"""


@pytest.mark.slow
def test_the_writer_dies_with_a_killed_script_and_report_closes_its_runs(
    client, workspace, tmp_path, monkeypatch
):
    folder = sweep_folder(tmp_path / "sweep")
    Path("script.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    driver = psutil.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, text=True)
    try:
        assert driver.stdout.readline() == "True False\n"
        (writer,) = driver.children()
    finally:
        driver.kill()
    until(lambda: not alive(writer), 20)
    assert runs_by_key(workspace)["trial/main/2"].info.status == "RUNNING"
    assert not reported(folder, workspace)
    statuses = {key: run.info.status for key, run in runs_by_key(workspace).items()}
    assert statuses.pop("trial/main/2") == "KILLED" and set(statuses.values()) == {"FINISHED"}


def test_cells_nest_and_follow_a_winner_that_changes_and_changes_back(client, workspace, tmp_path):
    folder = sweep_folder(tmp_path / "sweep", ("main", "other"), register_as="shops", alias="best")
    (folder.path / "figures/main").mkdir(parents=True)
    tables = {"lambda.csv", "confusion.csv", "ensemble.csv"}
    for name in (*tables, "figures/main/lambda.png"):
        (folder.path / name).touch()
    original = folder.selection_path.read_text()

    def state():
        """The winners' trials and final runs in `main`, its λ, and the alias's run."""
        assert not reported(folder, workspace)
        runs = runs_by_key(workspace)
        own = [run for run in runs.values() if run.data.tags.get("cell") == "main"]
        tagged = {run.info.run_name for run in own if run.data.tags.get("winner")}
        aliased = client.get_run(client.get_model_version_by_alias("shops-main", "best").run_id)
        superseded = sum(run.info.run_name.startswith("superseded") for run in own)
        return tagged, runs["cell/main"].data.metrics["lam"], aliased.info.run_name, superseded

    winner = "winner (main): gsmfp with λ = 0.03"
    first = {"trial 1 (main): gsmfp with λ = 0.03", winner}, 0.03, winner
    assert state() == (*first, 0)
    runs = runs_by_key(workspace)
    keys = {run.info.run_id: key for key, run in runs.items()}
    for key, run in runs.items():
        stage, tags = key.split("/")[0], run.data.tags
        parent = f"cell/{tags.get('cell')}" if stage in ("trial", "final") else "sweep"
        assert keys.get(tags.get("mlflow.parentRunId")) == (None if key == "sweep" else parent)
        (data,) = run.inputs.dataset_inputs
        context = {"final": "evaluation", "encoder": "pretraining"}.get(stage, "training")
        assert (data.dataset.name, data.tags[0].value) == ("example", context)
        assert data.dataset.digest == tags.get("data_fingerprint", "3759f58dd3fccd59")
    final = runs["final/main/winner/7ed7583595a0830a/model"]
    assert runs["cell/main"].data.metrics["test_accuracy"] == final.data.metrics["test_accuracy"]
    for key in ("sweep", "cell/main"):
        assert client.list_artifacts(runs[key].info.run_id, "figures/main")
    assert tables <= {a.path for a in client.list_artifacts(runs["sweep"].info.run_id)}

    with edited(folder.selection_path) as selection:
        selection["cells"]["main"] = choice = json.loads(json.dumps(selection["cells"]["main"]))
        choice["trial"], choice["roles"]["winner"] = 0, choice["roles"]["propagate"]
        choice["models"]["winner"] = choice["roles"]["propagate"]
    tagged, lam, aliased, superseded = state()
    assert tagged == {"trial 0 (main): gsmfp with λ = 0.001", "winner (main): propagate"}
    assert math.isnan(lam) and (aliased, superseded) == ("winner (main): propagate", 1)
    folder.selection_path.write_text(original)
    # Nor does a report take back a colour or an alias that someone has changed.
    client.set_tag(runs["cell/other"].info.run_id, "mlflow.runColor", "#123456")
    theirs = client.create_model_version("shops-other", str(tmp_path))
    client.set_registered_model_alias("shops-other", "best", theirs.version)
    assert state() == (*first, 1)
    assert runs_by_key(workspace)["cell/other"].data.tags["mlflow.runColor"] == "#123456"
    assert len(client.search_model_versions("name = 'shops-main'")) == 2
    assert client.get_model_version_by_alias("shops-other", "best").version == theirs.version


def test_models_and_checkpoints_are_described_and_load_as_their_notes_say(
    client, workspace, tmp_path, monkeypatch
):
    assert not reported(sweep_folder(tmp_path / "sweep", register_as="shops"), workspace)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow puts a model's code on it.
    runs = runs_by_key(workspace)
    final = runs["final/main/winner/7ed7583595a0830a/model"]
    (encoder,) = (run for key, run in runs.items() if key.startswith("encoder/"))
    (version,) = client.search_model_versions("name = 'shops'")
    for part in (
        "'bakery', 'bar', 'books'",
        "λ = 0.03",
    ):
        assert part in version.description
    logged = [client.get_logged_model(own.model_id) for own in final.outputs.model_outputs]
    assert version.run_id == final.info.run_id and len(logged) == 2
    assert version.source in [f"models:/{model.model_id}" for model in logged]
    for model in logged:
        assert {m.key: m.value for m in model.metrics}.items() <= final.data.metrics.items()
        assert "val_accuracy" in {m.key for m in model.metrics} and model.params["lam"] == "0.03"
    assert len(curve(client, final, "val_accuracy")) == 1

    found, made = {}, {}
    for name in ("encoder", "prompts", "model", "model-with-graph"):
        run, target = encoder if name == "encoder" else final, tmp_path / name
        target.mkdir()
        found[name] = Path(client.download_artifacts(run.info.run_id, name, str(target)))
        exec(re.search("```python(.*)```", (found[name] / "README.md").read_text(), re.S)[1], made)
    assert made["encoder"].architecture.widths == [100, 8, 8]
    assert {name.split(".")[0] for name in made["weights"]} == {"prompts", "split0", "split1"}
    signature = made["model"].metadata.signature
    assert signature.inputs.input_names() == ["ids", "nodes", "edges", "alone"]
    assert "score_bakery" in signature.outputs.input_names()

    # Of the user's data, only the registered model holds anything; and no label.
    ids = [line.split(",")[0] for line in (ROOT / "docs/example/nodes.csv").read_text().split()[1:]]
    files = (path for path in workspace.root.rglob("*") if path.is_file())
    (holder,) = (path for path in files if b'"007", "008"' in path.read_bytes())
    held = Bundle.read(holder, "dataset")
    assert set(held.arrays["labels"]) == {-1} and not held.meta["classes"]
    assert len(mlflow.pyfunc.load_model("models:/shops/1").predict({"ids": ids})) == 150
    with pytest.raises(Exception, match="does not hold the graph"):
        mlflow.pyfunc.load_model(f"runs:/{final.info.run_id}/model").predict({"ids": ids})


def test_a_tally_keeps_improvements_and_the_latest_and_few_other_points(tmp_path):
    folder, scores = sweep_folder(tmp_path / "sweep"), [0.5] * 40 + [0.7] + [0.6] * 40
    one = trial_of(folder, 0, 0, "complete")
    tally = Tally("macro-f1")
    for score in scores:
        one.outcome.val[:] = [score]
        tally.add(one)
    assert tally.curves()["best_val_macro_f1"] == [(1, 0.5), (41, 0.7), (81, 0.7)]


@pytest.mark.parametrize(("asked", "held"), [(None, False), (True, True)])
def test_a_graph_goes_to_a_remote_store_only_when_asked(asked, held, tmp_path, workspace, client):
    folder = sweep_folder(tmp_path / "sweep", register_as="shops", with_graph=asked)
    experiment = client.create_experiment("theirs", (tmp_path / "files").as_uri())
    tracking = folder.manifest().tracking.model_dump()
    shared = Mock(wraps=client, tracking_uri="https://mlflow.example.org")
    assert Models(shared, experiment, workspace, tracking)._with_graph is held
    in_a_bucket = client.create_experiment("bucket", "s3://bucket/files")
    assert Models(client, in_a_bucket, workspace, tracking)._with_graph is held
    assert Models(client, experiment, workspace, tracking)._with_graph


def test_a_model_is_registered_without_its_graph_until_that_is_asked_for(
    tmp_path, workspace, client
):
    folder = sweep_folder(tmp_path / "sweep", register_as="shops")
    for asked in (False, True):
        with edited(folder.manifest_path) as manifest:
            manifest["tracking"]["with_graph"] = asked
        assert not reported(folder, workspace)
        assert len(list(workspace.root.rglob("graph.safetensors"))) == asked
        assert len(client.search_model_versions()) == 1 + asked


def test_a_model_that_holds_rows_is_stored_only_where_rows_may_go(tmp_path, workspace, client):
    folder = SweepFolder(shutil.copytree(ROOT / "tests/released/format-4", tmp_path / "sweep"))

    def kernels_in_mlflow():
        stored = (workspace.root / "artifacts").rglob("*.safetensors")
        return sum(b"kernel.landmarks" in path.read_bytes() for path in stored)

    with edited(folder.manifest_path) as manifest:
        manifest["tracking"]["with_graph"] = False
    assert "stays in the sweep's folder" in reported(folder, workspace)
    assert not kernels_in_mlflow() and len(client.search_logged_models(["1"])) == 2
    with edited(folder.manifest_path) as manifest:
        manifest["tracking"]["with_graph"] = True
    assert not reported(folder, workspace) and kernels_in_mlflow()
    notes = [path.read_text() for path in workspace.root.rglob("README.md")]
    assert any("128 of the nodes" in note for note in notes)


def test_the_estimate_leads_the_sweeps_run_and_the_registered_model(
    graph_folder, workspace, client
):
    keys = {"views": "raw", "epochs": 2, "lr": {"grid": [0.01, 0.1]}, "controls": []}
    results = searched(keys | {"tracking.register_as": "shops"}, dataset=str(graph_folder))
    assert not reported(results.folder, workspace)
    estimate, runs = results.cells[0].estimate, runs_by_key(workspace)
    (final,) = (run for key, run in runs.items() if key.startswith("final/"))
    for run in (runs["sweep"], final):
        logged = [run.data.metrics[f"estimate{end}"] for end in ("", "_low", "_high")]
        assert logged == [estimate.value, estimate.low, estimate.high]
    (version,) = client.search_model_versions("name = 'shops'")
    note = runs["sweep"].data.tags["mlflow.note.content"]
    for text in (note.splitlines()[1], version.description):
        assert text.startswith(f"- Expect {estimate}")


def test_the_writer_of_a_new_store_waits_until_a_worker_has_started(
    workspace, tmp_path, monkeypatch
):
    writer = Mock(**{"send.return_value": Reply()})
    monkeypatch.setattr("gsp_tune.tracking.mirror.WriterProcess", lambda *_: writer)
    monkeypatch.setattr("gsp_tune.tracking.mirror.LONGEST_HOLD_SECONDS", 3600)
    monkeypatch.setattr("gsp_tune.tracking.mirror.BATCH_SECONDS", 0.01)
    with running(folder := sweep_folder(tmp_path / "sweep"), workspace) as mirror:
        mirror.require_usable()
        time.sleep(0.2)  # Many turns of the mirror's thread.
        assert not writer.method_calls
        mirror.trial_progressed(trial_of(folder, 2, epochs=0))
        until(lambda: writer.send.called)
