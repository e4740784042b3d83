"""Going again with new labels: the new folder, the old one, the report and MLflow."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import gsp_tune
from gsp_tune.errors import GspTuneError
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.results import Results
from gsp_tune.storage import digest
from gsp_tune.tracking.store import open_client
from tests.cluster.harness import ROOT
from tests.helpers import SMALL, run_here, searched, without_rendering
from tests.labelling.graphs import QUICK, filled, written

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SPACE = SMALL | {"head": "prototypes", "views": "smoothed+encoded", "controls": [], "epochs": 3}
SPACE |= {"lr": {"loguniform": [1e-3, 0.1]}, "search.trials": 3, "ensemble": True, "splits": 5}


def contents(folder):
    return {path: digest(path) for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_second_round_reuses_the_first_and_leaves_it_intact(without_ray, workspace, monkeypatch):
    keys = {"tracking.register_as": "old", "dataset": written(range(12))}
    with without_rendering():
        first = gsp_tune.sweep(SPACE, keys, out="shops", progress=False)
    before, (cell,) = contents("shops"), Results.read(SweepFolder(first.folder)).cells
    shutil.rmtree(workspace.root / "cache")
    monkeypatch.setattr("gsp_tune.driver.connect", pytest.fail)

    sheet = filled(gsp_tune.suggest("shops", 12, random=6))
    second = gsp_tune.retrain("shops", sheet, {"tracking.register_as": "new"}, progress=False)
    assert second.folder.name == "shops-round2" and contents("shops") == before
    assert not list(workspace.root.glob("cache/encoders/*")), "it pre-trained again"
    assert second.trials["lr"][0] == cell.winner.values["lr"]
    estimate = gsp_tune.load("models:/new/1").estimate
    assert (sum(estimate.label_counts), estimate.n_sampled) == (24, 18)
    page = (second.folder / "report.html").read_text()
    assert "Round by round" in page and "What speaks for each class" in page
    assert {"map.png", "rounds.png"} <= {path.name for path in second.folder.glob("figures/*")}

    client = open_client(workspace)
    assert sorted(version.name for version in client.search_model_versions()) == ["new", "old"]
    history = client.get_metric_history(second.run_id, "expected_by_labels")
    assert {p.step: p.value for p in history} == {12: cell.estimate.value, 24: estimate.value}

    later = filled(gsp_tune.suggest(second.folder, 20, random=20))
    cards = [
        gsp_tune.score(source, later[:n])
        for source, n in ((second.folder, 10), ("models:/new/1", 20))
    ]
    run_id = client.get_model_version("new", 1).run_id
    logged = client.get_metric_history(run_id, "later_n_labels")
    assert [(point.step, point.value) for point in logged] == [(0, 10), (1, 20)]
    assert client.get_run(run_id).data.metrics["later_accuracy"] == cards[1].accuracy

    with without_rendering():
        compared = run_here("report", "shops", "shops-round2").stdout.rpartition("What to expect")[
            2
        ]
    assert f"{cell.estimate.value:.1%}" in compared and f"{estimate.value:.1%}" in compared


def test_it_refuses_a_round_without_new_labels_or_without_a_recorded_space():
    searched(QUICK | {"controls": []}, "shops", dataset=written(range(9)))
    with pytest.raises(GspTuneError, match="There is no new label"):
        gsp_tune.retrain("shops", gsp_tune.suggest("shops", 3), progress=False)
    with pytest.raises(GspTuneError, match="did not record its space"):
        gsp_tune.retrain(ROOT / "tests/released/format-8", progress=False)


def test_settings_do_not_carry_over_once_the_labels_that_chose_them_are_sealed(monkeypatch):
    searched(QUICK | {"controls": []}, "shops", dataset=written(range(30)))
    monkeypatch.setattr("gsp_tune.retraining.run_plan", lambda plan, *_, **__: plan)
    monkeypatch.setattr("gsp_tune.api._result", lambda plan: plan.space.settings.search.start_from)
    written(range(60))
    assert Path(gsp_tune.retrain("shops", progress=False)).name == "shops"
    monkeypatch.setattr("gsp_tune.data.sealing.LEAST_LABELS_TO_SEAL", 50)
    assert gsp_tune.retrain("shops", progress=False) is None


def test_a_refit_is_saved_and_predicts_as_it_did():
    searched(QUICK | {"controls": []}, "shops", dataset=written(range(9)))
    filled(gsp_tune.suggest("shops", 9)).to_csv("more.csv", index=False)
    run_here("predict", "shops", "dataset.labels=more.csv", "--refit", "--to", "first.csv")
    (saved,) = Path("shops/refits").iterdir()
    run_here("predict", saved, "--to", "second.csv")
    first, second = map(pd.read_csv, ("first.csv", "second.csv"))
    assert first.equals(second) and first["known_label"].count() == 18
    assert first["confidence"].equals(first.filter(like="score_").max(axis=1))


def test_a_warm_start_takes_settings_within_the_new_ranges_and_no_figure():
    space = QUICK | {"controls": [], "search.trials": 4, "whitening": {"uniform": [-2, -1]}}
    space |= {"hops": {"int": [1, 9]}}
    (earlier,) = searched(space, "first", dataset=written(range(30))).cells
    space |= {"whitening": {"uniform": [-0.5, 0.5]}, "search.start_from": "first"}
    results = searched(space, "second", dataset=written(range(9), name="other"))
    trials = SweepFolder(results.folder.path).trials()["main"]
    assert len(trials) == 4 and {trial.outcome.held_out for trial in trials} == {9}
    assert (trials[0].values["hops"], trials[0].values["whitening"]) == (
        earlier.winner.values["hops"],
        -0.5,
    )
