"""A finished sweep, made from the released folder, and mirrors of it."""

import json
import shutil
from contextlib import closing, contextmanager
from dataclasses import replace

import optuna

from gsp_tune.driver import rebuild
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.outcome import Outcome
from gsp_tune.report.results import Results
from gsp_tune.storage import Bundle
from gsp_tune.tracking.mirror import Mirror
from tests.cluster.harness import ROOT
from tests.helpers import mlflow_runs


class Notes(Listener):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


@contextmanager
def edited(path):
    content = json.loads(path.read_text())
    yield content
    path.write_text(json.dumps(content))


def keys_in(cell_name):
    return dict(part.split("=") for part in cell_name.split(",") if "=" in part)


def sweep_folder(path, cells=("main",), **tracking):
    """Its cells are alike, and their winner is the model that predicts."""
    folder = SweepFolder(shutil.copytree(ROOT / "tests/released/format-1", path))
    with edited(folder.manifest_path) as manifest:
        manifest["tracking"] |= tracking
        manifest["cells"] = [
            manifest["cells"][0] | {"name": name, "keys": keys_in(name)} for name in cells
        ]
    with edited(folder.selection_path) as selection:
        del selection["cells"]["main"]["models"]["propagate"]
        selection["cells"] = dict.fromkeys(cells, selection["cells"]["main"])
    storage = f"sqlite:///{folder.optuna_db}"
    for name in set(cells) - {"main"}:
        optuna.copy_study(
            from_study_name="main", from_storage=storage, to_storage=storage, to_study_name=name
        )
    data = shutil.copytree(ROOT / "docs/example", path / "example")
    for file in folder.path.glob("models/*"):
        model = Bundle.read(file, "model")
        model.meta["config"]["dataset"] = str(data)
        model.write(file)
    return folder


@contextmanager
def running(folder, workspace, display=None):
    with closing(Mirror(folder, workspace, display or Notes())) as mirror:
        mirror.begin(Results.read(folder))
        yield mirror


def trial_of(folder, number, epochs, state="running", cell="main", score=0.5):
    """A further trial, so many epochs in."""
    steps = list(range(1, epochs + 1))
    curves = {"epoch": steps, "loss": [1 / e for e in steps], "sparsity": [e / 100 for e in steps]}
    outcome = Outcome([score] * (state == "complete"), curves=curves)
    return replace(folder.trials()[cell][0], number=number, state=state, outcome=outcome)


def runs_by_key(workspace):
    runs = mlflow_runs(workspace)
    found = {run.data.tags["gsp_tune.key"]: run for run in runs}
    assert len(found) == len(runs)
    return found


def reported(folder, workspace):
    """Why MLflow is incomplete afterwards."""
    return rebuild(folder, workspace, Notes(), None).tracking_error
