"""Benchmarks, read by PyG's dataset classes and cached by the content of their raw files."""

import contextlib
import io
import shutil
import socket
import tempfile
import urllib.request
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from gsp_tune.config import RESULTS_VERSION
from gsp_tune.data.catalog import Benchmark, EgoRule
from gsp_tune.data.graph import Dataset, Graph, adjacency_of, compact
from gsp_tune.data.pyg import from_pyg
from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.storage import Bundle, digest, exclusive
from gsp_tune.workspace import Workspace

ARXIV_URL = "https://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip"
ARXIV_FILES = ("edge.csv.gz", "node-feat.csv.gz", "node-label.csv.gz")
DIGIT_NEIGHBOURS = 5


def is_on_disk(benchmark: Benchmark, workspace: Workspace) -> bool:
    return benchmark.family == "digits" or _raw_folder(benchmark, workspace) is not None


def load_benchmark(benchmark: Benchmark, workspace: Workspace) -> Dataset:
    """Downloads into the workspace what no data folder has."""
    if benchmark.family == "digits":
        return _digits()
    with exclusive(workspace.downloads / f".{benchmark.name}.lock"):
        raw = _raw_folder(benchmark, workspace)
        if raw and (cached := Bundle.cached(_cache(benchmark, raw, workspace), "dataset")):
            return Dataset.from_bundle(cached)
        # PyG works in a scratch folder: the user's may be read-only, and a download counts only
        # once it has been read.
        with tempfile.TemporaryDirectory(prefix=".", dir=workspace.downloads) as scratch:
            copy = Path(scratch, benchmark.raw)
            copy.mkdir(parents=True)
            for file in _files(raw) if raw else ():
                shutil.copyfile(file, copy / file.name)
            dataset = _read_or_explain(benchmark, Path(scratch), raw)
            if raw is None:
                raw = workspace.downloads / benchmark.raw
                raw.parent.mkdir(parents=True, exist_ok=True)
                copy.replace(raw)
        dataset.bundle().write(_cache(benchmark, raw, workspace))
        return dataset


def _raw_folder(benchmark: Benchmark, workspace: Workspace) -> Path | None:
    roots = filter(None, (workspace.shared_data, workspace.downloads))
    return next((root / benchmark.raw for root in roots if _files(root / benchmark.raw)), None)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_file())


def _cache(benchmark: Benchmark, raw: Path, workspace: Workspace) -> Path:
    return workspace.cache("datasets", f"{benchmark.name}-{digest(RESULTS_VERSION, *_files(raw))}")


def _read_or_explain(benchmark: Benchmark, root: Path, raw: Path | None) -> Dataset:
    try:
        with _quiet_and_impatient():
            dataset = from_pyg(_read(benchmark, root), benchmark.name, masks=False)
    except Exception as error:  # PyG's parsers raise anything at all on a file that is not theirs.
        if raw:
            raise GspTuneError(
                f"The files of {benchmark.name} in {raw} are damaged or incomplete "
                f"({one_line(error, 200)}). Replace them, or remove that folder to download them."
            ) from error
        raise GspTuneError(
            f"Could not download {benchmark.name} ({one_line(error, 200)}). Check the connection, "
            f"or put its raw files in {benchmark.raw} below the folder that GSP_TUNE_DATA names."
        ) from error
    return replace(dataset, graph=replace(dataset.graph, ego=benchmark.ego or EgoRule()))


@contextlib.contextmanager
def _quiet_and_impatient() -> Iterator[None]:
    # PyG prints its progress, and would wait for ever on a silent server.
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(30)
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        socket.setdefaulttimeout(before)


def _read(benchmark: Benchmark, root: Path) -> Any:
    from torch_geometric import datasets

    if benchmark.family == "arxiv":
        return _arxiv(root / benchmark.raw)
    if benchmark.family == "flickr":
        return datasets.Flickr(str(root / "Flickr"))
    reader = {
        "planetoid": datasets.Planetoid,
        "amazon": datasets.Amazon,
        "coauthor": datasets.Coauthor,
        "webkb": datasets.WebKB,
        "wikipedia": datasets.WikipediaNetwork,
        "tu": datasets.TUDataset,
    }[benchmark.family]
    return reader(str(root), benchmark.name)


def _arxiv(raw: Path) -> Any:
    """From OGB's CSV files, because the `ogb` package's own cache is a pickle."""
    from torch_geometric.data import Data

    if not all((raw / name).exists() for name in ARXIV_FILES):
        with urllib.request.urlopen(ARXIV_URL) as response:
            archive = zipfile.ZipFile(io.BytesIO(response.read()))
        for name in ARXIV_FILES:
            (raw / name).write_bytes(archive.read(f"arxiv/raw/{name}"))
    edges, x, y = (torch.tensor(pd.read_csv(raw / n, header=None).to_numpy()) for n in ARXIV_FILES)
    return Data(x=x, edge_index=edges.T, y=y)


def _digits() -> Dataset:
    """scikit-learn's 1,797 digits, each linked from its nearest neighbours in pixel space."""
    from scipy.spatial.distance import cdist
    from sklearn.datasets import load_digits

    digits = load_digits()
    distances = cdist(digits.data, digits.data, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    # Distances are whole numbers and often tie; a stable sort gives every machine the same graph.
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :DIGIT_NEIGHBOURS]
    targets = np.repeat(np.arange(len(nearest)), DIGIT_NEIGHBOURS)
    graph = Graph(compact(digits.data / 16), adjacency_of(nearest.ravel(), targets, len(nearest)))
    classes = [str(name) for name in digits.target_names]
    return Dataset("digits", graph, digits.target, classes, columns=list(digits.feature_names))
