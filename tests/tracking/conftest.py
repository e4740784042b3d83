import pytest

from gsp_tune.tracking.store import open_client
from tests.tracking.browser import Page, chromium


@pytest.fixture
def client(workspace, made_store):
    return open_client(workspace)


@pytest.fixture
def page(tmp_path, monkeypatch):
    """Its screenshots stay in pytest's temporary folder."""
    monkeypatch.setenv("no_proxy", "*")
    with chromium() as browser:
        yield Page(browser, tmp_path)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing it takes longer than all that is tested here."""
    monkeypatch.setattr("gsp_tune.driver.write_report", lambda *_: None)
