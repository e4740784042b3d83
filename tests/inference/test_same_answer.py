"""The same graph gives the same answer, under every view, head and method."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gsp_tune
from gsp_tune.config.registry import METHODS, VIEWS
from gsp_tune.data.graph import UNLABELLED
from gsp_tune.data.order import in_id_order, lots
from gsp_tune.data.sealing import sealed_by_id
from gsp_tune.inference.answers import Answers
from gsp_tune.inference.request import Request
from tests.helpers import graph_dataset, node_dataset, tables_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HEADS = ("linear", "prototypes", "logistic", "kernel")
BRIEF = {"epochs": 3, "splits": 2, "lr": 0.01}
ENCODER = {"hidden": 8, "layers": 2, "pretrain.epochs": 2}
SPREADING = {"diffusion": 0.8, "spreading": 0.5}
NODE_VIEWS = [view for view in VIEWS.bundled if view != "size"]
ON_NODES = [
    *({"views": v, **(ENCODER if v == "encoded" else {}), **SPREADING} for v in NODE_VIEWS),
    *({"views": "raw+similar", "head": head, "features": "standardised"} for head in HEADS),
    *({"method": method, **ENCODER} for method in METHODS.bundled),
    {"readout": "subgraph", **ENCODER},
]
ON_GRAPHS = [
    {"views": "+".join(VIEWS.bundled), "head": "kernel", **ENCODER},
    {"method": "all-in-one"},
]


def named(keys):
    return "-".join(str(keys[key]) for key in ("method", "views", "head", "readout") if key in keys)


def partly_labelled(seed=0):
    """Its features are a few words, so many nodes tie in how alike they are."""
    tables = tables_of(node_dataset(seed=seed))
    tables["nodes"] = tables["nodes"].iloc[:, :7]
    tables["nodes"].loc[30:, "label"] = ""
    return tables


def shuffled(tables, seed):
    return {name: table.sample(frac=1, random_state=seed) for name, table in tables.items()}


def scores_by_id(table):
    return table.set_index("id").filter(like="score_").sort_index()


def assert_same_scores(first, second):
    pd.testing.assert_frame_equal(scores_by_id(first), scores_by_id(second), atol=1e-5)


def request_for(nodes, edges, **more):
    rows = nodes.drop(columns="label", errors="ignore").to_dict("records")
    listed = [
        {"id": row.pop("id"), "graph": row.pop("graph", None), "features": row} for row in rows
    ]
    return Request.of({"nodes": listed, "edges": edges.to_dict("records"), **more})


@pytest.mark.parametrize("keys", ON_NODES, ids=named)
def test_neither_the_order_of_rows_nor_the_way_of_asking_changes_a_score(keys):
    tables = partly_labelled()
    model = gsp_tune.fit(BRIEF | keys, dataset=tables)
    table, reordered = model.predict(), shuffled(tables, 1)
    assert_same_scores(other := model.predict(reordered), table)
    assert other["id"].tolist() == reordered["nodes"]["id"].tolist()
    twin = gsp_tune.fit(BRIEF | keys, dataset=shuffled(tables, 2))
    assert_same_scores(twin.predict(), table)
    assert twin.estimate.value == model.estimate.value

    nodes, edges = tables["nodes"], tables["edges"]
    new = edges["source"].isin(nodes["id"][80:]) | edges["target"].isin(nodes["id"][80:])
    known = model.read_data({"nodes": nodes[:80], "edges": edges[~new]})
    joining = request_for(nodes[80:], edges[new], ids=nodes["id"][:80].tolist())
    assert_same_scores(Answers(model, model.with_seeds(known)).to(joining), table)
    unlabelled = model.predict({"nodes": nodes.assign(label=""), "edges": edges})
    assert_same_scores(Answers(model, None).to(request_for(nodes, edges)), unlabelled)


@pytest.mark.parametrize("keys", ON_GRAPHS, ids=named)
def test_nor_does_either_change_the_score_of_a_whole_graph(keys):
    tables = tables_of(graph_dataset())
    model = gsp_tune.fit(BRIEF | ENCODER | keys, dataset=tables)
    twin = gsp_tune.fit(BRIEF | ENCODER | keys, dataset=shuffled(tables, 1))
    assert_same_scores(twin.predict(), table := model.predict())
    nodes, edges, _ = shuffled(tables, 2).values()
    assert_same_scores(Answers(model, None).to(request_for(nodes, edges)), table)


def test_a_file_that_is_sorted_by_label_teaches_nothing():
    rng, n = np.random.default_rng(0), 400
    labels = np.where(np.arange(n) < 20, "a", np.where(np.arange(n) < 40, "b", ""))
    nodes = pd.DataFrame({"id": np.arange(n), "label": labels, "sex": rng.choice(["f", "m"], n)})
    edges = pd.DataFrame(rng.integers(n, size=(1500, 2)), columns=["source", "target"])
    keys = {"views": "similar", "head": "kernel", "features": "standardised", "epochs": 1}
    model = gsp_tune.fit(keys, dataset={"nodes": nodes, "edges": edges})
    assert model.estimate.value < 0.65 and not model.estimate.beats_chance


def test_a_request_with_weights_in_another_unit_is_refused_as_a_file_is():
    tables = partly_labelled()
    tables["edges"]["weight"] = 1 + np.arange(len(tables["edges"])) % 3
    model = gsp_tune.fit(BRIEF, views="smoothed", dataset=tables)
    tables["edges"]["weight"] *= 1000
    with pytest.raises(gsp_tune.GspTuneError, match="another unit"):
        model.predict(tables)
    with pytest.raises(gsp_tune.GspTuneError, match="another unit"):
        Answers(model, None).to(request_for(tables["nodes"], tables["edges"]))


def test_the_lots_of_ids_never_change():
    assert lots(["a", "007", "ü"], "seal 0").round(6).tolist() == [0.262765, 0.567229, 0.585654]


MANY = replace(node_dataset(1200), ids=[f"node {i}" for i in range(1200)])


@given(st.sampled_from([None, 1, 5]), st.integers(0, 99), st.integers(30, 1200), st.integers(0, 99))
def test_more_labels_or_another_order_unseal_nothing(shots, seed, n_labels, draw):
    def sealed(data):
        return {data.ids[item] for item in sealed_by_id(data, shots, seed)}

    fewer = MANY.labels.copy()
    fewer[np.random.default_rng(draw).permutation(1200)[n_labels:]] = UNLABELLED
    before, after = sealed(replace(MANY, labels=fewer)), sealed(MANY)
    assert before <= after == sealed(in_id_order(MANY))
    assert len(after) / 1200 == pytest.approx(0.89 if shots else 0.2, abs=0.05)
    kept = [name not in before for name in MANY.ids] & (fewer != UNLABELLED)
    least = np.minimum(np.bincount(fewer[fewer >= 0]), (shots or 1) + 1)
    assert (np.bincount(fewer[kept]) >= least).all()


@pytest.mark.parametrize("head", HEADS)
def test_a_few_labels_in_new_data_do_no_harm(head):
    def weak(seed):
        data, rng = node_dataset(600, seed), np.random.default_rng(seed)
        x = np.eye(3)[data.labels] * 0.4 + rng.normal(size=(600, 3))
        return tables_of(replace(data, graph=replace(data.graph, features=x.astype(np.float32))))

    def accuracy(labelled):
        tables = weak(1)
        truth = tables["nodes"]["label"].copy()
        tables["nodes"].loc[~truth.index.isin(labelled), "label"] = ""
        with warnings.catch_warnings(record=True, action="always") as said:
            right = model.predict(tables)["label"] == truth
        return right[150:].mean(), " ".join(str(warning.message) for warning in said)

    tables = weak(0)
    tables["nodes"].loc[150:, "label"] = ""
    keys = {"views": "raw", "head": head, "epochs": 40, "lr": 0.02, **SPREADING}
    model = gsp_tune.fit(keys, dataset=tables)
    none, _ = accuracy([])
    for lopsided in ([0], range(0, 150, 3), [0, 1]):
        figure, said = accuracy(lopsided)
        assert figure == none and "no node here is labelled" in said
    for few in ([0, 1, 2], [1, 2, *range(0, 150, 3)], range(12)):
        figure, said = accuracy(few)
        assert figure >= none - 0.005 and "fewer per node" in said
    assert accuracy(range(150))[0] > none + 0.05
