import os
from pathlib import Path

import pytest
from hypothesis import settings

from gsp_tune.config.settings import Resources
from gsp_tune.models.runtime import computing
from gsp_tune.tracking.store import ENVIRONMENT
from gsp_tune.workspace import Workspace
from tests.helpers import write_graph

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

REAL_DATA = os.environ.get("GSP_TUNE_DATA")
for name in ("GSP_TUNE_DATA", "GSP_TUNE_HOME", "MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(name, None)
os.environ.update(ENVIRONMENT)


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
def local_ray():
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
