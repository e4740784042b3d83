"""A store that refuses something, refuses everything, or is down."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

import gsp_tune
from gsp_tune.errors import GspTuneError
from gsp_tune.tracking.writer import Connection
from tests.cluster.harness import alive, until
from tests.helpers import SMALL, free_port
from tests.tracking.sample import Notes, reported, running, runs_by_key, sweep_folder, trial_of

pytestmark = pytest.mark.usefixtures("no_report")


@contextmanager
def answering(status):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"No.")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "is_outage", "remedy"),
    [
        (401, False, "MLFLOW_TRACKING_PASSWORD"),
        (403, False, "tracking.experiment"),
        (429, True, ""),
        (500, True, ""),
        (503, True, ""),
        (None, True, ""),
    ],
)
def test_a_refusal_is_told_from_an_outage(
    workspace, tmp_path, monkeypatch, status, is_outage, remedy
):
    manifest = json.loads(sweep_folder(tmp_path / "sweep").manifest_path.read_text())
    monkeypatch.setenv("no_proxy", "*")
    with answering(status) as port:
        where = f"127.0.0.1:{port if status else free_port()}"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@{where}")
        reply = Connection(workspace, manifest).write([])
    assert reply.blocked and reply.is_outage == is_outage
    assert remedy in reply.blocked and "secret" not in reply.blocked


@pytest.mark.slow
def test_a_reserved_alias_is_said_once_and_blocks_nothing(client, workspace, tmp_path):
    cells, display = ("main", "other"), Notes()
    folder = sweep_folder(tmp_path / "sweep", cells, register_as="shops", alias="v1")
    with running(folder, workspace, display) as mirror:
        mirror.require_usable()
        for cell in cells:
            mirror.cell_ended(cell)
        mirror.trial_ended(trial_of(folder, 2, 2, "complete"))
        until(lambda: "trial/main/2" in mirror.run_ids)
        (note,) = display.notes
        assert "reserved" in note and "tracking.alias" in note and "reserved" in mirror.error

        # A writer that dies is replaced.
        children = filter(alive, psutil.Process().children())
        (writer,) = (own for own in children if "gsp_tune.tracking.process" in own.cmdline())
        writer.kill()
        mirror.trial_ended(trial_of(folder, 3, 2, "complete"))
        assert mirror.flush() or mirror.flush()
    assert runs_by_key(workspace)["trial/main/3"].info.status == "FINISHED"
    assert len(client.search_model_versions()) == 2


def test_a_model_whose_data_has_changed_is_registered_again_once_it_is_back(
    client, workspace, tmp_path, shared_writer
):
    folder = sweep_folder(tmp_path / "sweep", register_as="shops", alias="best")
    edges = (tmp_path / "sweep/example/edges.csv").read_text()
    (tmp_path / "sweep/example/edges.csv").write_text("\n".join(edges.split()[:50]))
    assert "Version 1 cannot answer for ids" in reported(folder, workspace)
    (tmp_path / "sweep/example/edges.csv").write_text(edges)
    assert not reported(folder, workspace)
    version = client.get_model_version_by_alias("shops", "best")
    assert (int(version.version), set(version.tags)) == (2, {"gsp_tune.alias"})


@pytest.mark.xdist_group("ray")
@pytest.mark.slow
def test_without_boto3_a_sweep_is_refused_and_a_report_writes_all_but_files(
    client, workspace, tmp_path, monkeypatch, graph_folder, shared_ray
):
    (tmp_path / "lacking").mkdir()
    (tmp_path / "lacking/boto3.py").write_text("raise ModuleNotFoundError('No module boto3')")
    monkeypatch.syspath_prepend(tmp_path / "lacking")
    client.create_experiment("in-s3", "s3://bucket/runs")
    error = reported(sweep_folder(tmp_path / "sweep", experiment="in-s3"), workspace)
    assert error.count("No module boto3") == 1 and "install it" in error
    runs = runs_by_key(workspace)
    assert len(runs) == 10 and {run.info.status for run in runs.values()} == {"FINISHED"}
    incomplete = {key for key, run in runs.items() if "gsp_tune.incomplete" in run.data.tags}
    assert {key.split("/")[0] for key in incomplete} == {"sweep", "encoder", "final"}

    with pytest.raises(GspTuneError, match=r"boto3.*install it"):
        gsp_tune.sweep(SMALL, {"tracking.experiment": "in-s3"}, dataset=graph_folder, out="new")
    assert not list(tmp_path.glob("new/encoders/*"))
