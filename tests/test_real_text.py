"""A real text model, which `make text-model` has fetched, from its vectors to a served answer."""

import json
import shutil
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pandas as pd
import pytest
import requests

from gsp_tune.cluster.connection import connect
from gsp_tune.cluster.embedding import embedded_on
from gsp_tune.config.settings import Resources
from gsp_tune.data.language.cache import cached_vectors
from gsp_tune.data.language.model import FOR_ENGLISH, LanguageModel
from gsp_tune.errors import GspTuneError
from tests.cluster.harness import until
from tests.helpers import COMMAND, free_port, write_graph
from tests.tracking.servers import is_listening

pytestmark = pytest.mark.text
WORDS = {
    "animals": "otter badger sparrow giraffe lizard dolphin beaver falcon camel walrus",
    "cooking": "risotto omelette saucepan casserole pastry marinade dumplings gravy broth souffle",
    "sport": "marathon referee goalkeeper wrestling hockey stadium javelin rugby tennis athlete",
}
TEXTS = [
    f"{start} {word}" for start in ("On the", "A new") for w in WORDS.values() for word in w.split()
]
TRUTH = np.tile(np.repeat(list(WORDS), 10), 2)


def titles(folder):
    nodes = pd.DataFrame({"id": [f"n{i}" for i in range(60)], "title": TEXTS})
    edges = pd.DataFrame({"source": nodes["id"][:30], "target": nodes["id"][30:].to_numpy()})
    return write_graph(folder, tables={"nodes": nodes, "edges": edges})


def test_the_vectors_are_the_librarys_here_and_on_ray():
    from sentence_transformers import SentenceTransformer

    model = LanguageModel.named(FOR_ENGLISH)
    expected = SentenceTransformer(FOR_ENGLISH, local_files_only=True).encode(TEXTS)
    assert cached_vectors(model, np.array(TEXTS, object)) == pytest.approx(expected, abs=1e-3)
    assert LanguageModel.named(f"all-MiniLM-L6-v2@{model.revision}") == model
    with connect(None, Resources()) as cluster:
        chunks = list(embedded_on(cluster, model, [TEXTS[:50], TEXTS[50:55], TEXTS[55:]]))
    assert np.vstack(chunks) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("file", ["modules.json", "config.json"])
def test_code_in_a_models_folder_is_not_run(file):
    LanguageModel.named(FOR_ENGLISH).copy_to(folder := Path("model").resolve())
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')\nclass Own: ...")
    settings = json.loads((folder / file).read_text())
    if file == "modules.json":
        settings[0]["type"] = "own.Own"
    else:
        settings |= {
            "model_type": "own",
            "auto_map": dict.fromkeys(["AutoConfig", "AutoModel"], "own.Own"),
        }
    (folder / file).write_text(json.dumps(settings))
    with pytest.raises(GspTuneError, match="needs code of its own, which is never run"):
        LanguageModel.named(str(folder)).embed(["a text"])
    assert not (folder / "ran").exists()


class _Empty(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def log_message(self, *arguments):
        pass


def test_a_missing_model_and_no_network_are_one_line_each(harness):
    command = [*COMMAND, "inspect", titles(harness.home / "titles"), "dataset.text_model=no/such"]
    with HTTPServer(("127.0.0.1", 0), _Empty) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        for port, cause in (
            (hub.server_port, "does not give it out"),
            (free_port(), "cannot be reached"),
        ):
            started = harness.start(command, HF_ENDPOINT=f"http://127.0.0.1:{port}")
            (line,) = harness.finish(started, status=2).splitlines()
            assert cause in line
        hub.shutdown()


@pytest.mark.parametrize("in_a_folder", [False, True])
def test_a_registered_model_serves_new_text(harness, in_a_folder):
    home, port, model = harness.home, free_port(), LanguageModel.named(FOR_ENGLISH)
    nodes = pd.read_csv(titles(home / "titles") / "nodes.csv")
    if in_a_folder:
        model.copy_to(home / "my-model")
        nodes.assign(label=np.where(nodes.index % 10 < 2, TRUTH, "")).to_csv(
            home / "titles/nodes.csv", index=False
        )
    keys = ["dataset=titles", f"dataset.text_model={'my-model' if in_a_folder else FOR_ENGLISH}"]
    keys += [f"dataset.classes={list(WORDS)}", "dataset.text=title", "tracking.register_as=topics"]
    keys += ["search.trials=1", "pretrain.epochs=2", "controls=[]"]
    harness.finish(harness.start([*COMMAND, "sweep", "recommended", *keys]))
    for gone in ("my-model", "titles", "workspace/cache"):
        shutil.rmtree(home / gone, ignore_errors=True)
    serve = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "models:/topics/1"]
    server = harness.start(
        [*serve, "--env-manager", "local", "--port", port],
        MLFLOW_TRACKING_URI=f"sqlite:///{home}/workspace/mlflow.db",
    )
    until(lambda: is_listening(port) or server.poll() is not None)
    new = ["A zebra and her foal", "How to bake sourdough bread", "The basketball playoffs"]
    request = {"nodes": [{"id": text, "features": {"title": text}} for text in new]}
    request["ids"] = nodes["id"].tolist()
    url = f"http://127.0.0.1:{port}/invocations"
    answer = requests.post(url, json={"inputs": request}, timeout=120, proxies={"http": ""})
    assert answer.status_code == 200, answer.text
    labels = pd.DataFrame(answer.json()["predictions"])["label"]
    assert labels[60:].tolist() == list(WORDS) and (labels[:60] == TRUTH).mean() > 0.85
    (requirements,) = {
        p.read_text() for p in home.glob("workspace/artifacts/models/*/*/requirements.txt")
    }
    assert "sentence-transformers==" in requirements
