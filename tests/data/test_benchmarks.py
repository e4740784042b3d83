"""The real loaders, on small files in their raw formats and a server on loopback."""

import datetime
import gzip
import io
import json
import os
import pickle
import ssl
import threading
import time
import zipfile
from collections import defaultdict
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from torch_geometric.datasets import Amazon, Planetoid, TUDataset, WebKB

from gsp_tune.config.catalog import PUBLISHED, Counts
from gsp_tune.data import benchmarks, download
from gsp_tune.data.graph import PARTS
from gsp_tune.data.load import load_dataset
from gsp_tune.errors import GspTuneError

SMALL_COUNTS = {
    "Photo": Counts(4, 8, 4, 2),
    "Cora": Counts(503, 2, 2, 2),
    "Wisconsin": Counts(3, 2, 2, 2),
    "ogbn-arxiv": Counts(3, 2, 2, 2),
    "Flickr": Counts(3, 6, 5, 2),
    "REDDIT-MULTI-5K": Counts(2.5, 3.0, 0, 2, 2),
}


@pytest.fixture(autouse=True)
def small_benchmarks(monkeypatch):
    for name, counts in SMALL_COUNTS.items():
        monkeypatch.setitem(PUBLISHED, name, counts)
    monkeypatch.setattr(download.RETRIES, "backoff_factor", 0)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server(monkeypatch):
    """Answers with `files` by name, else with `body`; first with each status of `before`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            made.asked.append(self.path)
            time.sleep(made.delay)
            body = made.files.get(self.path.rpartition("/")[2], made.body)
            self.send_response(made.before.pop(0) if made.before else made.status)
            self.send_header("Content-Length", len(body) + made.withheld)
            self.end_headers()
            breaks_off = len(made.asked) <= made.broken
            self.wfile.write(body[: len(body) // 2] if breaks_off else body)

        def log_message(self, *_):
            pass

    made = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    made.url = f"http://127.0.0.1:{made.server_port}"
    made.status, made.body, made.files, made.before = 200, photo_file(), {}, []
    made.asked, made.withheld, made.delay, made.broken = [], 0, 0, 0
    for source in (Amazon, Planetoid, TUDataset, WebKB):
        monkeypatch.setattr(source, "url", made.url)
    monkeypatch.setattr(benchmarks, "ARXIV_URL", f"{made.url}/arxiv.zip")
    threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
    yield made
    made.shutdown()
    made.server_close()


def assert_refused(name, workspace, cause):
    with pytest.raises(GspTuneError, match=f"Could not download {name}.*{cause}.*GSP_TUNE_DATA"):
        load_dataset(name, workspace)
    assert [p.suffix for p in workspace.root.rglob("*") if p.is_file()] in ([], [".lock"])


def photo_file():
    ring, arrays = sp.csr_array(np.roll(np.eye(4), 1, 1)), {"labels": np.array([0, 1, 0, 1])}
    for name in ("adj", "attr"):
        arrays |= {
            f"{name}_{part}": getattr(ring, part) for part in ("data", "indices", "indptr", "shape")
        }
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 503}, "503"),
        ({"body": b"<html>Please sign in</html>"}, ""),
        ({"withheld": 10}, "IncompleteRead"),
        ({"delay": 0.6}, "timed out"),
    ],
)
def test_a_bad_download_is_explained_and_poisons_no_cache(
    server, workspace, monkeypatch, fault, cause
):
    with monkeypatch.context() as faulty:
        faulty.setattr(download, "TIMEOUT_SECONDS", 0.3 if "delay" in fault else 30)
        for name, value in fault.items():
            faulty.setattr(server, name, value)
        assert_refused("Photo", workspace, cause)
    assert load_dataset("photo", workspace).graph.n_nodes == 4
    server.status = 503
    assert load_dataset("Photo", workspace).graph.n_nodes == 4


def test_a_busy_server_is_asked_again(server, workspace):
    server.before = [429, 429, 502]
    assert load_dataset("Photo", workspace).graph.n_nodes == 4 and len(server.asked) == 4


def test_a_download_that_breaks_off_is_made_again(server, workspace):
    server.broken = 2
    assert load_dataset("Photo", workspace).graph.n_nodes == 4 and len(server.asked) == 3
    (raw,) = workspace.downloads.rglob("*.npz")
    assert raw.read_bytes() == server.body


def test_a_proxy_is_used(server, workspace, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    load_dataset("Photo", workspace)
    assert server.asked == [f"{server.url}/amazon_electronics_photo.npz"]  # As a proxy is asked.


def test_a_certificate_must_be_trusted(server, workspace, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    Path("own.pem").write_bytes(private + certificate.public_bytes(pem))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("own.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    monkeypatch.setattr(Amazon, "url", f"https://localhost:{server.server_port}")
    assert_refused("Photo", workspace, "CERTIFICATE_VERIFY_FAILED")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "own.pem")
    assert load_dataset("Photo", workspace).graph.n_nodes == 4


def test_half_an_edge_file_is_caught_by_the_published_counts(server, workspace):
    np.savez(masks := io.BytesIO(), **{f"{p}_mask": np.eye(3)[i] for i, p in enumerate(PARTS)})
    server.body = masks.getvalue()
    server.files = {
        "out1_node_feature_label.txt": b"header\n0\t1,0\t0\n1\t0,1\t1\n2\t1,1\t1\n",
        "out1_graph_edges.txt": b"header\n0\t1\n",
    }
    assert_refused("Wisconsin", workspace, "edges: 1 here, 2 as published")
    server.files["out1_graph_edges.txt"] += b"1\t2\n"
    assert load_dataset("Wisconsin", workspace).graph.adjacency.nnz == 2


class Harmful:
    def __reduce__(self):
        return os.mkdir, ("it ran",)


def test_a_pickle_gives_its_arrays_and_runs_no_code(server, workspace):
    x, y = np.arange(1006, dtype=np.float32).reshape(503, 2), np.eye(2)[np.arange(503) % 2]
    parts = {"x": x[:1], "allx": x[:501], "tx": x[501:]}
    parts = {name: sp.csr_matrix(part) for name, part in parts.items()}
    parts |= {"y": y[:1], "ally": np.asfortranarray(y[:501]), "ty": y[501:]}
    parts["graph"] = defaultdict(list, {0: [1], 1: [0]})
    files = {f"ind.cora.{name}": pickle.dumps(part, 4) for name, part in parts.items()}
    files["ind.cora.test.index"] = b"501\n502\n"
    for bad, cause in ((Harmful(), "mkdir, which is not data"), (np.array([{}]), "")):
        server.files = files | {"ind.cora.ty": pickle.dumps(bad, 4)}
        assert_refused("Cora", workspace, cause)
    assert not Path("it ran").exists()
    server.files = files
    dataset = load_dataset("Cora", workspace)
    assert np.array_equal(dataset.graph.features, x) and np.array_equal(dataset.labels, y.argmax(1))


def test_a_truncated_cache_is_rebuilt(server, workspace):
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


def test_reddit_has_no_features_and_gets_structural_ones(server, workspace):
    files = {
        "A": "1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n",
        "graph_indicator": "1\n1\n2\n2\n2\n",
        "graph_labels": "5\n1\n",
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("../../outside.txt", "")
        for name, text in files.items():
            archive.writestr(f"REDDIT-MULTI-5K/REDDIT-MULTI-5K_{name}.txt", text)
    server.body = content.getvalue()
    dataset = load_dataset("reddit-multi-5k", workspace)
    assert not list(workspace.root.parent.rglob("outside.txt"))
    assert (dataset.graph.offsets.tolist(), dataset.labels.tolist()) == ([0, 2, 5], [1, 0])
    assert dataset.graph.features.toarray()[:, 0] == pytest.approx(np.log1p([1, 1, 1, 2, 1]))


def test_damaged_raw_files_are_named(workspace, tmp_path):
    (raw := tmp_path / "data/Photo/raw").mkdir(parents=True)
    (raw / "amazon_electronics_photo.npz").write_text("<html>")
    with pytest.raises(GspTuneError, match=r"Photo in .*data/Photo/raw are damaged"):
        load_dataset("Photo", replace(workspace, shared_data=tmp_path / "data"))


def test_a_file_that_a_data_folder_lacks_is_not_left_to_pyg_to_fetch(server, workspace, tmp_path):
    (raw := tmp_path / "data/Photo/raw").mkdir(parents=True)
    (raw / "README").touch()
    with pytest.raises(GspTuneError, match=r"amazon_electronics_photo.npz is missing"):
        load_dataset("Photo", replace(workspace, shared_data=tmp_path / "data"))
    assert not server.asked
