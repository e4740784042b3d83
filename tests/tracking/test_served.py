"""MLflow's UI in a real browser, and its model server, on real sweeps."""

import json
import signal
import sys

import pandas as pd
import pytest
import requests

from gsp_tune.tracking.store import open_client
from gsp_tune.workspace import Workspace
from tests.cluster.harness import ROOT, until
from tests.helpers import COMMAND, SMALL, free_port
from tests.tracking.servers import is_listening

pytestmark = pytest.mark.served
SLOW = """
import time
from pathlib import Path
from gsp_tune.methods.gsfp import GSFP
from gsp_tune.pretrain.graphmae import GraphMAE

class SlowEncoder(GraphMAE):
    def loss(self, encoder, batch):
        time.sleep(0.25 * Path({gate!r} + "-encoder").exists())
        return super().loss(encoder, batch)

class Slow(GSFP):
    def after_step(self):
        if self.options.lam == 0.02 and Path({gate!r}).exists():
            time.sleep(0.25)
"""
# Once the log exists, the server notes in it each file that it opens, and each socket.
AUDIT = """
import os, sys
LOG = {log!r}
def note(event, arguments):
    if event in ("open", "socket.connect", "socket.__new__") and arguments[0] != LOG:
        if os.path.exists(LOG):
            with open(LOG, "a") as file:
                print(event, file=file)
sys.addaudithook(note)
"""


def test_a_browser_follows_a_sweep_and_keeps_its_view(harness, page):
    (gate := harness.root / "slow").touch()
    (encoder_gate := harness.root / "slow-encoder").touch()
    (harness.home / "slow.py").write_text(SLOW.format(gate=str(gate)))
    space = SMALL | {"dataset": str(harness.data), "method": "slow.py:Slow", "splits": 1}
    space |= {"shots": {"each": [1, 2]}, "lam": {"grid": [0.001, 0.005, 0.02]}, "epochs": 600}
    space |= {"controls": ["majority"], "resources": {"workers": 1}}
    space |= {"checkpoints": False}
    space |= {"pretrain.objective": "slow.py:SlowEncoder", "pretrain.epochs": 400}
    (harness.home / "space.yaml").write_text(json.dumps(space))
    driver, port = harness.driver(), free_port()
    until(lambda: "Pre-training" in harness.said(driver) or driver.poll() is not None)
    client = open_client(Workspace(harness.home / "workspace"))
    until(lambda: any("pretrain_loss" in own.data.metrics for own in harness.runs("pretrain")))
    assert [own.info.status for own in harness.runs("pretrain")] == ["RUNNING"]
    encoder_gate.unlink()
    ui = harness.start([*COMMAND, "ui", "--port", port, "--no-browser"])
    until(lambda: "Ctrl-C stops it" in harness.said(ui) or ui.poll() is not None)

    def slow():
        return [run for run in harness.runs("trial") if run.data.tags["trial"] == "2"]

    def points():
        return len(client.get_metric_history(run.info.run_id, "train_loss"))

    until(slow)
    (run,), bare = slow(), f"http://127.0.0.1:{port}"
    page.browser.get(bare)
    page.shows(lambda: run.info.run_name in page.names() and page.has_columns(), "running")
    assert "λ = 0.02" in run.info.run_name and {"out", "shots=1", "shots=2"} < {*page.names()}
    assert {"2 of 6 trials", "2 of 3 trials"} < {*page.column("tags.`progress`")}
    seen = points()
    until(lambda: points() > seen)
    page.click(f'a[href*="{run.info.run_id}"]')
    page.shows(lambda: all(w in page.all("body")[0] for w in ("Running", "train_loss")), "trial")
    page.browser.back()
    page.shows(page.has_columns, "back")

    driver.send_signal(signal.SIGHUP)
    harness.finish(driver, status=130)
    assert {own.info.status for own in harness.runs()} == {"FINISHED", "KILLED"}
    gate.unlink()
    harness.finish(harness.driver())
    assert {own.info.status for own in harness.runs()} == {"FINISHED"}
    assert run.info.run_id in [own.info.run_id for own in slow()] and len(slow()) == 2

    def finished():
        winner = any(name.startswith("winner (shots=1): ") for name in page.names())
        tested = page.column("metrics.`test_accuracy`")
        return winner and page.has_columns() and sum("0" in c or "1" in c for c in tested) == 4

    page.browser.refresh()
    page.shows(finished, "finished")  # Two cells, and the unfolded one's winner and control.
    page.click('input[value="CHART"]')
    page.shows(lambda: page.has_lambda_charts(3), "charts")
    page.browser.refresh()
    page.shows(lambda: page.has_lambda_charts(3))
    page.browser.get("about:blank")
    page.browser.get(bare)
    page.shows(finished)

    ui.send_signal(signal.SIGHUP)
    harness.finish(ui)
    assert not is_listening(port)


def test_the_model_server_answers_as_predict_does(harness):
    home, port = harness.home, free_port()
    nodes = pd.read_csv(ROOT / "docs/example/nodes.csv", dtype={"id": str})
    edges = pd.read_csv(ROOT / "docs/example/edges.csv", dtype=str)
    new = nodes[-2:].drop(columns="label").set_index("id")
    touching = edges.isin(list(new.index)).any(axis=1)
    (home / "known").mkdir()
    nodes[:-2].to_csv(home / "known/nodes.csv", index=False)
    edges[~touching].to_csv(home / "known/edges.csv", index=False)

    def run(*arguments):
        harness.finish(harness.start([*COMMAND, *arguments]))

    def predicted(*data):
        run("predict", "out", *data, "--to", "p.parquet")
        return pd.read_parquet(home / "p.parquet").drop(columns="known_label")

    keys = ["search.trials=2", "pretrain.epochs=3", "controls=[]", "tracking.alias=champion"]
    run(
        "sweep", "recommended", "dataset=known", *keys, "tracking.register_as=shops", "--out", "out"
    )
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "models:/shops@champion"]
    (home / "audit").mkdir()
    (home / "audit/sitecustomize.py").write_text(AUDIT.format(log=str(opened := home / "opened")))
    server = harness.start(
        [*command, "--env-manager", "local", "--port", port],
        MLFLOW_TRACKING_URI=f"sqlite:///{home}/workspace/mlflow.db",
        PYTHONPATH=str(home / "audit"),
    )
    before, after = predicted(), predicted(ROOT / "docs/example")
    until(lambda: is_listening(port) or server.poll() is not None)

    def post(**body):
        url = f"http://127.0.0.1:{port}/invocations"
        return requests.post(url, timeout=60, proxies={"http": ""}, **body)

    def assert_answers(expected, **body):
        answer = post(**body)
        assert answer.status_code == 200, answer.text
        table = pd.DataFrame(answer.json()["predictions"])
        expected = expected.reset_index(drop=True)
        pd.testing.assert_frame_equal(table, expected, check_dtype=False, atol=1e-5)

    csv = {"data": "id\n007\n", "headers": {"Content-Type": "text/csv"}}
    assert post(**csv).status_code == 400
    assert_answers(before.query("id == '007'"), json={"inputs": {"ids": ["007"]}})
    opened.touch()  # Not sooner: MLflow imports more at its first request.
    assert_answers(before, json={"inputs": {"ids": before["id"].tolist()}})
    request = {"nodes": [{"id": k, "features": own} for k, own in new.to_dict("index").items()]}
    request |= {"edges": edges[touching].to_dict("records"), "ids": before["id"].tolist()}
    assert_answers(after, json={"inputs": request})
    files = {name: str(home / f"known/{name}.csv") for name in ("nodes", "edges")}
    for inputs, cause in (
        (str(home / "known"), "cannot name a file"),
        ([str(home / "known")], "cannot name a file"),
        ({"data": str(home / "known")}, "data: Extra inputs"),
        (files, "nodes: Input should be a valid list"),
        (f"http://127.0.0.1:{port}/ping", "cannot name a file or a URL"),
        (None, "A request is"),
        ({"ids": ["nobody"]}, "does not know the ids 'nobody'"),
        ({"nodes": [{"id": "new", "features": {"staff": 3}}]}, "needs 'district'"),
    ):
        answer = post(json={"inputs": inputs})
        assert answer.status_code == 400 and cause in answer.json()["message"]
    assert set(opened.read_text().split()) == {"socket.__new__"}  # It accepts, and no more.
    example = next(home.glob("workspace/artifacts/models/*/artifacts/serving_input_example.json"))
    assert len(post(json=json.loads(example.read_text())).json()["predictions"]) == 2
