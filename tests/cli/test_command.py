"""One sweep through the command line, and all that users do with it afterwards."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

import gsp_tune
from gsp_tune.storage import Bundle, under
from gsp_tune.tracking.store import locate, open_client
from gsp_tune.workspace import Workspace
from tests.cluster.harness import ROOT
from tests.helpers import (
    COMMAND,
    SMALL,
    free_port,
    mlflow_runs,
    node_dataset,
    run,
    run_here,
    tables_of,
    without_rendering,
    write_graph,
)

pytestmark = pytest.mark.xdist_group("command")
AWKWARD = ["=1+1", "<script>", "50%_&"]
# Every Python process of the sweep, Ray's own included, notes where it connects to.
AUDIT = """
import os, sys
def note(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        where = arguments[0] if event == "socket.getaddrinfo" else arguments[1]
        host = where[0] if isinstance(where, tuple) else where
        if host and not str(host).startswith("/"):
            with open(os.environ["CONNECTIONS"], "a") as file:
                print(host, file=file)
sys.addaudithook(note)
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root = tmp_path_factory.mktemp("a sweep")
    tables = tables_of(node_dataset())
    nodes = tables["nodes"].replace({"label": dict(zip("abc", AWKWARD, strict=True))})
    nodes.loc[75:, "label"] = ""
    tables["nodes"] = nodes.rename(
        columns={f"w{i:04}": name for i, name in enumerate([*AWKWARD, "$^$"])}
    )
    data = write_graph(root / "data", tables=tables)
    (root / "sitecustomize.py").write_text(AUDIT)
    (root / "connections").touch()
    space = SMALL | {
        "dataset": "data",
        "shots": 2,
        "prompt_space": "attributes",
        "lam": {"grid": [0.015, 0.02, 0.025]},
        "prompt_init": "glorot",
    }
    space["tracking"] = {"register_as": "topics", "alias": "best", "tags": {"50%_&": "<script>"}}
    (root / "space.yaml").write_text(json.dumps(space))
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW", "RAY", "GSP"))
    }
    environment |= {"PYTHONPATH": os.pathsep.join([str(root), str(ROOT)])}
    environment |= {"CONNECTIONS": str(root / "connections")}
    environment.pop(
        "PYTEST_CURRENT_TEST", None
    )  # MLflow turns its telemetry off when it sees these.
    environment.pop("CI", None)
    with (root / "out").open("w") as out, (root / "err").open("w") as err:
        driver = psutil.Popen(
            [*COMMAND, "sweep", "space.yaml", "--out", "run"],
            cwd=root,
            env=environment,
            stdout=out,
            stderr=err,
        )
        listening, children = set(), set()
        while driver.poll() is None:
            time.sleep(0.5)
            try:
                children |= (now := set(driver.children(recursive=True)))
                listening |= {
                    c.laddr.ip
                    for p in (driver, *now)
                    for c in p.net_connections()
                    if c.status == "LISTEN"
                }
            except psutil.Error:
                continue
    out, err = ((root / name).read_text() for name in ("out", "err"))
    assert driver.returncode == 0, err
    return SimpleNamespace(
        root=root,
        data=data,
        folder=root / "run",
        out=out,
        err=err,
        listening=listening,
        children=children,
    )


@pytest.fixture(autouse=True)
def home(swept, monkeypatch, workspace):
    monkeypatch.setenv("GSP_TUNE_HOME", str(swept.root / "gsp-workspace"))
    return Workspace.from_environment()


def predictions(*arguments, command=run_here):
    done = command("predict", *arguments, "--to", "p.csv")
    assert done.returncode == 0, done.stderr
    return pd.read_csv("p.csv", dtype={"id": str}, keep_default_na=False), done.stdout


def test_the_summary_gives_the_choice_the_controls_and_the_way_to_the_ui(swept):
    for part in (
        "λ = ",
        "Sparsity",
        "random-encoder",
        "95% interval",
        "trains on 6 labels",
        "gsp-tune ui",
    ):
        assert part in swept.out
    assert "best so far" in swept.err and "data: 90 nodes" in swept.err
    assert "pre-trained on data itself" in swept.out
    assert not any(
        noise in swept.err for noise in ("INFO", "WARNING", "Warning", "Traceback", "pid=", ".cc:")
    )


def test_a_local_sweep_stays_on_loopback_and_leaves_no_process(swept):
    assert swept.listening and swept.listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert set((swept.root / "connections").read_text().split()) <= {
        "127.0.0.1",
        "::1",
        "localhost",
    }
    assert (
        swept.children
        and not psutil.wait_procs(
            [p for p in swept.children if p.is_running() and p.status() != "zombie"], 10
        )[1]
    )
    assert not (swept.root / "mlruns").exists()


def test_the_tables_have_their_documented_columns(swept):
    trials, results = (pd.read_csv(swept.folder / f"{name}.csv") for name in ("trials", "results"))
    assert (
        " ".join(trials)
        == "cell trial state dataset method lam val_accuracy sparsity seconds error mlflow_run_id"
    )
    roles = "winner dense no-prompt random-encoder propagate logistic majority"
    assert " ".join(results["role"]) == roles
    assert results.filter(like="calibration")[:-1].stack().between(0, 1).all()
    recalls = pd.read_csv(swept.folder / "classes.csv").groupby("role")["test_recall"].mean()
    assert list(recalls[results["role"]]) == pytest.approx(list(results["test_balanced_accuracy"]))
    assert results["val_accuracy"][0] == trials["val_accuracy"].max()
    gaps = results["test_accuracy"][0] - results["test_accuracy"][1:]
    assert list(results["winner_minus_this"][1:]) == pytest.approx(list(gaps))
    assert results.loc[0, ["n_train", "n_val", "n_test"]].sum() == 75


def test_mlflow_has_a_finished_child_run_for_every_step(swept, home):
    (parent,), client = mlflow_runs(home, "sweep"), open_client(home)
    children = [run for run in mlflow_runs(home) if run.info.run_id != parent.info.run_id]
    assert (
        sorted(run.data.tags["stage"] for run in children)
        == ["final"] * 7 + ["pretrain"] + ["trial"] * 3
    )
    assert {run.data.tags["mlflow.parentRunId"] for run in children} == {parent.info.run_id}
    assert {run.info.status for run in (parent, *children)} == {"FINISHED"}
    trial = mlflow_runs(home, "trial")[0]
    assert not any("test" in name for name in trial.data.metrics)
    for curve in ("train_loss", "train_sparsity"):
        assert len(client.get_metric_history(trial.info.run_id, curve)) == SMALL["epochs"]
    assert {"report.html", "figures"} <= {a.path for a in client.list_artifacts(parent.info.run_id)}


def test_checkpoints_reload_from_mlflow_alone(swept, home):
    (winner,) = (run for run in mlflow_runs(home, "final") if run.data.tags.get("winner"))
    pd.testing.assert_frame_equal(
        gsp_tune.load(f"runs:/{winner.info.run_id}/model").predict(),
        gsp_tune.load(swept.folder, role="winner").predict(),
    )
    assert gsp_tune.load("models:/topics@best").config == gsp_tune.load(swept.folder).config
    prompts = Bundle.read(
        locate(f"runs:/{winner.info.run_id}/prompts/prompts.safetensors", home), "evaluation"
    )
    assert prompts.arrays["prompts"].shape == (3, 12, 1) and "adapter" in under(
        "split2.", prompts.arrays
    )
    uri = f"runs:/{mlflow_runs(home, 'pretrain')[0].info.run_id}/encoder"
    on_it = gsp_tune.fit(swept.folder / "best.yaml", {"pretrain.checkpoint": uri})
    assert (
        on_it.encoder.arrays["layers.0.weight"]
        == gsp_tune.load_encoder(uri).layers[0].weight.numpy()
    ).all()
    assert not [path for path in home.root.rglob("*") if path.suffix in (".pkl", ".pt", ".pth")]


def test_a_fresh_process_predicts_from_the_registered_model_as_predict_does(swept, home):
    code = (
        "import mlflow, sys, pandas as pd\n"
        "model = mlflow.pyfunc.load_model('models:/topics@best')\n"
        "tables = {n: pd.read_csv(f'{sys.argv[1]}/{n}.csv') for n in ('nodes', 'edges')}\n"
        "assert model.predict(tables).equals(model.predict(sys.argv[1]))\n"
        "assert model.predict({'ids': ['n003']})['label'][0] == model.predict(tables)['label'][3]\n"
        "print(*model.predict(tables)['label'], sys.modules['gsp_tune'].__file__)\n"
    )
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{home.root}/mlflow.db"}
    done = subprocess.run(
        [sys.executable, "-c", code, swept.data], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    *labels, package = done.stdout.strip().split(" ", 90)
    predicted, _ = predictions(swept.folder, command=run)
    assert labels == [label.lstrip("'") for label in predicted["label"]]
    assert package != gsp_tune.__file__  # The copy inside the model.


def test_users_text_stays_text(swept, home):
    table, _ = predictions(swept.folder, "--role", "winner")
    assert list(table) == [
        "id",
        "label",
        "known_label",
        *(f"score_{c}" for c in sorted(AWKWARD)),
        "confidence",
    ]
    assert set(table["known_label"]) == {"'=1+1", "<script>", "50%_&", ""}
    assert {"'=1+1", "<script>", "50%_&"} <= set(
        pd.read_csv(swept.folder / "selected_features.csv")["feature"]
    )
    page = (swept.folder / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert r"50\%\_\&" in (swept.folder / "tables.tex").read_text()
    assert "<script>" in mlflow_runs(home, "sweep")[0].data.tags.values()


def test_the_report_is_one_page_with_every_figure(swept):
    page = (swept.folder / "report.html").read_text()
    assert {path.stem for path in swept.folder.glob("figures/*")} == {
        "lambda",
        "front",
        "loss",
        "prompt",
        "selected",
    }
    assert page.count('src="data:image/png') == page.count("src=") == 5
    assert page.index("Which λ") < page.index("<img") < page.index("Which model predicts?")


def test_new_data_is_predicted_in_any_column_order_and_refitted_on_its_labels(swept, tmp_path):
    new = shutil.copytree(swept.data, tmp_path / "new")
    nodes = pd.read_csv(new / "nodes.csv")
    nodes.iloc[:, ::-1].drop(columns="label").to_csv(new / "nodes.csv", index=False)
    before = gsp_tune.load(swept.folder, role="winner").predict()
    pd.testing.assert_frame_equal(
        gsp_tune.load(swept.folder, role="winner").predict(new).drop(columns="known_label"),
        before.drop(columns="known_label"),
    )
    nodes.assign(label=["x", "y", "z"] * 30).to_csv(new / "nodes.csv", index=False)
    table, said = predictions(swept.folder, new, "--refit", "--role", "winner")
    assert said.startswith("new: 90 nodes") and "refitted" in said
    assert (table["label"] == table["known_label"]).mean() > 0.9


def test_predictions_never_replace_another_file(swept):
    before = (swept.data / "nodes.csv").read_bytes()
    done = run_here("predict", swept.folder, "--to", swept.data / "nodes.csv")
    assert done.returncode == 2 and "may hold work that gsp-tune did not write" in done.stderr
    assert (swept.data / "nodes.csv").read_bytes() == before


def test_report_rebuilds_the_files_and_a_lost_mlflow(swept, tmp_path, monkeypatch, shared_writer):
    copy = shutil.copytree(swept.folder, tmp_path / "copy")
    (copy / "results.csv").unlink()
    monkeypatch.setenv("GSP_TUNE_HOME", str(tmp_path / "new"))
    with without_rendering():
        assert run_here("report", copy).returncode == 0
    assert (copy / "results.csv").read_text() == (swept.folder / "results.csv").read_text()
    assert len(mlflow_runs(Workspace.from_environment())) == 12


def test_the_ui_serves_the_runs_and_stops_cleanly():
    port = free_port()
    server = psutil.Popen(
        [*COMMAND, "ui", "--port", str(port), "--no-browser"], stdout=subprocess.PIPE, text=True
    )
    try:
        page = f"http://127.0.0.1:{port}/#/experiments/1/runs?workflowType=machine_learning"
        assert server.stdout.readline().strip() == page
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(
            f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get?experiment_id=1"
        ) as response:
            tags = {tag["key"] for tag in json.load(response)["experiment"]["tags"]}
        assert "mlflow.sharedViewState.gsp-tune" in tags
        children = server.children(recursive=True)
    finally:
        server.terminate()
    assert server.wait(60) == 0 and not children
