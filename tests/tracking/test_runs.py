"""What the runs of a hand-made record hold."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

from gsp_tune.record.documents import Member
from gsp_tune.record.outcome import Outcome
from gsp_tune.report.results import Results
from gsp_tune.tracking.legend import cell_colours, cell_labels
from gsp_tune.tracking.members import member_lines
from gsp_tune.tracking.runs import NOTE, Runs
from gsp_tune.tracking.steps import COLOUR_TAG
from gsp_tune.tracking.tally import Tally
from tests.tracking.sample import edited, reported, runs_by_key, sweep_folder, trial_of

MEMBERS = [
    {"source": "trial", "number": 1, "values": {"method": "gsmfp", "lam": 0.03, "hidden": 8}},
    {"source": "portfolio", "number": 0, "values": {"method": "gsfp", "hidden": 64}},
    {"source": "control", "number": None, "values": {"method": "propagate"}},
]
MEMBERS = [
    member | {"weight": weight, "score": 0.5}
    for member, weight in zip(MEMBERS, (0.5, 0.3, 0.2), strict=True)
]
ESTIMATE = {"value": 0.8, "low": 0.7, "high": 0.9, "metric": "accuracy", "chance": 0.3}
ESTIMATE |= {"label_counts": [6, 6, 6]}


def add_ensemble(folder):
    """Gives each cell one that validates at 0.75, is always right on the test set, and predicts."""
    cell = Results.read(folder).cells[0]
    labels = cell.winner.arrays["test_labels"]
    replace(
        cell.winner,
        values={"dataset": "example", "shots": 2, "splits": 2, "seed": 0, "method": "ensemble"},
        outcome=Outcome([0.5, 1.0]),
        encoder="",
        arrays={"test_labels": labels, "predictions": labels[None].repeat(2, 0)},
    ).write(folder.file("evaluations", "averaged"))
    winner_model = folder.file("models", cell.choice.models["winner"])
    shutil.copy(winner_model, folder.file("models", "averaged"))
    with edited(folder.selection_path) as selection:
        for choice in selection["cells"].values():
            choice["roles"]["ensemble"] = choice["models"]["ensemble"] = "averaged"
            choice |= {"members": MEMBERS, "estimates": {"ensemble": ESTIMATE}}


def test_an_ensemble_has_a_run_and_a_model_that_list_its_members(
    client, workspace, tmp_path, no_report, shared_writer
):
    folder = sweep_folder(tmp_path / "sweep", register_as="shops")
    without_ensemble = folder.selection_path.read_text()
    add_ensemble(folder)
    assert not reported(folder, workspace)
    runs = runs_by_key(workspace)
    run, (version,) = runs["final/main/ensemble/averaged/model"], client.search_model_versions()
    assert run.info.run_name == "ensemble: 3 models" and version.run_id == run.info.run_id
    for text in (run.data.tags[NOTE], version.description):
        assert text.startswith("- Expect 80")
        assert (
            "- A weighted average of 3 models, for the nodes of example.\n"
            "- 50.0% is trial 1: gsmfp with λ = 0.03, hidden = 8.\n"
            "- 30.0% is portfolio 0: gsfp with hidden = 64.\n"
            "- 20.0% is control: propagate.\n"
        ) in text
    members = client.download_artifacts(run.info.run_id, "members.json", str(tmp_path))
    assert json.loads(Path(members).read_text()) == MEMBERS
    figures = runs["sweep"].data.metrics
    assert (figures["ensemble_val_accuracy"], figures["ensemble_test_accuracy"]) == (0.75, 1)
    assert figures["estimate"] == 0.8 and figures["winner_test_accuracy"] < 1

    folder.selection_path.write_text(without_ensemble)
    assert not reported(folder, workspace)
    assert client.get_run(run.info.run_id).info.run_name == "superseded ensemble: 3 models"
    assert math.isnan(runs_by_key(workspace)["sweep"].data.metrics["ensemble_test_accuracy"])


def test_each_of_several_cells_has_its_ensembles_figures(tmp_path):
    add_ensemble(folder := sweep_folder(tmp_path / "sweep", ("shots=1", "shots=2")))
    runs, cell = Runs(folder), Results.read(folder).cells[1]
    assert runs.cell_ended(cell, Tally("accuracy")).metrics["ensemble_val_accuracy"] == 0.75
    assert "ensemble (shots=2): 3 models" in [run.name for run in runs.finals(cell)[0]]


def test_members_that_do_not_fit_in_a_description_share_a_line():
    members = [
        Member(**MEMBERS[0] | {"weight": 0.01, "values": {"method": "gsfp", "views": "_" * n}})
        for n in range(100, 200)
    ]
    *listed, rest = member_lines(members)
    others = 100 - len(listed)
    assert 10 < len(listed) < 17  # Markdown doubles the length of each underscore.
    assert rest == f"{others}.0% is {others} other models: see members.json."


def test_the_sweeps_run_is_named_for_its_folder_and_counts_its_trials(tmp_path):
    folder = sweep_folder(tmp_path / "shops-2", ("shots=1", "shots=2"))
    runs, tally = Runs(folder), Tally("accuracy")
    assert runs.sweep(tally).name == "shops-2"
    assert runs.sweep(tally).tags["progress"] == "0 of 4 trials"
    for state in ("complete", "failed", "pruned"):
        tally.add(trial_of(folder, 0, 0, state, "shots=1"))
    assert runs.sweep(tally).tags["progress"] == "3 of 4 trials"
    assert runs.cell("shots=1", tally).tags["progress"] == "3 of 3 trials"  # Beyond its budget.


def test_the_runs_of_a_cell_share_its_label_and_colour(tmp_path):
    folder = sweep_folder(tmp_path / "sweep", ("method=gsfp,shots=1", "method=gsfp,shots=5"))
    runs, colours = Runs(folder), []
    cells = Results.read(folder).cells
    for cell, label in zip(cells, ("gsfp, shots=1", "gsfp, shots=5"), strict=True):
        parent = runs.cell(cell.name, Tally("accuracy"))
        children = [*map(runs.trial, cell.trials), *runs.finals(cell)[0]]
        assert parent.name == label and all(f" ({label}): " in run.name for run in children)
        colours += {run.tags[COLOUR_TAG] for run in (parent, *children)}
    assert len(colours) == len(set(colours)) == 2


def test_no_two_cells_have_the_same_label_or_colour(tmp_path):
    (entry,) = sweep_folder(tmp_path / "sweep").manifest().cells
    alike = [
        entry.model_copy(update={"name": f"{key}=mine", "keys": {key: "mine"}})
        for key in ("method", "backbone")
    ]
    assert list(cell_labels(alike).values()) == ["method=mine", "backbone=mine"]
    many = [entry.model_copy(update={"name": str(number)}) for number in range(200)]
    assert len(set(cell_colours(many).values())) == 200
