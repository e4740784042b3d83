"""What users stored with a release opens whole. Add folders to `released/`; never remake one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import gsp_tune
from gsp_tune.driver import folder_for, plan_of
from gsp_tune.report.page import write_report, write_trials
from gsp_tune.report.results import Results
from gsp_tune.search.folder import SweepFolder
from gsp_tune.search.space import load_space

EXAMPLE = Path(__file__).parents[1] / "docs/example"


@pytest.fixture(params=sorted(Path(__file__).with_name("released").iterdir()), ids=lambda p: p.name)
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


@pytest.mark.parametrize("role", ["winner", "propagate"])
def test_its_models_predict_as_they_did(folder, role):
    before = pd.read_csv(folder / f"predicted-{role}.csv").filter(like="score")
    now = gsp_tune.load(folder, role=role).predict(EXAMPLE)[list(before)]
    assert now.to_numpy() == pytest.approx(before.to_numpy(), abs=1e-4)


def test_its_encoders_load(folder):
    (path,) = folder.glob("encoders/*")
    assert gsp_tune.load_encoder(path).architecture.widths == [100, 8, 8]


@pytest.mark.parametrize("unit", [1, 4])
def test_it_is_found_again_under_its_name_unless_a_unit_changed(folder, workspace, unit):
    manifest = SweepFolder(folder).manifest()
    workspace.sweeps.mkdir(parents=True)
    stored = Path(shutil.move(folder, workspace.sweeps / f"released-{manifest['fingerprint']}"))
    nodes = pd.read_csv(shutil.copytree(EXAMPLE, Path("example")) / "nodes.csv", dtype={"id": str})
    nodes.assign(staff=unit * nodes["staff"]).to_csv("example/nodes.csv", index=False)
    keys = {key: value for key, value in manifest["identity"].items() if key != "results version"}
    plan = plan_of(load_space(keys | {"name": "released", "dataset": "example"}), workspace)
    assert plan.identity == manifest["identity"]
    assert (folder_for(plan, None, False).path == stored) == (unit == 1)
