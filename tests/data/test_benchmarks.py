"""The real loaders, on small files in their raw formats and a server on loopback."""

import gzip
import io
import json
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import scipy.sparse as sp
from torch_geometric.datasets import Amazon

from gsp_tune.data import benchmarks
from gsp_tune.data.load import load_dataset
from gsp_tune.errors import GspTuneError


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(made.status)
            self.end_headers()
            self.wfile.write(made.body)

        def log_message(self, *_):
            pass

    made = HTTPServer(("127.0.0.1", 0), Handler)
    made.status, url = 200, f"http://127.0.0.1:{made.server_port}/"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(Amazon, "url", url)
    monkeypatch.setattr(benchmarks, "ARXIV_URL", url)
    threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
    yield made
    made.shutdown()
    made.server_close()


def photo_file():
    ring, arrays = sp.csr_array(np.roll(np.eye(4), 1, 1)), {"labels": np.array([0, 1, 0, 1])}
    for name in ("adj", "attr"):
        arrays |= {
            f"{name}_{part}": getattr(ring, part) for part in ("data", "indices", "indptr", "shape")
        }
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


@pytest.mark.parametrize(("status", "body"), [(503, b""), (200, b"<html>Please sign in</html>")])
def test_a_bad_download_is_explained_and_poisons_no_cache(server, workspace, status, body):
    server.status, server.body = status, body
    with pytest.raises(GspTuneError, match=r"Could not download Photo.*GSP_TUNE_DATA"):
        load_dataset("photo", workspace)
    server.status, server.body = 200, photo_file()
    assert load_dataset("Photo", workspace).graph.n_nodes == 4
    server.status = 503
    assert load_dataset("Photo", workspace).graph.n_nodes == 4


def test_a_truncated_cache_is_rebuilt(server, workspace):
    server.body = photo_file()
    before = load_dataset("Photo", workspace).fingerprint
    (cache,) = workspace.root.glob("cache/datasets/*")
    cache.write_bytes(cache.read_bytes()[:-9])
    assert load_dataset("Photo", workspace).fingerprint == before


def test_arxiv_loads_from_its_archive_without_unpickling(server, workspace, monkeypatch):
    files = {"edge": "0,1\n2,1\n", "node-feat": "0.5,1\n-1,2\n3,4\n", "node-label": "4\n0\n4\n"}
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(f"arxiv/raw/{name}.csv.gz", gzip.compress(text.encode()))
    server.body = content.getvalue()
    for loader in ("torch.load", "pickle.load", "pickle.loads"):
        monkeypatch.setattr(loader, None)
    dataset = load_dataset("OGBN-arxiv", workspace)
    assert dataset.graph.features.tolist() == [[0.5, 1], [-1, 2], [3, 4]]
    assert dataset.graph.adjacency.toarray()[1].tolist() == [1, 0, 1]
    assert (dataset.labels.tolist(), dataset.classes) == ([1, 0, 1], ["0", "4"])


def test_flickr_loads_from_a_data_folder_that_stays_untouched(workspace, tmp_path):
    (raw := tmp_path / "data/Flickr/raw").mkdir(parents=True)
    sp.save_npz(raw / "adj_full.npz", sp.csr_matrix(1 - np.eye(3)))
    np.save(raw / "feats.npy", np.ones((3, 5)))
    (raw / "class_map.json").write_text(json.dumps({"0": 1, "1": 0, "2": 1}))
    (raw / "role.json").write_text(json.dumps({"tr": [0], "va": [1], "te": [2]}))
    before = set(tmp_path.glob("data/**/*"))
    dataset = load_dataset("Flickr", replace(workspace, shared_data=tmp_path / "data"))
    assert (dataset.labels.tolist(), dataset.graph.adjacency.nnz, dataset.parts) == (
        [1, 0, 1],
        6,
        None,
    )
    assert set(tmp_path.glob("data/**/*")) == before


def test_reddit_has_no_features_and_gets_structural_ones(workspace, tmp_path):
    (raw := tmp_path / "data/REDDIT-MULTI-5K/raw").mkdir(parents=True)
    files = {
        "A": "1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n",
        "graph_indicator": "1\n1\n2\n2\n2\n",
        "graph_labels": "5\n1\n",
    }
    for name, text in files.items():
        (raw / f"REDDIT-MULTI-5K_{name}.txt").write_text(text)
    dataset = load_dataset("reddit-multi-5k", replace(workspace, shared_data=tmp_path / "data"))
    assert (dataset.graph.offsets.tolist(), dataset.labels.tolist()) == ([0, 2, 5], [1, 0])
    assert dataset.graph.features.toarray()[:, 0] == pytest.approx(np.log1p([1, 1, 1, 2, 1]))


def test_damaged_raw_files_are_named(workspace, tmp_path):
    (raw := tmp_path / "data/Photo/raw").mkdir(parents=True)
    (raw / "amazon_electronics_photo.npz").write_text("<html>")
    with pytest.raises(GspTuneError, match=r"Photo in .*data/Photo/raw are damaged"):
        load_dataset("Photo", replace(workspace, shared_data=tmp_path / "data"))
