import pytest

from gsp_tune.tracking.store import open_client


@pytest.fixture
def client(workspace, made_store):
    return open_client(workspace)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing it takes longer than all that is tested here."""
    monkeypatch.setattr("gsp_tune.driver.write_report", lambda *_: None)
