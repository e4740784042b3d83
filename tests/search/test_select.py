"""A path found by a real sweep, and its choice made again."""

import json
import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

import gsp_tune
from gsp_tune.cli.commands import app
from gsp_tune.record.folder import SweepFolder
from tests.helpers import COMMAND, SMALL, mlflow_runs, without_rendering, write_graph
from tests.record.test_released import released
from tests.stand_ins import connect_here

# On so narrow an encoder the prompt helps, so the best is not the sparsest.
NARROW = SMALL | {"shots": 5, "adapter": "svd", "method": "gsmfp", "hidden": 2, "lr": 0.05}
PATH = NARROW | {"lam": "auto", "controls": ["dense"]}


def test_a_choice_is_made_again_tested_and_kept(tmp_path, workspace, without_ray, monkeypatch):
    monkeypatch.setattr("gsp_tune.selecting.connect", connect_here)
    space = PATH | {"dataset": write_graph(tmp_path / "data"), "search.trials": 8}
    first = gsp_tune.sweep(space, progress=False)
    folder, path = first.folder, pd.read_csv(first.folder / "lambda.csv")
    assert list(path["lam"]) == sorted(first.trials["lam"]) and path["sparsity"].nunique() > 4
    assert path["stability"].notna().sum() > 4 and list(first.results["test_reads"]) == [1, 1]
    (won,) = path[path["chosen"]].itertuples()
    assert gsp_tune.fit(folder / "best.yaml").config.values["lam"] == won.lam
    page = (folder / "report.html").read_text()
    assert (
        page.index(", and validation accuracy is ")
        < page.index("<img")
        < page.index("Chosen on validation")
    )

    assert won.sparsity < 1
    records, least = SweepFolder(folder).trials(), path["sparsity"].max()
    said = CliRunner().invoke(app, ["select", str(folder), "--min-sparsity", str(least)])
    assert said.exit_code == 0, said.output
    before_the_test, after = said.stdout.split("The winner (pre-trained")
    assert "is chosen" in before_the_test and "test" not in before_the_test.lower()
    assert "has now scored 2 winners" in after and SweepFolder(folder).trials() == records
    winner = pd.read_csv(folder / "results.csv").iloc[0]
    assert (winner["sparsity"], winner["test_reads"]) == (least, 2)
    assert gsp_tune.load(folder).config.values["lam"] == winner["lam"] != won.lam
    tagged = [run for run in mlflow_runs(workspace) if run.data.tags.get("winner") == "true"]
    assert [float(run.data.params["lam"]) for run in tagged] == [winner["lam"]] * 2

    with without_rendering():
        assert gsp_tune.sweep(space, progress=False).results["lam"][0] == winner["lam"]
        for _ in range(2):  # Choosing the same again reads nothing.
            back = gsp_tune.select(folder, progress=False).results
            pd.testing.assert_frame_equal(back, first.results.assign(test_reads=3))

    with pytest.raises(gsp_tune.GspTuneError, match="a share from 0 to 1"):
        gsp_tune.select(folder, min_sparsity=80)
    nodes = pd.read_csv(tmp_path / "data/nodes.csv")
    nodes.assign(label=nodes["label"].sort_values().to_numpy()).to_csv(
        tmp_path / "data/nodes.csv", index=False
    )
    with pytest.raises(gsp_tune.GspTuneError, match="no longer reads as it did"):
        gsp_tune.select(folder, "one-se")
    shutil.rmtree(tmp_path / "data")
    with pytest.raises(gsp_tune.GspTuneError, match="no longer at"):
        gsp_tune.select(folder, "one-se")


@pytest.mark.xdist_group("ray")
def test_budgets_are_searched_and_every_cell_is_in_the_page(graph_folder, without_ray, local_ray):
    """The sweep runs in this process, and the new winner is tested on Ray."""
    keys = {"method": {"each": ["gsmfp", "gpf"]}, "nonzeros": {"grid": [5, 50]}, "lam": None}
    keys["resources"] = {"workers": 1}
    swept = gsp_tune.sweep(PATH, dataset=graph_folder, checkpoints=False, progress=False, **keys)
    assert list(swept.trials["sparsity"][:2]) == [0.95, 0.5]
    page = (swept.folder / "report.html").read_text()
    assert page.count("Chosen on validation") == 2 and "<summary>method=gpf</summary>" in page
    assert {path.parent.name for path in swept.folder.glob("figures/*/loss.png")} == {
        "method-gsmfp",
        "method-gpf",
    }
    results = gsp_tune.select(swept.folder, min_sparsity=0.9, progress=False).results
    assert list(results["role"]) == ["winner", "dense", "winner"]
    assert (results["nonzeros"][0], results["lam"][1]) == (5, 0) and results["sparsity"][1] < 0.5
    with pytest.raises(gsp_tune.GspTuneError, match=r"the most is 0\.95"):
        gsp_tune.select(swept.folder, min_sparsity=0.99, cell="method=gsmfp")


@pytest.mark.packaging
def test_a_sweep_of_the_first_release_gets_another_winner(harness, tmp_path_factory):
    source = shutil.copytree(harness.data, harness.home / "source")
    keys = {"dataset": str(harness.data), "pretrain.dataset": str(source), "lam": {"grid": [0, 9]}}
    (harness.home / "space.yaml").write_text(json.dumps(NARROW | keys))
    harness.finish(harness.driver(**released("36cf1c2", tmp_path_factory.mktemp("old"))))
    assert SweepFolder(harness.out).manifest().settings is None
    records, before = harness.records(), pd.read_csv(harness.out / "results.csv")
    harness.finish(harness.start([*COMMAND, "select", harness.out, "--min-sparsity", 1]))
    after = pd.read_csv(harness.out / "results.csv")
    assert (before["lam"][0], after["lam"][0], after["test_reads"][0]) == (0, 9, 2)
    assert list(after["role"]) == list(before["role"]) and harness.records() == records
    assert after["val_accuracy"][0] == pytest.approx(records[1].outcome.score)
    assert gsp_tune.load(harness.out, role="winner").sparsity == 1
    harness.assert_exactly(2)
