"""An encoder that keeps its input, and one that has learned a source's labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.preprocessing import normalize

import gsp_tune
from gsp_tune.config.space import load_space
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import UNLABELLED, dense
from gsp_tune.data.load import load_dataset
from gsp_tune.driver import plan_of
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.fitting import refitted
from gsp_tune.pretrain import batches
from gsp_tune.storage import Bundle
from gsp_tune.training.inputs import Inputs
from tests.helpers import (
    CLASSES,
    graph_dataset,
    node_dataset,
    run_here,
    searched,
    tables_of,
    write_graph,
)
from tests.text_helpers import titled

pytestmark = pytest.mark.filterwarnings("ignore:.*(features|text model) of|The text model")
ENCODER = {"layers": 2, "hidden": 16, "pretrain.epochs": 30, "pretrain.lr": 0.02}
FROZEN = ENCODER | {"head": "source", "method": "no-prompt", "epochs": 0}


def saved(name, data=None, tables=None, labelled=None):
    """A folder, whose ids start with its name."""
    tables = tables or tables_of(data)
    for table, columns in (("nodes", ["id"]), ("edges", ["source", "target"])):
        tables[table][columns] = name + "-" + tables[table][columns] + "x"
    if labelled is not None:
        tables["graphs" if "graphs" in tables else "nodes"].loc[labelled:, "label"] = ""
    return str(write_graph(Path(name).resolve(), tables=tables))


def accuracy(model):
    answers = model.predict()["label"]
    return (answers == np.array(CLASSES)[np.arange(len(answers)) % 3]).mean()


def mixed_table(seed, shift):
    rng, tables = np.random.default_rng(seed), titled(n=150, seed=seed)[0]
    words = ["red", "green", "blue", "round", "flat", "tall"]
    text = [" ".join(rng.choice(words, 4, p=rng.dirichlet(np.ones(6)))) for _ in range(150)]
    tables["nodes"] = tables["nodes"].assign(
        title=text, size=rng.normal(shift, shift, 150), kind=rng.choice(["p", "q", "r"][seed:], 150)
    )
    return tables


@pytest.mark.parametrize("scaling", ["raw", "standardised", "tfidf"])
def test_a_target_gets_the_features_that_the_sources_own_reading_would_give(workspace, scaling):
    source, target = saved("s", tables=mixed_table(0, 5)), mixed_table(1, 9)
    target["nodes"] = target["nodes"].assign(extra=np.arange(150) % 7 / 3).iloc[:, ::-1]
    target, inputs = saved("t", tables=target), Inputs(workspace, by_id=False)
    config = Config.of({"dataset": target, "pretrain.dataset": source, "features": scaling})
    as_source = load_dataset(target, workspace, inputs.dataset(source).schema)
    expected = inputs.preprocessing(config, source)(as_source.graph).features
    assert dense(inputs.graph(config).features) == pytest.approx(dense(expected), abs=1e-4)
    assert inputs.transfer.remarks(config) == [
        "t has 9 of the 10 features of s, so it goes through that source's weighting and "
        "projection."
    ]


@pytest.mark.parametrize(
    ("keys", "is_shared"),
    [({}, True), ({"features": "paper"}, False), ({"pretrain.keeps_input": False}, False)],
)
def test_the_papers_way_is_kept_and_has_another_identity(workspace, keys, is_shared):
    source, target = saved("s", node_dataset()), saved("t", node_dataset(seed=1))
    space = keys | {"dataset": target, "pretrain.dataset": source, "adapter": "svd"}
    plan = plan_of(load_space(space | {"pretrain.objective": "none"}), workspace)
    config = plan.cells[0].default
    projections = (each(config)["projection"] for each in (plan.inputs.parts, plan.inputs.source))
    assert np.array_equal(*projections) == is_shared
    assert ("the source's columns and labels" in plan.identity) == is_shared


def test_a_source_with_other_columns_is_said_to_be_of_little_use(workspace):
    keys = {
        "dataset": saved("t", node_dataset()),
        "pretrain.dataset": saved("s", tables=titled(30)[0]),
    }
    plan = plan_of(load_space("recommended", keys), workspace)
    assert "has 0 of the 12 features of s, so it is projected on its own" in " ".join(
        plan.remarks()
    )
    assert not any(config.is_supervised for config in plan.pretraining_variants)
    with pytest.raises(GspTuneError, match="head: source needs a source that has the target's col"):
        gsp_tune.fit(FROZEN | keys)


@pytest.mark.parametrize("head", ["source", "source-prototypes"])
@pytest.mark.parametrize("make", [node_dataset, graph_dataset])
def test_the_sources_head_works_without_a_label(make, head):
    source, target = saved("s", make(120)), saved("t", make(60, seed=1), labelled=0)
    model = gsp_tune.fit(FROZEN | {"dataset": target, "pretrain.dataset": source, "head": head})
    assert model.classes == CLASSES and model.estimate is None and accuracy(model) > 0.85


def test_it_is_the_classifier_that_pretraining_left_also_after_a_refit(workspace):
    source, target = saved("s", node_dataset(300)), saved("t", node_dataset(seed=1), labelled=3)
    model = gsp_tune.fit(FROZEN | {"dataset": target, "pretrain.dataset": source})
    (path,) = workspace.root.glob("cache/encoders/*")
    z, stored = gsp_tune.load_encoder(path).embed_dataset(target), Bundle.read(path, "encoder")
    logits = normalize(z) @ stored.arrays["classifier.weight"] + stored.arrays["classifier.bias"]
    assert model.scores() == pytest.approx(softmax(logits / model.temperature, 1), abs=1e-4)
    assert stored.meta["classifier"]["accuracy"] > 0.8
    other = saved("u", node_dataset(seed=2), labelled=30)
    again, _ = refitted(model, model.read_data(other), other, "accuracy")
    assert (again.scores().argmax(1) == model.scores(other).argmax(1)).all()


def test_a_large_source_is_learned_around_its_labels(monkeypatch):
    monkeypatch.setattr(batches, "MOST_LABELLED_AT_ONCE", 50)
    keys = {"pretrain.dataset": saved("s", node_dataset(150), labelled=30), "pretrain.epochs": 15}
    target = saved("t", node_dataset(seed=1), labelled=0)
    assert accuracy(gsp_tune.fit(FROZEN | keys, dataset=target)) > 0.85


def test_shuffled_labels_give_a_head_that_says_nothing():
    data = node_dataset(600)
    shuffled = replace(data, labels=np.random.default_rng(0).permutation(data.labels))
    keys = {
        "dataset": saved("t", node_dataset(), labelled=0),
        "pretrain.dataset": saved("s", shuffled),
    }
    with pytest.warns(UserWarning, match="no better than chance on the source's own"):
        assert gsp_tune.fit(FROZEN | keys).scores() == pytest.approx(1 / 3)


def test_a_text_model_carries_a_source_that_shares_no_word(text_model):
    (source, _), (target, truth) = titled(50, n=150), titled(0, seed=1)
    keys = {
        "pretrain.dataset": {"data": saved("s", tables=source), "text_model": text_model.folder}
    }
    keys["dataset"] = {"data": saved("t", tables=target), "text_model": text_model.folder}
    model = gsp_tune.fit(FROZEN | keys, text="model", backbone="sage")
    assert (model.predict()["label"] == truth).mean() > 0.9


def overlapping(kind):
    """A source of 200 nodes, and a target that is its first 120, under their ids or others."""
    data = node_dataset(200)
    rng, source = np.random.default_rng(0), tables_of(data)
    source["nodes"]["size"] = rng.normal(size=200)
    if kind == "named ids, new columns":
        for table, columns in (("nodes", ["id"]), ("edges", ["source", "target"])):
            source[table][columns] += "x"
    nodes, edges = source["nodes"][:120].copy(), source["edges"]
    edges = edges[edges.isin(list(nodes["id"])).all(axis=1)]
    if kind == "other ids":
        nodes["id"], edges = "new-" + nodes["id"], "new-" + edges
    if kind.endswith("new columns"):
        nodes = nodes[["id", "label"]].assign(other=rng.normal(size=120))
    nodes.loc[60:, "label"] = ""
    return source, {"nodes": nodes, "edges": edges}


@pytest.mark.parametrize(
    "kind", ["same ids", "other ids", "counted ids, new columns", "named ids, new columns"]
)
def test_the_targets_labels_never_reach_pretraining(workspace, kind):
    source, target = overlapping(kind)
    keys = {"pretrain.objective": "supervised"}
    for key, tables in (("pretrain.dataset", source), ("dataset", target)):
        keys[key] = str(write_graph(Path(key).resolve(), tables=tables))
    inputs, config = Inputs(workspace, by_id=False), Config.of(keys)
    (labels,) = inputs.source(config)["labels"].by_graph
    assert (labels[:60] == UNLABELLED).all() and (labels[60:] != UNLABELLED).all()
    assert "leaves out 60 labels of the source" in inputs.transfer.remarks(config)[-1]


def test_graphs_that_only_number_their_nodes_alike_do_not_overlap(workspace):
    keys = {"pretrain.objective": "supervised"}
    for seed, key in enumerate(["dataset", "pretrain.dataset"]):
        tables = tables_of(node_dataset(200, seed))
        tables["nodes"]["size"] = np.random.default_rng(seed).normal(size=200)
        keys[key] = str(write_graph(Path(key).resolve(), tables=tables))
    assert Inputs(workspace).transfer.labels(Config.of(keys))[1] == 0


def test_the_target_is_no_source_of_labels(graph_folder):
    copy = str(write_graph(Path("copy").resolve()))
    keys = {"dataset": graph_folder, "pretrain.objective": "supervised"}
    for source, cause in (("target", "never reach pre-training"), (copy, "no label in the target")):
        with pytest.raises(GspTuneError, match=cause):
            gsp_tune.fit(keys | {"pretrain.dataset": source})


def test_recommended_uses_a_source_and_its_labels_belong_to_the_identity(workspace):
    data, target = node_dataset(120), saved("t", node_dataset(seed=1), labelled=3)
    keys = {"dataset": target, "pretrain.dataset": saved("s", data), "pretrain.epochs": 10}
    (cell,) = (results := searched("recommended", **keys, controls=[], hidden=16)).cells
    weights = [member.weight for member in cell.choice.members if "source" in member.values["head"]]
    assert len(weights) == 3 and sum(weights) > 0.3 and accuracy(gsp_tune.load("sweep")) > 0.9
    saved("s", replace(data, labels=(data.labels + 1) % 3))
    plan = plan_of(load_space("recommended", keys | {"hidden": 16}), workspace)
    changed = {
        key for key, value in plan.identity.items() if value != results.manifest.identity[key]
    }
    assert changed == {"the source's columns and labels"}


def test_an_encoders_file_and_its_registered_version_do_without_the_source(without_ray):
    source, target = saved("s", node_dataset(400)), saved("t", node_dataset(seed=1), labelled=0)
    expected = gsp_tune.fit(
        FROZEN | {"dataset": target, "pretrain.dataset": source}, features="standardised"
    )
    command = ["pretrain", "recommended", f"pretrain.dataset={source}", "pretrain.batches=null"]
    command += [f"{key}={value}" for key, value in ENCODER.items()] + ["--to", "e.safetensors"]
    assert "Give one value to each of backbone, pretrain.objective" in run_here(*command).stderr
    command[2:2] = ["backbone=gcn", "pretrain.objective=supervised"]
    done = run_here(*command, "--register", "words@best")
    assert done.stdout.split() == ["e.safetensors", "models:/words/1"], done.stderr

    part = {name: pd.read_csv(Path(source, f"{name}.csv")) for name in ("nodes", "edges")}
    Path(source, "nodes.csv").unlink()
    keys = {"head": "source", "method": "no-prompt", "epochs": 0, "features": "standardised"}
    for where in ("e.safetensors", "models:/words@best"):
        model = gsp_tune.fit(keys | {"pretrain.checkpoint": where}, dataset=target)
        assert model.scores() == pytest.approx(expected.scores(), abs=1e-4)
    part["nodes"] = part["nodes"][:300]
    with pytest.raises(GspTuneError, match="validated on labels that it has seen"):
        gsp_tune.fit(
            keys | {"pretrain.checkpoint": "e.safetensors"}, dataset=part | {"dangling": "drop"}
        )
    labelled = saved("u", node_dataset(300, seed=2))
    assert gsp_tune.fit(keys | {"pretrain.checkpoint": "e.safetensors"}, dataset=labelled).estimate

    Path("e.safetensors").write_text("mine")
    assert "may hold work" in run_here(*command).stderr


@pytest.mark.parametrize(
    ("labels", "needs"),
    [(["x", "y", "z"], "the target's classes"), (["a", "A", "b"], "labels that can be trained on")],
)
def test_recommended_says_why_it_goes_without_a_sources_classifier(workspace, labels, needs):
    source = saved("s", replace(node_dataset(), classes=labels))
    keys = {"dataset": saved("t", node_dataset(seed=1), labelled=6), "pretrain.dataset": source}
    plan = plan_of(load_space("recommended", keys), workspace)
    (skipped,) = plan.skipped
    assert needs in skipped and not any(config.knows for config in plan.cells[0].variants)
