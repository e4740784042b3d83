"""`list sweeps`, `list encoders` and `clean`, and how often MLflow stores an encoder."""

import os
import time
from pathlib import Path

import pytest

import gsp_tune
from gsp_tune.record.folder import SweepFolder
from tests.helpers import SMALL, mlflow_runs, run_here, searched, without_rendering

SPACE = SMALL | {"controls": [], "epochs": 1, "splits": 2}


def aged(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 86_400 * days,) * 2)


def test_clean_removes_only_when_told_and_only_what_nothing_needs(graph_folder, workspace):
    def swept(name, **keys):
        folder = searched(SPACE | keys, workspace.sweeps / name, dataset=str(graph_folder)).folder
        aged(folder.path, 40)
        return folder.path

    old, started_from = swept("old", seed=1), swept("first")
    named = max(workspace.root.glob("cache/encoders/*"))
    registered = swept("registered", **{"tracking.register_as": "shops"})
    recent = swept("recent", **{"search.start_from": str(started_from)})
    aged(recent, 10)
    keys = {"controls": [], "epochs": 1, "splits": 2, "pretrain.checkpoint": str(named)}
    elsewhere = searched(keys, "mine", dataset=str(graph_folder)).folder.path
    workspace.note_sweep(elsewhere)
    aged(elsewhere, 40)

    before = set(workspace.root.rglob("*.safetensors"))
    said = run_here("clean", "--older-than", "30d").stdout
    assert str(old) in said and "--yes" in said
    assert run_here("clean", "--older-than", "30", "--yes").returncode == 2
    with SweepFolder(old).locked():
        assert "nothing to remove" in run_here("clean", "--older-than", "30d", "--yes").stdout
    assert set(workspace.root.rglob("*.safetensors")) == before

    run_here("clean", "--older-than", "30d", "--yes")
    assert set(workspace.sweeps.iterdir()) == {started_from, registered, recent}
    assert list(workspace.root.glob("cache/encoders/*")) == [named]
    assert len(gsp_tune.load(elsewhere).predict()) == 90

    (recent / "sweep.json").write_text("{")
    rows = {
        Path(line.split()[0]).name: line
        for line in run_here("list", "sweeps").stdout.splitlines()
        if "MB" in line
    }
    assert "tiny" in rows["mine"] and "finished, 1 of 1 trial" in rows["mine"]
    assert "unreadable" in rows["recent"] and len(rows) == 4
    assert run_here("clean", "--yes").returncode == 2  # It cannot know what that sweep needs.


@pytest.mark.slow
def test_mlflow_stores_an_encoder_once_and_each_run_still_gives_it(
    without_ray, graph_folder, workspace
):
    with without_rendering():
        for lam in (0.1, 0.2):
            gsp_tune.sweep(SPACE, dataset=graph_folder, lam=lam, checkpoints=False, progress=False)
    runs = mlflow_runs(workspace, "pretrain")
    assert len(runs) == 2 and len(list(workspace.artifacts.rglob("encoder.safetensors"))) == 1
    first, second = (gsp_tune.load_encoder(f"runs:/{run.info.run_id}/encoder") for run in runs)
    assert (first.embed_dataset(graph_folder) == second.embed_dataset(graph_folder)).all()
    assert (
        "graphmae on tiny" in (said := run_here("list", "encoders").stdout) and "2 sweeps" in said
    )
