"""Small graphs with planted classes, and ways to run the product on them."""

import io
import socket
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage

from gsp_tune.cli import main
from gsp_tune.config.space import load_space
from gsp_tune.config.trial import Config
from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.graph import Dataset, Graph, adjacency_of, compact, symmetrised
from gsp_tune.data.splits import make_splits
from gsp_tune.in_process import search_here
from gsp_tune.models.encoder import Architecture
from gsp_tune.models.field import Cutter
from gsp_tune.pretrain.loop import untrained_encoder
from gsp_tune.record.folder import SweepFolder
from gsp_tune.search.plan import Plan
from gsp_tune.training.inputs import Inputs, projection_width
from gsp_tune.training.learner import Learner, Problem
from gsp_tune.training.model import Model
from gsp_tune.workspace import Workspace

CLASSES = ["a", "b", "c"]
SMALL = {"hidden": 16, "epochs": 20, "splits": 3, "lr": 0.01, "pretrain.epochs": 3}
COMMAND = [sys.executable, "-m", "gsp_tune"]


def _words(labels, rng, width=12):
    own = np.arange(width) % 3 == labels[:, None]
    return (rng.random((len(labels), width)) < np.where(own, 0.6, 0.15)).astype(np.float32)


def node_dataset(n=90, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % 3
    u, v = rng.integers(n, size=(2, 5 * n))
    kept = (labels[u] == labels[v]) | (rng.random(len(u)) < 0.05)
    graph = Graph(compact(_words(labels, rng)), symmetrised(adjacency_of(u[kept], v[kept], n)))
    return Dataset("nodes", graph, labels, CLASSES)


def graph_dataset(n=45, seed=0):
    rng = np.random.default_rng(seed)
    labels, sizes = np.arange(n) % 3, rng.integers(4, 10, n)
    offsets, owner = np.r_[0, np.cumsum(sizes)], np.repeat(np.arange(n), sizes)
    u = np.tile(np.arange(len(owner)), 2)
    v = offsets[owner[u]] + rng.integers(sizes[owner[u]])
    adjacency = symmetrised(adjacency_of(u, v, len(owner)))
    return Dataset(
        "graphs", Graph(compact(_words(labels[owner], rng)), adjacency, offsets), labels, CLASSES
    )


def config_of(**keys):
    return Config.of({"dataset": "", "shots": 1, **SMALL, **keys})


def learner(dataset=None, device="cpu", given=None, **keys):
    """Not yet trained, on a random encoder."""
    dataset, config = dataset or node_dataset(), config_of(**keys)
    splits = given or make_splits(dataset, config.shots, config.splits, config.seed)
    graph = Preprocessing.fit(dataset.graph, config.features, False)(dataset.graph)
    encoder = config.network and untrained_encoder(Architecture.of(config), 0).bundle()
    width = projection_width(config, graph, encoder)
    svd = svd_projection(graph.features, width) if config.adapter == "svd" else None
    problem = Problem(Cutter(graph), splits, encoder, svd, torch.device(device))
    return Learner.of(config, problem)


def model_on(encoder, **keys):
    """For 7 features and 3 classes, with a random adapter."""
    adapter = torch.rand(7, encoder.architecture.widths[0]) - 0.5
    return Model(config_of(**keys), encoder, adapter, None, 3)


def trained(dataset=None, **keys):
    made = learner(dataset, **keys)
    return made.train_until(made.config.epochs)


def searched(space, out="sweep", **keys):
    """The results of a whole search, run or resumed in this process."""
    checked = load_space(space, keys)
    plan = Plan.of(checked, Inputs(Workspace.from_environment(), checked.most_shots))
    return search_here(plan, SweepFolder(Path(out).resolve()))


def without_rendering():
    """For a report that repeats one which was rendered. Its figures are built but left empty."""
    return patch("matplotlib.figure.Figure.savefig")


def optuna_storage(folder):
    """A sweep's studies, opened as a user opens them: through Optuna's own classes."""
    database = Path(folder, "optuna.db")
    if database.exists() and not Path(folder, "optuna.log").exists():  # It has not been resumed.
        return f"sqlite:///{database}"
    return JournalStorage(JournalFileBackend(str(Path(folder, "optuna.log"))))


def tables_of(dataset):
    graph = dataset.graph
    ids = np.array([f"n{i:03}" for i in range(graph.n_nodes)])
    x = graph.features if isinstance(graph.features, np.ndarray) else graph.features.toarray()
    nodes = pd.DataFrame(x).rename(columns="w{:04}".format)
    nodes.insert(0, "id", ids)
    targets, sources = graph.adjacency.nonzero()
    tables = {
        "nodes": nodes,
        "edges": pd.DataFrame({"source": ids[sources], "target": ids[targets]}),
    }
    labels = np.array([*dataset.classes, ""])[dataset.labels]
    if graph.offsets is None:
        nodes.insert(1, "label", labels)
        return tables
    names = np.array([f"g{i}" for i in range(graph.n_items)])
    nodes.insert(1, "graph", np.repeat(names, np.diff(graph.offsets)))
    return tables | {"graphs": pd.DataFrame({"id": names, "label": labels})}


def write_graph(folder, dataset=None, tables=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in (tables or tables_of(dataset or node_dataset())).items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def run(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options
    )


def run_here(*arguments):
    """Like `run`, but in this process, which has imported the libraries already."""
    stdout, stderr = io.StringIO(), io.StringIO()
    with (
        patch("sys.argv", ["gsp-tune", *map(str, arguments)]),
        patch("gsp_tune.cli.commands.signal"),  # pytest keeps its own handlers.
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    status = ended.value.code
    return subprocess.CompletedProcess(arguments, status, stdout.getvalue(), stderr.getvalue())


def mlflow_runs(workspace, stage=None):
    from gsp_tune.tracking.store import open_client

    client = open_client(workspace)
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    return [r for r in client.search_runs(experiments) if stage in (None, r.data.tags.get("stage"))]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
