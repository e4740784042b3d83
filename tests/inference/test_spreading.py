"""Which labels a fitted model spreads, and what its scores mean."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import gsp_tune
from gsp_tune.data.sealing import sealed_by_id
from gsp_tune.inference.answers import Answers
from gsp_tune.inference.request import Request
from gsp_tune.metrics import calibration_error
from tests.helpers import node_dataset, tables_of, write_graph

KEYS = {"head": "logistic", "views": "raw", "epochs": 1, "diffusion": 0.8, "spreading": 0.9}


def blank(seed, n=300):
    """Only the edges tell the classes."""
    data = node_dataset(n, seed)
    noise = np.random.default_rng(seed).normal(size=(n, 2)).astype(np.float32)
    return tables_of(replace(data, graph=replace(data.graph, features=noise)))


def right(table):
    return table["label"].to_numpy() == np.array(["a", "b", "c"] * (len(table) // 3))


def test_the_sealed_labels_of_its_own_graph_do_not_spread(tmp_path):
    model = gsp_tune.fit(KEYS, dataset=write_graph(tmp_path / "own", tables=blank(0)), shots=3)
    model.save("model")
    table, tables = gsp_tune.load("model").predict(), blank(0)
    assert not any(array.shape == (300,) and array.max() > 1 for array in model.arrays.values())
    sealed = sealed_by_id(model.read_data(), 3, 0)
    assert 300 - len(sealed) == sum(model.label_counts) < 50
    tables["nodes"].loc[sealed, "label"] = ""
    pd.testing.assert_frame_equal(table.iloc[:, 3:], model.predict(tables).iloc[:, 3:])

    def grown(tables):
        nodes = pd.concat([tables["nodes"], tables["nodes"][:1].assign(id="new", label="")])
        return model.predict(tables | {"nodes": nodes[::-1]}).iloc[:, 3:]

    pd.testing.assert_frame_equal(grown(blank(0)), grown(tables))
    assert right(table).mean() > 0.85


def test_another_graph_spreads_its_own_labels_outside_its_test_set():
    model, other = gsp_tune.fit(KEYS, dataset=blank(0), shots=3), blank(1)
    other["nodes"]["split"] = ["train"] * 30 + ["test"] * 270
    with_test = model.predict(other)
    other["nodes"].loc[30:, "label"] = ""
    pd.testing.assert_frame_equal(with_test.iloc[:, 3:], model.predict(other).iloc[:, 3:])
    assert right(with_test).mean() > 0.85


def test_without_any_label_it_says_so_and_is_unsure():
    model, other = gsp_tune.fit(KEYS, dataset=blank(0)), blank(1)
    other["nodes"]["label"] = ""
    with pytest.warns(UserWarning, match="these nodes have none"):
        table = model.predict(other)
    assert table.iloc[:, 3:].max(axis=1).mean() < 0.55


def test_a_served_model_spreads_to_a_new_node():
    model = gsp_tune.fit(KEYS, dataset=blank(0), shots=3)
    answers = Answers(model, held := model.with_seeds(model.read_data()))
    assert (held.labels >= 0).sum() == sum(model.label_counts) < 50
    edges = [{"source": "new", "target": known} for known in ("n001", "n004", "n007")]
    node = {"id": "new", "features": {"w0000": 0, "w0001": 0}}
    assert answers.to(Request.of({"nodes": [node], "edges": edges}))["label"].tolist() == ["b"]
    known = answers.to(Request.of({"ids": model.predict()["id"].tolist()}))
    assert known["label"].tolist() == model.predict()["label"].tolist()


@pytest.mark.parametrize("head", ["prototypes", "logistic"])
def test_scores_are_right_about_as_often_as_they_say(head):
    tables = tables_of(node_dataset(1500))
    tables["nodes"].loc[300:, "label"] = ""
    table = gsp_tune.fit(dataset=tables, head=head, views="raw", epochs=1).predict()[300:]
    assert calibration_error(table.iloc[:, 3:].max(axis=1).to_numpy(), right(table)) < 0.05
