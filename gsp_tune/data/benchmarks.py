"""Benchmarks: fetched by `download`, parsed by PyG, checked against their published counts, and
cached by the content of their raw files."""

import contextlib
import io
import math
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gsp_tune.config.catalog import PUBLISHED, Benchmark, Counts, EgoRule
from gsp_tune.config.trial import RESULTS_VERSION
from gsp_tune.data.features import STRUCTURAL_COLUMNS
from gsp_tune.data.graph import Dataset, Graph, adjacency_of, compact
from gsp_tune.data.pickles import read_pickle
from gsp_tune.data.readers.arrays import from_pyg
from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.pyg import make_pyg_importable
from gsp_tune.storage import Bundle, digest, exclusive
from gsp_tune.workspace import Workspace

ARXIV_URL = "https://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip"
ARXIV_FILES = ("edge.csv.gz", "node-feat.csv.gz", "node-label.csv.gz")
DRIVE_URL = "https://drive.usercontent.google.com/download?confirm=t&id="
PLANETOID_PICKLES = ("x", "tx", "allx", "y", "ty", "ally", "graph")
PYG_CLASSES = {
    "planetoid": "Planetoid",
    "amazon": "Amazon",
    "coauthor": "Coauthor",
    "webkb": "WebKB",
    "wikipedia": "WikipediaNetwork",
    "actor": "Actor",
    "heterophilous": "HeterophilousGraphDataset",
    "flickr": "Flickr",
    "tu": "TUDataset",
}
DIGIT_NEIGHBOURS = 5


def is_on_disk(benchmark: Benchmark, workspace: Workspace) -> bool:
    """Whether the benchmark loads without a download."""
    return benchmark.family == "digits" or _raw_folder(benchmark, workspace) is not None


def load_benchmark(benchmark: Benchmark, workspace: Workspace) -> Dataset:
    """Reads a benchmark. If no data folder has it, it is first downloaded into the workspace."""
    if benchmark.family == "digits":
        return _cached_digits(benchmark.name, workspace)
    if raw := _raw_folder(benchmark, workspace):
        return _from_disk(benchmark, raw, workspace)
    try:
        lock = exclusive(workspace.downloads / f".{benchmark.name}.lock")
    except OSError as error:
        raise GspTuneError(
            f"Cannot download {benchmark.name} into {workspace.downloads} ({error.strerror}). Set "
            "GSP_TUNE_HOME to a folder that you can write, or GSP_TUNE_DATA to one with its files."
        ) from error
    with lock:
        if raw := _raw_folder(benchmark, workspace):  # Another process had the lock first.
            return _from_disk(benchmark, raw, workspace)
        return _downloaded(benchmark, workspace)


def _from_disk(benchmark: Benchmark, raw: Path, workspace: Workspace) -> Dataset:
    """Reads raw files, or their cache. A workspace that cannot be written goes without a cache."""
    cache = _cache(benchmark, raw, workspace)
    if cached := Bundle.cached(cache, "dataset"):
        dataset = Dataset.from_bundle(cached)
        # A cache from an earlier release has no folds, and is made again.
        if dataset.n_folds == benchmark.folds and not _unlike_published(dataset):
            return dataset
    with tempfile.TemporaryDirectory() as scratch, _explaining_errors(benchmark, raw):
        dataset = _read(benchmark, raw, Path(scratch))
    with contextlib.suppress(OSError):
        dataset.bundle().write(cache)
    return dataset


def _downloaded(benchmark: Benchmark, workspace: Workspace) -> Dataset:
    """Downloads and reads a benchmark. Its files are kept only once they have been checked."""
    raw = workspace.downloads / benchmark.raw
    with tempfile.TemporaryDirectory(prefix=".", dir=workspace.downloads) as scratch:
        with _explaining_errors(benchmark, None):
            files = _fetched(benchmark, Path(scratch, "fetched"))
            dataset = _read(benchmark, files, Path(scratch))
        raw.parent.mkdir(parents=True, exist_ok=True)
        files.replace(raw)
    dataset.bundle().write(_cache(benchmark, raw, workspace))
    return dataset


def _raw_folder(benchmark: Benchmark, workspace: Workspace) -> Path | None:
    roots = filter(None, (workspace.shared_data, workspace.downloads))
    return next((root / benchmark.raw for root in roots if _files(root / benchmark.raw)), None)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_file())


def _cache(benchmark: Benchmark, raw: Path, workspace: Workspace) -> Path:
    return workspace.cache("datasets", f"{benchmark.name}-{digest(RESULTS_VERSION, *_files(raw))}")


@contextlib.contextmanager
def _explaining_errors(benchmark: Benchmark, raw: Path | None) -> Iterator[None]:
    """Adds a remedy to any error. `raw` is the folder that is read, or None for a download."""
    try:
        yield
    except Exception as error:  # PyG's parsers raise anything on a file that is not theirs.
        cause = error if isinstance(error, GspTuneError) else one_line(error, 300)
        if raw:
            raise GspTuneError(
                f"The files of {benchmark.name} in {raw} are damaged or incomplete ({cause}). "
                "Replace them, or remove that folder to download them."
            ) from error
        raise GspTuneError(
            f"Could not download {benchmark.name} ({cause}). Check the connection, "
            f"or put its raw files in {benchmark.raw} below the folder that GSP_TUNE_DATA names."
        ) from error


def _pyg_class(benchmark: Benchmark) -> Any:
    make_pyg_importable()
    from torch_geometric import datasets

    return getattr(datasets, PYG_CLASSES[benchmark.family])


def _sources(benchmark: Benchmark) -> dict[str, str]:
    """The URL of each raw file, or of the archive that holds it. PyG keeps the addresses."""
    family, name = benchmark.family, benchmark.name.lower()
    if family == "arxiv":
        return dict.fromkeys(ARXIV_FILES, ARXIV_URL)
    pyg = _pyg_class(benchmark)
    if family == "tu":
        files = [f"{benchmark.name}_{part}.txt" for part in ("A", "graph_indicator")]
        return dict.fromkeys(files, f"{pyg.url}/{benchmark.name}.zip")
    if family == "flickr":
        files = ["adj_full.npz", "feats.npy", "class_map.json", "role.json"]
        return {file: DRIVE_URL + getattr(pyg, f"{Path(file).stem}_id") for file in files}
    if family in ("webkb", "wikipedia", "actor"):
        base = pyg.processed_url if family == "wikipedia" else pyg.url
        name = "film" if family == "actor" else name
        paths = [f"new_data/{name}/out1_{p}.txt" for p in ("node_feature_label", "graph_edges")]
        paths += [f"splits/{name}_split_0.6_0.2_{i}.npz" for i in range(10)]
        return {Path(path).name: f"{base}/{path}" for path in paths}
    files = {
        "planetoid": [f"ind.{name}.{part}" for part in (*PLANETOID_PICKLES, "test.index")],
        "amazon": [f"amazon_electronics_{name}.npz"],
        "heterophilous": [f"{name.replace('-', '_')}.npz"],
        "coauthor": [f"ms_academic_{name[:3]}.npz"],
    }[family]
    return {file: f"{pyg.url.rstrip('/')}/{file}" for file in files}


def _fetched(benchmark: Benchmark, folder: Path) -> Path:
    from gsp_tune.data.download import download, unpack

    folder.mkdir()
    for url, file in {url: file for file, url in _sources(benchmark).items()}.items():
        if url.endswith(".zip"):
            download(url, archive := folder / "archive.zip")
            unpack(archive, "arxiv/raw" if benchmark.family == "arxiv" else benchmark.name)
        else:
            download(url, folder / file)
    return folder


def _read(benchmark: Benchmark, raw: Path, scratch: Path) -> Dataset:
    # With a file missing, PyG would fetch it in its own, unchecked way.
    if missing := [file for file in _sources(benchmark) if not (raw / file).is_file()]:
        raise GspTuneError(f"{missing[0]} is missing")
    data = _arxiv(raw) if benchmark.family == "arxiv" else _parsed_by_pyg(benchmark, raw, scratch)
    dataset = from_pyg(data, benchmark.name, public=True)
    if difference := _unlike_published(dataset):
        raise GspTuneError(difference)
    if dataset.n_folds != benchmark.folds:
        raise GspTuneError(f"splits: {dataset.n_folds} here, {benchmark.folds} as published")
    return replace(dataset, graph=replace(dataset.graph, ego=benchmark.ego or EgoRule()))


def _parsed_by_pyg(benchmark: Benchmark, raw: Path, scratch: Path) -> Any:
    """Has PyG parse a copy, since it writes beside the files and a data folder may be read-only."""
    (copy := scratch / benchmark.raw).mkdir(parents=True)
    for file in _files(raw):
        if benchmark.family == "planetoid" and file.suffix[1:] in PLANETOID_PICKLES:
            # PyG runs whatever a pickle holds, so it gets one that was written here.
            (copy / file.name).write_bytes(pickle.dumps(read_pickle(file)))
        else:
            shutil.copyfile(file, copy / file.name)
    with contextlib.redirect_stderr(io.StringIO()):
        if benchmark.family in ("flickr", "actor"):
            return _pyg_class(benchmark)(str(copy.parent))
        return _pyg_class(benchmark)(str(scratch), benchmark.name)


def _unlike_published(dataset: Dataset) -> str:
    """How the dataset's counts differ from the published ones; empty if they do not."""
    graph = dataset.graph
    graphs = 1 if graph.offsets is None else graph.n_items
    features = 0 if dataset.columns == STRUCTURAL_COLUMNS else graph.n_features
    sizes = (graph.n_nodes / graphs, graph.adjacency.sum(dtype=np.int64) / graphs)
    counts = Counts(*sizes, features, len(dataset.classes), graphs)
    for name, ours, theirs in zip(Counts._fields, counts, PUBLISHED[dataset.name], strict=True):
        # Means are published rounded.
        if not math.isclose(ours, theirs, rel_tol=1e-3 if isinstance(theirs, float) else 0):
            return f"{name}: {ours:,.10g} here, {theirs:,.10g} as published"
    return ""


def _arxiv(raw: Path) -> Any:
    """Reads OGB's CSV files directly, because the `ogb` package's own cache is a pickle."""
    make_pyg_importable()
    import torch
    from torch_geometric.data import Data

    edges, x, y = (torch.tensor(pd.read_csv(raw / n, header=None).to_numpy()) for n in ARXIV_FILES)
    return Data(x=x, edge_index=edges.T, y=y)


def _cached_digits(name: str, workspace: Workspace) -> Dataset:
    """Making the graph takes a second, most of it to import scikit-learn."""
    key = digest(RESULTS_VERSION, DIGIT_NEIGHBOURS, version("scikit-learn"))
    cache = workspace.cache("datasets", f"{name}-{key}")
    if cached := Bundle.cached(cache, "dataset"):
        return Dataset.from_bundle(cached)
    dataset = _digits(name)
    with contextlib.suppress(OSError):
        dataset.bundle().write(cache)
    return dataset


def _digits(name: str) -> Dataset:
    """scikit-learn's 1,797 digits, each linked from its nearest neighbours in pixel space.

    `digits-clean` is the first 900. `digits-streaked` is the others, as a faulty scanner would give
    them: one column of pixels has a full stroke's darkness added.
    """
    from scipy.spatial.distance import cdist
    from sklearn.datasets import load_digits

    digits = load_digits()
    rows = {"digits-clean": slice(900), "digits-streaked": slice(900, None)}.get(name, slice(None))
    images, labels = digits.images[rows], digits.target[rows]
    if name == "digits-streaked":
        images[:, :, 3] += 16
    pixels = images.reshape(len(images), -1)
    distances = cdist(pixels, pixels, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    # Distances are whole numbers and often tie; a stable sort gives every machine the same graph.
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :DIGIT_NEIGHBOURS]
    targets = np.repeat(np.arange(len(nearest)), DIGIT_NEIGHBOURS)
    graph = Graph(compact(pixels / 16), adjacency_of(nearest.ravel(), targets, len(nearest)))
    classes = list(map(str, digits.target_names))
    return Dataset(name, graph, labels, classes, columns=list(digits.feature_names))
