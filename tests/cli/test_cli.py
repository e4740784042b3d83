"""Commands that run no trial."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from gsp_tune.cli.commands import app
from gsp_tune.config.registry import METHODS
from tests.helpers import run, run_here


def output(*arguments):
    result = CliRunner().invoke(app, list(arguments), catch_exceptions=False)
    assert result.exit_code == 0
    return " ".join(result.output.split())


def test_the_command_imports_nothing_heavy_before_it_needs_to():
    heavy = {"torch", "ray", "mlflow", "numpy", "pydantic"}
    code = f"import sys, gsp_tune.cli; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_list_shows_spaces_datasets_and_methods():
    listed = output("list")
    assert all(
        name in listed
        for name in ("lambda-path", "Cora node to download", "graphmae", *METHODS.bundled)
    )
    assert "Cora" not in output("list", "methods")


def test_a_dry_run_counts_the_work_and_names_missing_data(workspace):
    said = output("sweep", "cora", "--dry-run")
    assert "Cells: 1. Trials: 40. Encoders: 3." in said and said.endswith("downloads: Cora, Photo")
    assert "20 / 88 / 789" in output("sweep", "quickstart", "--dry-run")
    assert not workspace.sweeps.exists()


def test_inspect_shows_what_was_read_without_ray_or_pytorch(graph_folder):
    code = (
        "import sys; from gsp_tune.cli.commands import main\n"
        f"sys.argv[1:] = ['inspect', {str(graph_folder)!r}, 'dataset.ignore=w0003', '--json']\n"
        "try: main()\n"
        "finally: assert not {'torch', 'ray', 'mlflow'} & sys.modules.keys()"
    )
    found = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert (found["nodes"], found["features"], found["labels"]["a"]) == (90, 11, 30)
    assert found["edge_ends"] == ["source", "target"]
    ignored = {"table": "nodes.csv", "name": "w0003", "role": "left out", "why": "dataset.ignore"}
    assert ignored in found["columns"]
    said = output("inspect", str(graph_folder))
    assert "Edge homophily: 0.9" in said and "nodes.csv label label its name" in said


def test_fetch_loads_what_the_space_needs():
    assert (
        output("fetch", "quickstart")
        == "digits-streaked: ready, 897 nodes digits-clean: ready, 900 nodes"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "quikstart"], "Did you mean 'quickstart'"),
        (["sweep", "quickstart", "hops=3"], "with the view `smoothed` or `propagated`"),
        (["inspect", "Cora", "dataset.label=x"], "a benchmark, which takes no keys"),
        (["inspect", "digits", "label=x"], "such as dataset.label"),
        (["report", "."], "not a sweep's folder"),
    ],
)
def test_a_mistake_gets_a_short_message_and_no_traceback(arguments, message, without_ray):
    done = run_here(*arguments)
    assert done.returncode == 2 and message in done.stderr and len(done.stderr) < 400


def test_the_ui_of_an_empty_workspace_gets_a_short_message():
    done = run_here("ui")
    assert done.returncode == 2 and "no runs yet" in done.stderr and len(done.stderr) < 400


@pytest.mark.slow
def test_a_mistake_that_only_the_data_shows_is_as_short_although_ray_has_started():
    done = run("sweep", "quickstart", "shots=500")
    assert done.returncode == 2 and "Lower shots to 86" in done.stderr and len(done.stderr) < 400
