"""A request gets the answers that `predict` gives for the same graph in files."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

import gsp_tune
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.answers import Answers
from gsp_tune.inference.request import MOST_NODES, Request
from tests.helpers import SMALL, graph_dataset, node_dataset, tables_of

VIEWS = {"views": "raw+smoothed+encoded", "head": "prototypes", "features": "weighted"}
TAGS = [["red", "round"], ["red"], ["green", "long"], ["long", "red"]]


def answers_of(model):
    answers = Answers(model, model.read_data().without_labels())
    answers.prepare()  # Which answers the invented example.
    return lambda **request: answers.to(Request.of(request))


def assert_same(answer, table):
    expected = table.drop(columns="known_label").reset_index(drop=True)
    pd.testing.assert_frame_equal(answer, expected, atol=1e-5, check_dtype=False)


def in_form(form, n, tmp_path):
    """The first `n` nodes as a dataset in that form, and each node's features in a request."""
    tables = tables_of(node_dataset())
    nodes, edges = tables["nodes"][:n], tables["edges"]
    edges = edges[edges["source"].isin(nodes["id"]) & edges["target"].isin(nodes["id"])]
    x, bare = nodes.filter(like="w0"), {"nodes": nodes[["id", "label"]], "edges": edges}

    def cycled(values):
        return (values * n)[:n]

    if form == "columns":
        x = x.assign(
            kind=cycled(["big", "small", None, "big"]), size=cycled([100.5, None, 90, 120, 7])
        )
        x["open"], x["tags"] = cycled([True, False]), cycled(TAGS)
        x["place"] = cycled([[0.5, 1.5], [2.0, 0.25], [1.0, 1.0], [0.0, 3.5]])
        rows = x.astype(object).where(x.notna(), None).to_dict("records")
        return bare | {"nodes": bare["nodes"].join(x)}, rows
    if form == "long":
        pairs = x.set_axis(nodes["id"]).stack().rename_axis(["id", "feature"]).rename("value")
        rows = [{k: v for k, v in row.items() if v} for row in x.to_dict("records")]
        return bare | {"features": pairs[pairs > 0].reset_index()}, rows
    if form == "array":
        np.save(tmp_path / "x.npy", x.to_numpy())
        return bare | {"features": tmp_path / "x.npy"}, x.to_numpy().tolist()
    return bare, [None] * n


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        ("columns", VIEWS),
        ("columns", {"method": "propagate"}),
        ("long", {"readout": "subgraph", "features": "tfidf"}),
        ("array", {"backbone": "sage", "undirected": False}),
        ("degree", {"backbone": "gat"}),
    ],
)
def test_new_nodes_join_the_known_graph(form, keys, tmp_path):
    given = {} if keys.get("method") else SMALL
    model = gsp_tune.fit(given | keys, dataset=in_form(form, 87, tmp_path)[0])
    ask, before = answers_of(model), model.predict()
    whole, features = in_form(form, 90, tmp_path)
    ids, edges, after = whole["nodes"]["id"].tolist(), whole["edges"], model.predict(whole)
    nodes = [{"id": name, "features": own} for name, own in zip(ids, features, strict=True)]
    new = edges[edges["source"].isin(ids[87:]) | edges["target"].isin(ids[87:])]
    answer = ask(ids=[*ids[:87], ids[0]], nodes=nodes[87:], edges=new.to_dict("records"))
    assert_same(answer, after.iloc[[*range(87), 0, 87, 88, 89]])
    assert not np.allclose(before.filter(like="score"), after.filter(like="score")[:87], atol=1e-4)
    assert_same(ask(nodes=nodes, edges=edges.to_dict("records"), alone=True), after)
    assert_same(ask(ids=ids[86::-1]), before[::-1])  # No request has changed it.


def test_new_graphs_are_answered_whatever_the_order_of_their_nodes():
    tables = tables_of(graph_dataset())
    model = gsp_tune.fit(SMALL, dataset=tables)
    ask, table = answers_of(model), model.predict().set_index("id", drop=False)
    rows = tables["nodes"].query("graph in ('g3', 'g1')").sample(frac=1, random_state=0)
    edges = tables["edges"][tables["edges"]["source"].isin(rows["id"])].to_dict("records")
    nodes = [
        {"id": row.pop("id"), "graph": row.pop("graph"), "features": row}
        for row in rows.to_dict("records")
    ]
    assert_same(
        ask(ids=["g7"], nodes=nodes, edges=edges), table.loc[["g7", *rows["graph"].unique()]]
    )
    across = dict(zip(("source", "target"), rows.groupby("graph")["id"].first(), strict=True))
    with pytest.raises(GspTuneError, match="joins two graphs"):
        ask(nodes=nodes, edges=[across])
    with pytest.raises(GspTuneError, match="every node needs a graph"):
        ask(nodes=[nodes[0] | {"graph": None}])


def test_nodes_without_names_are_known_by_number_and_take_lists():
    data = node_dataset()
    ends = torch.tensor(np.stack(data.graph.adjacency.nonzero()))
    x = torch.tensor(data.graph.features.toarray())
    model = gsp_tune.fit(SMALL, dataset=Data(x, ends, y=torch.tensor(data.labels)))
    ask = answers_of(model)
    assert_same(ask(ids=[5, "2"]), model.predict().iloc[[5, 2]])
    for features, cause in (
        ([1.0], "a list of 12 numbers"),
        ([1e39] * 12, "not a finite number"),
        ([3.4e38] * 12, "too large"),
        (["1"] * 12, "not a finite number"),
        ([None] * 12, "missing feature"),
    ):
        with pytest.raises(GspTuneError, match=cause):
            ask(nodes=[{"id": "new", "features": features}])


def test_a_bad_request_is_refused_with_its_cause_and_what_is_left_out_is_said(tmp_path):
    tables, rows = in_form("columns", 90, tmp_path)
    ask = answers_of(gsp_tune.fit(SMALL, dataset=tables))
    node, many = {"id": "new", "features": rows[0]}, range(MOST_NODES + 1)
    huge = [{"id": i, "features": rows[0] | {"size": 1e6}} for i in range(20)]
    for request, cause in (
        ({}, "no ids and no nodes"),
        ({"ids": ["n001", "nobody"]}, "does not know the ids 'nobody'"),
        ({"idz": ["n001"]}, "idz: Extra inputs"),
        ({"nodes": "nodes.csv", "edges": "edges.csv"}, "nodes: Input should be a valid list"),
        ({"nodes": [{"id": i} for i in many]}, "at most 10000"),
        ({"nodes": [node, node]}, "Two nodes have the id 'new'"),
        ({"nodes": [node | {"id": "n001"}]}, "knows 'n001' already"),
        ({"nodes": [node | {"graph": "g"}]}, "no node may have a graph"),
        ({"nodes": [node | {"features": "x.npy"}]}, "by name"),
        ({"nodes": [node | {"features": {"kind": "big"}}]}, "needs 'open'"),
        ({"nodes": [node | {"features": rows[0] | {"size": "tall"}}]}, "tall"),
        ({"nodes": [node | {"features": rows[0] | {"SIZE": 1}}]}, "only in case"),
        ({"nodes": huge}, "'size' is in another unit"),
        ({"nodes": [node], "edges": [{"source": "new", "target": "x"}]}, "Edges name 'x'"),
        ({"ids": ["n001"], "edges": [{"source": 1, "target": 2}], "alone": True}, "no nodes"),
    ):
        with pytest.raises(GspTuneError, match=cause):
            ask(**request)
    (note,) = ask(nodes=[node | {"features": rows[0] | {"kind": "vast", "colour": 1}}])["note"]
    assert "'colour'" in note and "'vast'" in note


@pytest.fixture(scope="module")
def rich():
    """Tables with weights, text and dates."""
    tables, rng = tables_of(node_dataset()), np.random.default_rng(0)
    nodes, edges = tables["nodes"], tables["edges"]
    about = [
        " ".join(row.index[row > 0].str.replace("00", ""))
        for _, row in nodes.filter(like="w0").iterrows()
    ]
    about = [own.translate(str.maketrans("0123456789", "abcdefghij")) for own in about]
    since = pd.date_range("2020-01-01", periods=len(nodes)).strftime("%d.%m.%Y")
    nodes = nodes[["id", "label"]].assign(about=about, since=since)
    return {"nodes": nodes, "edges": edges.assign(weight=rng.integers(0, 500, len(edges)))}


def test_a_request_takes_weights_text_and_dates(rich):
    nodes, edges = rich["nodes"], rich["edges"]
    new = edges[["source", "target"]].isin(nodes["id"][88:].tolist()).any(axis=1)
    model = gsp_tune.fit(SMALL | VIEWS, dataset={"nodes": nodes[:88], "edges": edges[~new]})
    assert [step["role"] for step in model.schema["features"]["columns"]] == ["text", "date"]
    rows = nodes[88:].set_index("id").drop(columns="label").to_dict("index")
    rows, ask = [{"id": name, "features": row} for name, row in rows.items()], answers_of(model)
    assert_same(ask(nodes=rows, edges=edges[new].to_dict("records")), model.predict(rich)[88:])
    bare = ask(nodes=rows, edges=edges[new].drop(columns="weight").to_dict("records"))
    mean = edges.assign(weight=edges["weight"].astype(float).mask(new, model.form.weight_unit))
    assert "the model's mean" in bare.pop("note")[0]
    assert_same(bare, model.predict(rich | {"edges": mean})[88:])
    with pytest.raises(GspTuneError, match=r"edges\.0\.weight: .*greater than or equal to 0"):
        ask(nodes=rows, edges=edges[new].assign(weight=-1).to_dict("records"))


def test_a_model_with_weights_needs_them_in_its_unit(rich):
    model, edges = gsp_tune.fit(dataset=rich, method="propagate"), rich["edges"]
    with pytest.raises(GspTuneError, match="weights of data are in another unit"):
        model.predict(rich | {"edges": edges.assign(weight=edges["weight"] / 60)})
    with pytest.raises(GspTuneError, match=r"fitted with edge weights.*dataset\.weight=none"):
        model.predict(rich | {"edges": edges.drop(columns="weight")})
    single = edges.drop_duplicates(["source", "target"]).assign(weight=model.form.weight_unit)
    expected = model.predict(rich | {"edges": single}).filter(like="score")
    found = model.predict(rich | {"weight": "none"}).filter(like="score")
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
