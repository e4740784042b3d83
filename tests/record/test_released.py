"""What users stored with a release opens whole. Add folders to `released/`; never remake one."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import optuna
import pandas as pd
import pytest

import gsp_tune
from gsp_tune.config.space import load_space
from gsp_tune.data.load import load_as_fitted
from gsp_tune.driver import folder_for, plan_of
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.page import write_report, write_trials
from gsp_tune.report.results import Results
from gsp_tune.search.study import CellStudy
from gsp_tune.storage import Bundle
from tests.cluster.harness import ROOT
from tests.helpers import COMMAND, optuna_storage

EXAMPLE = ROOT / "docs/example"
with_a_database = pytest.mark.parametrize(
    "folder",
    sorted(path.parent for path in ROOT.glob("tests/released/*/optuna.db")),
    ids=lambda path: path.name,
    indirect=True,
)


@pytest.fixture(params=sorted((ROOT / "tests/released").iterdir()), ids=lambda p: p.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sweep")


def test_its_tables_are_rebuilt_as_they_were(folder):
    before = {name: pd.read_csv(folder / f"{name}.csv") for name in ("trials", "results")}
    results = Results.read(SweepFolder.existing(folder))
    write_report(results)
    write_trials(results, {})
    for name, table in before.items():
        # Intervals are worked out from the stored predictions, by today's method.
        columns = list(table.filter(regex="^(?!mlflow_run_id|.*_(low|high)$)"))
        pd.testing.assert_frame_equal(pd.read_csv(folder / f"{name}.csv")[columns], table[columns])


def test_its_models_predict_as_they_did_and_claim_only_the_figure_that_they_had(folder):
    choice = SweepFolder(folder).selection().cells["main"]
    assert bool(choice.estimates) == (folder_format(folder) >= 5)
    for role in choice.models:
        before = pd.read_csv(folder / f"predicted-{role}.csv").filter(like="score")
        gsp_tune.load(folder, role=role).save("saved again")
        for model in (gsp_tune.load(folder, role=role), gsp_tune.load("saved again")):
            now = model.predict(EXAMPLE)[list(before)]
            assert now.to_numpy() == pytest.approx(before.to_numpy(), abs=1e-4)
            assert model.estimate == choice.estimates.get(role)


def test_its_models_go_on_without_weights_text_and_dates_and_say_so(folder, workspace):
    nodes, edges = (pd.read_csv(EXAMPLE / f"{name}.csv", dtype=str) for name in ("nodes", "edges"))
    more = {"nodes": nodes.assign(since="01/02/2024", about="a small shop")}
    more["edges"] = edges.assign(weight=edges.index % 4 - 1)
    with pytest.warns(UserWarning, match=r"'weight' \(the model was fitted without edge weights"):
        now = gsp_tune.load(folder, role="winner").predict(more).filter(like="score")
    before = pd.read_csv(folder / "predicted-winner.csv")[list(now)]
    assert now.to_numpy() == pytest.approx(before.to_numpy(), abs=1e-4)
    stored = SweepFolder(folder)
    ((_, choice),), (data,) = stored.selection().cells.items(), stored.manifest().datasets.values()
    model = Bundle.read(stored.file("models", choice.models["winner"]), "model")
    assert load_as_fitted(more, model, workspace).fingerprint == data.fingerprint


def test_its_encoders_load_and_say_if_they_lack_their_input(folder):
    (path,) = folder.glob("encoders/*")
    encoder = gsp_tune.load_encoder(path)
    assert encoder.architecture.widths == [100, 8, 8]
    if folder_format(folder) >= 8:
        assert encoder.embed_dataset(EXAMPLE).shape == (150, 8)
        return
    with pytest.raises(gsp_tune.GspTuneError, match="does not hold its input"):
        encoder.embed_dataset(EXAMPLE)


@pytest.mark.parametrize("unit", [1, 4])
def test_it_is_found_again_under_its_name_unless_a_unit_changed(folder, workspace, unit):
    manifest = SweepFolder(folder).manifest()
    workspace.sweeps.mkdir(parents=True)
    stored = Path(shutil.move(folder, workspace.sweeps / f"released-{manifest.fingerprint}"))
    nodes = pd.read_csv(shutil.copytree(EXAMPLE, Path("example")) / "nodes.csv", dtype={"id": str})
    nodes.assign(staff=unit * nodes["staff"]).to_csv("example/nodes.csv", index=False)
    keys = {key: value for key, value in manifest.identity.items() if key != "results version"}
    plan = plan_of(load_space(keys | {"name": "released", "dataset": "example"}), workspace)
    assert plan.identity == manifest.identity
    if keys.get("head") == "kernel" and folder_format(stored) < 5 and unit == 1:
        with pytest.raises(gsp_tune.GspTuneError, match=r"kernel head kept rows.*--fresh"):
            folder_for(plan, None, False)
        assert folder_for(plan, None, True).path.name == f"{stored.name}-2"
        return
    assert (folder_for(plan, None, False).path == stored) == (unit == 1)
    if unit == 1:
        (cell,) = (resumed := plan.resuming(manifest)).cells
        assert resumed.inputs.splits(cell.default).fingerprint == manifest.cells[0].splits
        assert bool(resumed.space.settings.search.rivals) == (folder_format(stored) >= 5)


def test_resuming_adds_no_later_control_unless_it_is_named(folder, workspace):
    def controls(**keys):
        plan = plan_of(load_space({"dataset": str(EXAMPLE), **keys}), workspace)
        return plan.resuming(SweepFolder(folder).manifest()).space.settings.controls

    assert "propagate" in controls() and ("logistic" in controls()) == (folder_format(folder) >= 4)
    assert controls(controls=["logistic"]) == ("logistic",)


def test_reading_it_writes_nothing(folder):
    def files():
        return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}

    before = files()
    assert Results.read(SweepFolder.existing(folder)).cells[0].winner
    assert files() == before


def test_an_average_that_a_user_saved_predicts_as_it_did():
    folder = ROOT / "tests/released/format-6"
    before = pd.read_csv(folder / "predicted-average.csv").filter(like="score")
    model = gsp_tune.load(folder / "average.safetensors")
    assert model.scores(EXAMPLE) == pytest.approx(before.to_numpy(), abs=1e-4)


@with_a_database
def test_its_trials_move_to_a_journal_and_its_database_stays(folder):
    stored = SweepFolder(folder)
    database, records = stored.optuna_db.read_bytes(), stored.trials()
    optuna_storage(folder)  # This leaves an empty journal, which must not hide the database.
    assert stored.trials() == records and len(records["main"]) == 2
    stored.journal()
    assert stored.optuna_db.read_bytes() == database
    old = optuna.load_study(study_name="main", storage=f"sqlite:///{stored.optuna_db}").trials
    new = optuna.load_study(study_name="main", storage=optuna_storage(folder)).trials
    for field in ("state", "params", "distributions", "value", "user_attrs", "datetime_complete"):
        assert [getattr(trial, field) for trial in new] == [getattr(trial, field) for trial in old]
    stored.optuna_db.unlink()
    assert stored.trials() == records


@with_a_database
@pytest.mark.parametrize("state", ["RUNNING", "WAITING"])
def test_its_interrupted_trial_runs_again_under_its_number(folder, workspace, state):
    stored = SweepFolder(folder)
    first, second = stored.trials()["main"]
    with closing(sqlite3.connect(stored.optuna_db)) as database, database:
        query = "UPDATE trials SET state = ?, datetime_complete = NULL WHERE trial_id = 2"
        database.execute(query, [state])
        for table in ("trial_values", "trial_user_attributes"):
            database.execute(f"DELETE FROM {table} WHERE trial_id = 2")
    keys = stored.manifest().identity | {"dataset": str(EXAMPLE)}
    del keys["results version"]
    (cell,) = plan_of(load_space(keys), workspace).cells

    study = CellStudy(cell, stored.journal(), pytest.fail)
    ((number, config),) = study.ask(lambda config: 5).items()
    assert (number, config.values["lam"], study.records) == (1, second.values["lam"], [first])
    study.tell([second])
    assert stored.trials()["main"] == [first, second] and not study.unstarted


def folder_format(folder):
    return json.loads((folder / "sweep.json").read_text())["format_version"]


def released(commit, target):
    """The environment in which `python -m gsp_tune` is that release."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.skip(f"the checkout lacks commit {commit}")
    subprocess.run(["tar", "-xC", target], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(target)}


LOADING = """
import sys, mlflow
if sys.argv[1] == "today":
    import gsp_tune
model = mlflow.pyfunc.load_model("models:/shops@best")
model.predict("example").to_csv(sys.argv[1] + ".csv", index=False)
(version,) = mlflow.search_model_versions()
of_run = mlflow.pyfunc.load_model(f"runs:/{version.run_id}/model")
assert of_run.predict("example").equals(model.predict("example"))
"""


@pytest.mark.packaging
def test_a_workspace_of_the_first_release_reports_resumes_and_predicts(harness, tmp_path_factory):
    old, home = released("36cf1c2", tmp_path_factory.mktemp("old")), harness.home
    shutil.copytree(EXAMPLE, home / "example")
    space = Path(old["PYTHONPATH"], "search_spaces/recommended.yaml")  # Today's is another.
    sweep = [*COMMAND, "sweep", space, "dataset=example", "pretrain.epochs=3"]
    sweep += ["tracking.register_as=shops", "tracking.alias=best"]

    def run(*command, **environment):
        return harness.finish(harness.start(command, **environment))

    def table(name):
        return pd.read_csv(home / name, dtype={"id": str})

    def names():
        return {own.info.run_id: (own.info.run_name, own.info.status) for own in harness.runs()}

    run(*sweep, "search.trials=3", **old)
    (folder,) = home.glob("workspace/sweeps/*")
    assert json.loads((folder / "sweep.json").read_text())["format_version"] == 1
    trials, runs = table(folder / "trials.csv"), names()
    run(*COMMAND, "predict", folder, "--to", "before.csv", **old)
    before = table("before.csv")

    run(*COMMAND, "report", folder)
    said = run(*sweep, "search.trials=3")
    assert "Resuming" in said and "Starting Ray" not in said and names() == runs
    run(*COMMAND, "predict", folder, "--to", "before.csv")
    uri = f"sqlite:///{home}/workspace/mlflow.db"
    for code in ("today", "its own"):
        run(sys.executable, "-c", LOADING, code, MLFLOW_TRACKING_URI=uri)
    for name in ("before.csv", "today.csv", "its own.csv"):
        pd.testing.assert_frame_equal(table(name)[list(before)], before, atol=1e-4)

    run(*sweep, "search.trials=5")
    pd.testing.assert_frame_equal(table(folder / "trials.csv")[:3], trials, check_dtype=False)
    assert len(harness.runs("trial")) == 5 and len(harness.runs("sweep")) == 1
