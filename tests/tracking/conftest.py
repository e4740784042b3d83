import shutil

import pytest

from gsp_tune.tracking.store import open_client
from gsp_tune.workspace import Workspace


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    open_client(Workspace(root := tmp_path_factory.mktemp("store")))
    return root / "mlflow.db"


@pytest.fixture
def client(workspace, empty_store):
    workspace.root.mkdir()
    shutil.copy(empty_store, workspace.root)
    return open_client(workspace)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing it takes longer than all that is tested here."""
    monkeypatch.setattr("gsp_tune.driver.write_report", lambda *_: None)
