"""Sweeps whose runs go to a real tracking server, and whose files go to a real S3 server."""

import json
import os

import pandas as pd
import pytest

import gsp_tune
from gsp_tune.errors import GspTuneError
from gsp_tune.tracking.store import open_client
from tests.cluster.harness import ROOT
from tests.helpers import SMALL
from tests.tracking.sample import reported, running, runs_by_key, sweep_folder, trial_of
from tests.tracking.servers import s3_server, tracking_server

pytestmark = pytest.mark.served


@pytest.fixture(autouse=True)
def no_aws_account(tmp_path, monkeypatch):
    """Keeps boto3 from the developer's own account, and from asking a cloud for credentials."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_S3_"))]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "no-such-file"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "*")


class Bucket:
    """The bucket `runs` on a server of its own. It is not made yet."""

    def __init__(self, harness):
        # Imported here, so that the default tests, which collect this file, do not need them.
        import boto3
        from botocore.config import Config

        address = s3_server(harness)
        self.environment = {"MLFLOW_S3_ENDPOINT_URL": address}
        self.environment |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        session = boto3.Session("test", "test", region_name="us-east-1")
        self._s3 = session.client("s3", endpoint_url=address, config=Config(proxies={}))

    def make(self):
        self._s3.create_bucket(Bucket="runs")

    def file_names(self):
        pages = self._s3.get_paginator("list_objects_v2").paginate(Bucket="runs")
        return {key.rpartition("/")[2] for key in pages.search("Contents[].Key")}


def test_a_sweep_is_recorded_on_a_server_and_its_model_predicts_elsewhere(
    harness, page, workspace, monkeypatch, shared_writer
):
    bucket = Bucket(harness)
    bucket.make()
    # Only the server has the bucket's address and keys.
    address = tracking_server(harness, "--artifacts-destination", "s3://runs", **bucket.environment)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    space = SMALL | {"dataset": str(harness.data), "shots": 2, "lam": {"grid": [0.001, 0.01]}}
    space |= {"method": "gsfp", "controls": ["majority"], "resources": {"workers": 1}}
    space |= {"tracking": {"register_as": "shops", "alias": "champion"}}
    (harness.home / "space.yaml").write_text(json.dumps(space))
    said = harness.finish(harness.driver())

    harness.assert_exactly(2)
    assert not list((harness.home / "workspace").glob("mlflow.db*"))
    runs = runs_by_key(workspace)
    assert len(runs) == 6 and {run.info.status for run in runs.values()} == {"FINISHED"}
    assert not any("gsp_tune.incomplete" in run.data.tags for run in runs.values())
    stored = bucket.file_names()
    assert {"report.html", "trials.csv", "encoder.safetensors", "model.safetensors"} < stored
    assert "graph.safetensors" not in stored

    # This process has another workspace, so the model can come only from the server.
    answers = gsp_tune.load("models:/shops@champion").predict(harness.data)
    pd.testing.assert_frame_equal(answers, gsp_tune.load(harness.out).predict(harness.data))

    (link,) = (word for word in said.split() if word.startswith(f"{address}/#"))
    page.browser.get(link)
    page.shows(lambda: page.names()[:1] == ["out"], "link")
    assert "2 of 2 trials" in page.column("tags.`progress`") and len(page.names()) == 6

    # A resumed run loses its end time here too, where all goes through MLflow's client.
    folder, client = sweep_folder(harness.root / "resumed"), open_client(workspace)
    for _ in range(2):
        with running(folder, workspace) as mirror:
            mirror.trial_progressed(trial_of(folder, 2, epochs=1))
            assert mirror.flush()
            run_id = mirror.run_ids["trial/main/2"]
            live = client.get_run(run_id).info
            mirror.abandon("KILLED", 60)
        assert live.status == "RUNNING" and not live.end_time
        assert client.get_run(run_id).info.end_time


@pytest.mark.filterwarnings("ignore:Read once")
def test_files_go_straight_to_a_bucket_once_it_exists(
    harness, client, workspace, tmp_path, monkeypatch, no_report
):
    bucket = Bucket(harness)
    for name, value in bucket.environment.items():
        monkeypatch.setenv(name, value)
    client.create_experiment("in-s3", "s3://runs/team")
    folder = sweep_folder(tmp_path / "sweep", experiment="in-s3", register_as="shops")

    def incomplete():
        runs = runs_by_key(workspace)
        return [key for key, run in runs.items() if "gsp_tune.incomplete" in run.data.tags]

    refusal = pytest.raises(GspTuneError, match="NoSuchBucket")
    with running(folder, workspace) as mirror, refusal:
        mirror.flush()
        mirror.require_usable()
    assert "sweep" in incomplete() and not client.search_model_versions()
    before = {key: run.info.run_id for key, run in runs_by_key(workspace).items()}

    bucket.make()
    assert not reported(folder, workspace) and not incomplete()
    assert {key: run.info.run_id for key, run in runs_by_key(workspace).items()} == before
    stored = bucket.file_names()
    assert {"trials.csv", "encoder.safetensors", "prompts.safetensors", "MLmodel"} < stored
    assert "graph.safetensors" not in stored and not list(workspace.artifacts.rglob("*.*"))

    (version,), example = client.search_model_versions(), ROOT / "docs/example"
    expected = gsp_tune.load(folder.path).predict(example)
    for uri in ("models:/shops/1", f"runs:/{version.run_id}/model"):
        pd.testing.assert_frame_equal(gsp_tune.load(uri).predict(example), expected)
