"""Opening a store that has moved, or that has another schema."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

import gsp_tune
from gsp_tune.errors import GspTuneError
from gsp_tune.tracking import private_mlflow
from gsp_tune.tracking.private_mlflow import known_revisions
from gsp_tune.tracking.store import ENVIRONMENT, locate, may_refuse, open_client
from gsp_tune.tracking.ui import landing_page
from gsp_tune.tracking.writer import Connection
from gsp_tune.workspace import Workspace
from tests.tracking.sample import reported, runs_by_key, sweep_folder

NOTE = "mlflow.note.content"


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return "\n".join(database.iterdump())


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.slow
def test_a_copied_or_moved_workspace_keeps_all_and_leaves_the_original_alone(
    client, workspace, tmp_path, monkeypatch, no_report
):
    folder = sweep_folder(tmp_path / "sweep", register_as="shops")
    assert not reported(folder, workspace)
    version = client.get_model_version("shops", "1")
    client.set_registered_model_alias("shops", "mine", "1")
    client.set_tag(version.run_id, NOTE, "My note")
    run_ids = {run.info.run_id for run in runs_by_key(workspace).values()}
    original = snapshot(workspace.root)

    # Its name begins with the original's, and has characters that a URI escapes.
    copy = Workspace(shutil.copytree(workspace.root, tmp_path / "workspace é_2"))
    assert not reported(folder, copy)
    assert {run.info.run_id for run in runs_by_key(copy).values()} == run_ids
    assert f"{workspace.root.as_uri()}/" not in dump(copy.mlflow_db)
    assert snapshot(workspace.root) == original

    shutil.rmtree(workspace.root)
    moved = Workspace(copy.root.rename(tmp_path / "moved"))
    monkeypatch.setenv("GSP_TUNE_HOME", str(moved.root))
    for uri in ("models:/shops@mine", f"runs:/{version.run_id}/model"):
        assert gsp_tune.load(uri).classes == ["bakery", "bar", "books"]
    assert open_client(moved).get_run(version.run_id).data.tags[NOTE] == "My note"
    assert not copy.root.exists() and not workspace.root.exists()


def test_only_the_workspaces_own_files_in_its_own_store_follow_it(
    client, workspace, tmp_path, monkeypatch
):
    elsewhere = (tmp_path / "disk/artifacts").as_uri()
    for name, location in (("ours", workspace.artifacts.as_uri()), ("theirs", elsewhere)):
        run = client.create_run(client.create_experiment(name, location))
        client.log_text(run.info.run_id, "text", "file.txt")
    copy = Workspace(shutil.copytree(workspace.root, tmp_path / "copy"))

    def locations(database):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
        experiments = map(open_client(copy).get_experiment_by_name, ("ours", "theirs"))
        return [experiment.artifact_location for experiment in experiments]

    assert locations(workspace.mlflow_db) == [workspace.artifacts.as_uri(), elsewhere]
    assert locations("copy/mlflow.db") == [copy.artifacts.as_uri(), elsewhere]


@pytest.mark.parametrize("variable", [None, "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"])
@pytest.mark.parametrize("is_older", [True, False])
def test_another_schema_is_refused_with_its_remedy_and_left_as_it_is(
    workspace, made_store, tmp_path, monkeypatch, variable, is_older
):
    path = workspace.mlflow_db
    if variable:
        path = shutil.copy(path, tmp_path / "shared.db")
        monkeypatch.setenv(variable, f"sqlite:///{path}")
    with closing(sqlite3.connect(path)) as database, database:
        revision = known_revisions()[1] if is_older else "fffffff"
        database.execute("UPDATE alembic_version SET version_num = ?", [revision])
        database.execute("DROP TABLE scorer_tags")  # A missing table sets off MLflow's migration.
    before = dump(path)
    remedy = f"mlflow db upgrade sqlite:///{path}" if is_older else "pip install --upgrade mlflow"

    manifest = json.loads(sweep_folder(tmp_path / "sweep").manifest_path.read_text())
    reply = Connection(workspace, manifest).write([])
    assert remedy in reply.blocked and not reply.is_outage
    with pytest.raises(GspTuneError, match=remedy):
        landing_page(workspace, 5000)
    with pytest.raises(GspTuneError, match=remedy):
        gsp_tune.load("models:/shops@best")
    assert dump(path) == before


def test_a_users_program_keeps_its_own_settings(workspace, made_store, monkeypatch):
    for name in ENVIRONMENT:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "7")
    with pytest.raises(GspTuneError, match="Could not fetch"):
        locate("models:/nobody@best", workspace)
    assert ENVIRONMENT.keys() & os.environ.keys() == {"MLFLOW_HTTP_REQUEST_TIMEOUT"}


def test_a_moved_store_of_an_untested_schema_is_refused_and_left_as_it_is(
    client, workspace, tmp_path, monkeypatch
):
    run = client.create_run(client.create_experiment("ours", workspace.artifacts.as_uri()))
    client.log_text(run.info.run_id, "text", "file.txt")
    copy = Workspace(shutil.copytree(workspace.root, tmp_path / "copy"))
    monkeypatch.setattr(private_mlflow, "TESTED_REVISION", "another")
    before = dump(copy.mlflow_db)
    assert open_client(workspace).get_run(run.info.run_id)
    with pytest.raises(GspTuneError, match=r"has moved.*gsp-tune report"):
        open_client(copy)
    assert dump(copy.mlflow_db) == before


def test_a_sweep_waits_for_any_store_but_its_own_as_a_sweep_left_it(
    client, workspace, tmp_path, monkeypatch
):
    workspace.artifacts.mkdir()
    for name in ("ours", "deleted"):
        experiment_id = client.create_experiment(name, workspace.artifacts.as_uri())
    client.delete_experiment(experiment_id)
    client.create_experiment("in-s3", "s3://bucket/runs")
    assert not may_refuse(workspace, "ours") and not may_refuse(Workspace(tmp_path / "new"), "ours")
    assert all(may_refuse(workspace, name) for name in ("deleted", "in-s3", "unknown"))
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        with monkeypatch.context() as changed:
            changed.setenv(name, f"sqlite:///{tmp_path}/other.db")
            assert may_refuse(workspace, "ours")
    for name in ("TESTED_MLFLOW", "TESTED_REVISION"):
        with monkeypatch.context() as changed:
            changed.setattr(private_mlflow, name, "0.1")
            assert may_refuse(workspace, "ours")
