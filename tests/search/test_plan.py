import shutil
from pathlib import Path

import pytest

from gsp_tune.config.space import load_space
from gsp_tune.driver import folder_for, plan_of
from gsp_tune.errors import GspTuneError
from gsp_tune.workspace import Workspace
from tests.helpers import node_dataset, tables_of, write_graph


def plan(space=None, **keys):
    return plan_of(load_space(space or {}, keys), Workspace.from_environment())


def test_keys_that_do_not_apply_make_no_cells_and_no_trials():
    cells = plan(
        dataset="Cora",
        method={"each": ["supervised", "gpf", "gsmfp", "gppt"]},
        pretrain={"objective": {"each": ["dgi", "graphmae"]}},
        lam={"grid": [0, 1]},
        k={"grid": [2, 3, 4]},
    ).cells
    assert {cell.name: cell.budget for cell in cells} == {
        "method=supervised": 1,
        "method=gpf,pretrain.objective=dgi": 1,
        "method=gpf,pretrain.objective=graphmae": 1,
        "method=gsmfp,pretrain.objective=dgi": 6,
        "method=gsmfp,pretrain.objective=graphmae": 6,
        "method=gppt,pretrain.objective=edgepred": 1,
    }


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"method": "gpf", "lam": 0.3, "k": 7, "hops": 3}, "lam k hops"),
        ({"views": "raw", "backbone": {"grid": ["gcn", "gat"]}}, "backbone"),
        ({"views": "raw", "adapter": "learned"}, "adapter"),
        (
            {"method": "gppt", "pretrain.objective": {"each": ["dgi", "graphcl"]}},
            "pretrain.objective",
        ),
        ({"method": "finetune", "head": "prototypes"}, "head"),
        ({"method": "propagate", "epochs": 5}, "epochs"),
        ({"optimizer": "sgd", "weight_decay": 0.1}, "weight_decay"),
        ({"views": "raw", "pooling": "sum"}, "pooling"),
        ({"dataset": "MUTAG", "readout": "node"}, "readout"),
        ({"pretrain.objective": "dgi", "pretrain.mask_rate": 0.3}, "pretrain.mask_rate"),
    ],
)
def test_a_key_that_applies_to_no_trial_is_refused(keys, named):
    for how in ({"space": {"dataset": "Cora"} | keys}, {"space": {"dataset": "Cora"}} | keys):
        with pytest.raises(GspTuneError, match="apply to no trial") as raised:
            plan(**how)
        assert [
            line.split(":")[0].strip() for line in str(raised.value).split("\n")[1:]
        ] == named.split()


@pytest.mark.parametrize(
    "keys",
    [
        {"method": {"choice": ["gpf", "gsmfp"]}, "lam": 0.3, "k": 7},
        {"head": "linear", "adapter": "learned", "readout": "node"},
        {"views": {"choice": ["raw", "encoded"]}, "hidden": 8, "adapter": "svd"},
        {"dataset": {"each": ["Cora", "MUTAG"]}, "views": "raw", "pooling": "sum"},
    ],
)
def test_one_trial_that_uses_a_key_is_enough(keys):
    assert not plan(**{"dataset": "Cora"} | keys).lapsed


def test_keys_of_the_space_may_lapse_under_overrides_and_are_listed():
    made = plan("recommended", dataset="digits", method="no-prompt", head="linear")
    assert made.lapsed == ["lam", "k", "refinements"]
    assert made.notes()[-1].endswith("lam, k, refinements.")


def test_a_method_that_does_not_suit_a_task_is_skipped_and_listed():
    made = plan(dataset={"each": ["Cora", "MUTAG"]}, method={"each": ["gppt", "gsmfp"]})
    assert made.skipped == ["gppt does not apply to MUTAG, a graph task"]
    assert [cell.default.values.get("k") for cell in made.cells] == [None, 10, 20]
    with pytest.raises(GspTuneError, match="nothing to run"):
        plan(dataset="MUTAG", method="gppt")


@pytest.mark.parametrize(
    ("name", "cells", "encoders"), [("cora", 1, 3), ("paper-nodes", 11 * 24, 4)]
)
def test_a_space_is_laid_out_without_its_data(name, cells, encoders):
    made = plan(name)
    assert (len(made.cells), len(made.pretraining_variants)) == (cells, encoders)


def test_the_encoders_of_ablations_are_planned_only_when_they_are_wanted():
    usual, ablated = (plan("recommended", dataset="Cora", controls=c) for c in ([], "all"))
    assert (len(usual.pretraining_variants), len(ablated.pretraining_variants)) == (2, 6)
    assert not plan("recommended", dataset="Cora", views="raw").pretraining_variants


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "size does not describe nodes"),
        ({"views": "raw+smooth"}, "one or more of raw, smoothed"),
    ],
)
def test_a_view_that_cannot_be_had_is_refused(keys, message):
    with pytest.raises(GspTuneError, match=message):
        plan("recommended-graphs", dataset="Cora", **keys)


def test_a_huge_grid_is_refused():
    with pytest.raises(GspTuneError, match="the limit is 20,000"):
        _ = (
            plan(dataset="Cora", epochs={"int": [1, 10**9]}, search={"sampler": "grid"})
            .cells[0]
            .budget
        )


def test_the_fingerprint_covers_results_and_nothing_else(graph_folder, tmp_path):
    def fingerprint(**keys):
        return plan(**{"dataset": str(graph_folder)} | keys).fingerprint

    moved = shutil.copytree(graph_folder, tmp_path / "moved")
    same = [
        {"dataset": str(moved)},
        {"search": {"trials": 9}},
        {"resources": {"cpus": 2}},
        {"lr": 0.001},
    ]
    assert {fingerprint(**keys) for keys in same} == {fingerprint()}
    other = write_graph(tmp_path / "other", node_dataset(seed=1))
    different = [
        {},
        {"dataset": str(other)},
        {"seed": 1},
        {"lam": 0},
        {"search": {"select": "one-se"}},
    ]
    assert len({fingerprint(**keys) for keys in different}) == len(different)


def test_the_fingerprint_covers_a_columns_unit(tmp_path):
    tables, found = tables_of(node_dataset()), []
    for unit in (1, 64):
        tables["nodes"]["price"] = unit * (1 + tables["nodes"].index % 7)
        found.append(plan(dataset=str(write_graph(tmp_path / "g", tables=tables))))
        found[-1].manifest(None).write(folder_for(found[-1], None, False).manifest_path)
    assert found[0].identity == found[1].identity and found[0].fingerprint != found[1].fingerprint
    with pytest.raises(GspTuneError, match="its columns have other units"):
        folder_for(found[1], folder_for(found[0], None, False).path, False)


def test_editing_a_users_method_changes_the_fingerprint(graph_folder):
    found = set()
    for body in ("pass", "has_prompt = False"):
        Path("mine.py").write_text(f"import gsp_tune\nclass Mine(gsp_tune.Method):\n    {body}\n")
        found.add(plan(dataset=str(graph_folder), method="mine.py:Mine").fingerprint)
    assert len(found) == 2


def test_an_encoders_key_leaves_labels_and_prompt_settings_out(graph_folder, tmp_path):
    def key(**keys):
        made = plan(**{"dataset": str(graph_folder)} | keys)
        return made.inputs.encoder_key(*made.encoders())

    tables = tables_of(node_dataset())
    tables["nodes"]["label"] = tables["nodes"]["label"][::-1].to_numpy()
    relabelled = str(write_graph(tmp_path / "relabelled", tables=tables))
    assert key() == key(dataset=relabelled) == key(lam=1, method="gsmfp", adapter="svd")
    assert (
        len(
            {
                key(),
                key(backbone="gat"),
                key(features="tfidf"),
                key(pretrain={"epochs": 1}),
                key(seed=1),
            }
        )
        == 5
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "def prompt(self, x):\n        return x @ x",
            r"mine.py, line 4 \(return x @ x\): RuntimeError",
        ),
        (
            "def after_step(self):\n        self.typo",
            r"mine.py, line 4 \(self.typo\): AttributeError",
        ),
    ],
)
def test_a_users_method_is_rehearsed_before_the_sweep(graph_folder, source, message):
    Path("mine.py").write_text(f"import gsp_tune\nclass Mine(gsp_tune.Method):\n    {source}\n")
    with pytest.raises(GspTuneError, match=message):
        plan(dataset=str(graph_folder), method="mine.py:Mine").check()


def test_a_single_class_is_refused_with_its_file(tmp_path):
    tables = tables_of(node_dataset())
    tables["nodes"]["label"] = "a"
    with pytest.raises(GspTuneError, match=r"nodes.csv has only the class 'a'. Label items"):
        plan(dataset=str(write_graph(tmp_path / "g", tables=tables))).check()


@pytest.mark.parametrize(
    ("space", "dataset"),
    [("recommended", "Cora"), ("recommended-graphs", "MUTAG"), ("cora", "Cora")],
)
def test_the_values_of_any_winner_are_a_space_that_runs(space, dataset):
    (cell,) = plan(space, dataset=dataset).cells
    for config in cell.variants:
        (again,) = plan(config.values).cells
        assert again.default.values == config.values
