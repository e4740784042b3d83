import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

from gsp_tune.config.settings import Resources
from gsp_tune.importing import importing_libraries
from gsp_tune.models.runtime import computing
from gsp_tune.pyg import make_pyg_importable
from gsp_tune.tracking.store import ENVIRONMENT, open_client
from gsp_tune.workspace import Workspace
from tests.helpers import write_graph
from tests.stand_ins import SharedWriter, connect_here
from tests.text_helpers import TopicNetwork

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.get("GSP_TUNE_DATA")
for name in ("GSP_TUNE_DATA", "GSP_TUNE_HOME", "MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)
os.environ.update(ENVIRONMENT)
make_pyg_importable()
# Under nohup the commands that the tests start would inherit its deafness to a closed terminal.
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with importing_libraries():
        return (yield)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("GSP_TUNE_HOME", str(tmp_path / "workspace"))
    monkeypatch.chdir(tmp_path)
    with computing(1):
        yield Workspace.from_environment()


@pytest.fixture
def real_data(monkeypatch):
    if not REAL_DATA:
        pytest.skip("GSP_TUNE_DATA is not set")
    monkeypatch.setenv("GSP_TUNE_DATA", str(Path(__file__).parents[1] / REAL_DATA))
    return Workspace.from_environment()


@pytest.fixture(scope="session")
def graph_folder(tmp_path_factory):
    return write_graph(tmp_path_factory.mktemp("data") / "tiny")


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    open_client(Workspace(root := tmp_path_factory.mktemp("store")))
    return root / "mlflow.db"


@pytest.fixture
def made_store(workspace, empty_store):
    """Making MLflow's tables takes seconds, so it is done once."""
    workspace.root.mkdir()
    shutil.copy(empty_store, workspace.root)


@pytest.fixture(scope="session")
def writer_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture
def shared_writer(writer_pool, monkeypatch):
    """For a test that writes to MLflow, and is not about the process that does so."""
    monkeypatch.setattr(
        "gsp_tune.tracking.mirror.WriterProcess", partial(SharedWriter, writer_pool)
    )


@pytest.fixture
def without_ray(made_store, shared_writer, monkeypatch):
    """For a test that needs all of a sweep but Ray. Its jobs run in this process."""
    monkeypatch.setattr("gsp_tune.driver.connect", connect_here)
    monkeypatch.setattr("gsp_tune.cli.early_start.early_ray", lambda *_: nullcontext())


@pytest.fixture
def local_ray(shared_ray, made_store, shared_writer):
    """For a test that sweeps on Ray. Put it in the xdist group `ray`, to start only one."""


@pytest.fixture(scope="session")
def shared_ray():
    """One Ray for all the sweeps that run in this process."""
    from gsp_tune.cluster.connection import connect

    with connect(None, Resources()):
        yield


@pytest.fixture
def harness(tmp_path, graph_folder):
    from tests.cluster.harness import Harness

    made = Harness(tmp_path, graph_folder)
    yield made
    made.close()


@pytest.fixture
def text_model(tmp_path, monkeypatch):
    """The stand-in's network, whose `folder` passes for a model's."""
    network = TopicNetwork()
    (folder := tmp_path / "topics").mkdir()
    for name in ("modules.json", "model.safetensors"):
        (folder / name).write_text(name)
    network.folder = str(folder)

    def network_of(model, device=None):
        model.folder()
        return network

    for module in ("data.language.model", "cluster.embedding"):
        monkeypatch.setattr(f"gsp_tune.{module}.network_of", network_of)
    return network
