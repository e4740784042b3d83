"""What a browser shows as one sweep follows another. The sweeps are stored ones, so none trains."""

from dataclasses import replace

import pytest

from tests.cluster.harness import until
from tests.helpers import COMMAND, free_port
from tests.tracking.sample import edited, running, sweep_folder, trial_of

pytestmark = [pytest.mark.served, pytest.mark.usefixtures("shared_writer")]
CELLS = [f"method=gsfp,shots={shots}" for shots in (1, 3, 5)]


def record(path, workspace, cells, trials):
    """Records a sweep that is under way, whose first cell has so many of its 200 trials."""
    folder = sweep_folder(path, cells)
    folder.selection_path.unlink()
    with edited(folder.manifest_path) as manifest:
        manifest["uid"], manifest["cells"][0]["budget"] = path.name, 200
    with running(folder, workspace) as mirror:
        trial = trial_of(folder, 2, 1, "complete", cells[0])
        for number in range(2, trials):
            mirror.trial_ended(replace(trial, number=number))
        assert mirror.flush()


def test_every_tab_comes_to_the_newest_sweep_and_its_run_is_first(
    harness, page, workspace, made_store, tmp_path
):
    record(tmp_path / "older", workspace, CELLS, trials=3)
    port, browser = free_port(), page.browser
    command = [*COMMAND, "ui", "--port", port, "--no-browser"]
    ui = harness.start(command, GSP_TUNE_HOME=str(workspace.root))
    until(lambda: "Ctrl-C stops it" in harness.said(ui) or ui.poll() is not None)

    def shows_first(name):
        page.shows(lambda: page.names() and "searchFilter" in browser.current_url)
        assert page.names()[0] == name

    def open_tab(name):
        browser.switch_to.new_window("tab")
        browser.get(f"http://127.0.0.1:{port}")
        shows_first(name)
        return browser.current_window_handle

    charts, table, run_page = (open_tab("older") for _ in range(3))
    page.click('.ag-cell[col-id="attributes.`Run Name`"] a')
    browser.switch_to.window(charts)
    page.click('input[value="CHART"]')
    entries = [f"gsfp, shots={shots} (best_val_accuracy)" for shots in (1, 3, 5)]
    page.shows(lambda: page.legend().keys() >= {*entries}, "legend")
    legend = page.legend()
    assert len({legend[entry] for entry in entries}) == 3
    assert {legend[entry] for entry in legend if "(gsfp, shots=1)" in entry} == {legend[entries[0]]}

    record(tmp_path / "newer", workspace, ["main"], trials=120)
    browser.refresh()
    shows_first("newer")
    assert "120 of 200 trials" in page.column("tags.`progress`")

    # A tab that has not been reloaded saves the older sweep's view as soon as it is used.
    browser.switch_to.window(table)
    page.click('[data-testid="column-pin-toggle"] input')
    open_tab("newer")

    # The layout is no news to the browser by now, but these tabs' addresses hold the old filter.
    browser.switch_to.window(table)
    browser.refresh()
    shows_first("newer")
    browser.switch_to.window(run_page)
    browser.refresh()
    page.shows(lambda: "Overview" in page.all("body")[0])
    browser.back()
    shows_first("newer")

    # What the user changes in the newest sweep's view still outlasts a reload.
    page.click('[data-testid="column-pin-toggle"] input')
    page.shows(lambda: "newer" not in page.names())
    browser.refresh()
    page.shows(page.names)
    assert "newer" not in page.names()
