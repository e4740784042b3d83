"""The same rows give the same features: in any order, and from a file or from a request."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gsp_tune.data import graph
from gsp_tune.data.readers import text
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.new_nodes import features_of
from gsp_tune.inference.request import Node
from tests.data.readers.reading import dense, load, read

N = 60
WORDS = [a + b for a in ("ba", "ko", "mu", "si") for b in ("la", "ne", "to", "ri", "du")]


def nodes_of(rng, n=N):
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D")
    columns = {
        "id": [f"n{i}" for i in range(n)],
        "size": rng.normal(50, 5, n).round(2),
        "owed": np.r_[9e9, rng.normal(900, 90, n - 1)],
        "kind": rng.choice(["Red", "red", "blue", "BLUE", "green"], n),
        "joined": days.strftime("%Y-%m-%d"),
        "about": [" ".join(rng.choice(WORDS, 6)) for _ in range(n)],
        "tags": [str(rng.choice(WORDS[:6], 2, replace=False).tolist()) for _ in range(n)],
        "place": [str(row) for row in rng.normal(size=(n, 2)).round(3).tolist()],
    }
    return pd.DataFrame(columns)


def read_nodes(nodes, schema=None):
    return read(schema, nodes=nodes.to_csv(index=False), edges="source,target\nn0,n1\n")


@pytest.mark.parametrize("form", ["columns", "wide", "long", "degree"])
@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_rows_changes_no_column_and_no_feature(seed, form, monkeypatch):
    # Roles and words then come from samples, and words tie for the vocabulary's last places.
    for limit, value in {"ROWS_LEARNED_FROM": 25, "ROWS_JUDGED": 25, "MOST_WORDS": 9}.items():
        monkeypatch.setattr(text, limit, value)
    rng = np.random.default_rng(seed)
    nodes = nodes_of(rng)
    nodes.loc[::7, "size"] = np.nan
    edges = pd.DataFrame(rng.choice(nodes["id"], (200, 2)), columns=["source", "target"])
    tables = {"nodes": nodes if form == "columns" else nodes[["id"]], "edges": edges}
    if form == "wide":
        tables["features"] = nodes
    elif form == "long":
        tables["features"] = nodes.melt("id", ["size", "owed"], "feature")
    first = load(tables)
    second = load({name: table.sample(frac=1, random_state=seed) for name, table in tables.items()})
    assert first.ids != second.ids
    assert (first.columns, first.schema) == (second.columns, second.schema)
    assert np.array_equal(dense(first), dense(second)[pd.Index(second.ids).get_indexer(first.ids)])


FAULTS = {
    "none": lambda rows: rows,
    "other unit": lambda rows: rows.assign(size=rows["size"] * 1000),
    "empty number": lambda rows: rows.assign(size=None),
    "empty date": lambda rows: rows.assign(joined=None),
    "empty vector": lambda rows: rows.assign(place=None),
    "unseen category": lambda rows: rows.assign(kind="mauve"),
    "unseen words": lambda rows: rows.assign(about="quite unheard of"),
    "unseen tags": lambda rows: rows.assign(tags="['elm', 'ash']"),
    "times": lambda rows: rows.assign(joined="12:30"),
    "no number": lambda rows: rows.assign(size="tall"),
    "short vector": lambda rows: rows.assign(place="[1]"),
}


def outcome(features_and_notes):
    """The features and the notes; or the cause of the stop, without the place and the remedy."""
    try:
        features, notes = features_and_notes()
    except GspTuneError as error:
        return str(error).partition(": ")[2].partition(". ")[0]
    return graph.dense(features).tolist(), notes


def from_file(dataset):
    return dataset.graph.features, dataset.reading.notes


def from_request(features, model):
    nodes, notes = [Node(id=str(i), features=row) for i, row in enumerate(features)], []
    return features_of(nodes, model.schema, model.graph.n_features, notes), notes


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("n_rows", [2, 19, 20, 45])
def test_a_request_and_a_file_make_the_same_checks_and_give_the_same_features(fault, n_rows):
    rng = np.random.default_rng(n_rows)
    model, rows = read_nodes(nodes_of(rng)), FAULTS[fault](nodes_of(rng, n_rows))
    sent = json.loads(rows.drop(columns="id").to_json(orient="records", double_precision=15))
    expected = outcome(lambda: from_file(read_nodes(rows, model.schema)))
    assert outcome(lambda: from_request(sent, model)) == expected
    if n_rows >= 20:
        assert isinstance(expected, str) == (fault != "none")


PAIRS = st.dictionaries(st.sampled_from(["a", "B", "new"]), st.none() | st.integers(-9, 9))


@given(st.lists(PAIRS, min_size=2, max_size=25).filter(any))
def test_so_do_features_in_long_form(features):
    def tables(features):
        pairs = [(i, *pair) for i, row in enumerate(features) for pair in row.items()]
        return {
            "nodes": pd.DataFrame({"id": range(len(features))}),
            "edges": pd.DataFrame({"source": [0], "target": [1]}),
            "features": pd.DataFrame(pairs, columns=["id", "feature", "value"]),
        }

    model = load(tables([{"a": 1, "b": 4}, {"a": 2}]))
    expected = outcome(lambda: from_file(load(tables(features), model.schema)))
    assert outcome(lambda: from_request(features, model)) == expected


@pytest.mark.parametrize("n_rows", [3, 20])
def test_so_does_a_matrix(n_rows):
    def matrix_file(matrix, schema=None):
        np.save("x.npy", matrix)
        nodes = pd.DataFrame({"id": range(len(matrix))})
        edges = pd.DataFrame({"source": [0], "target": [1]})
        return load({"nodes": nodes, "edges": edges, "features": "x.npy"}, schema)

    model = matrix_file(np.array([[1.0, 2], [3, 4]]))
    expected = outcome(lambda: from_file(matrix_file([[5, np.nan]] * n_rows, model.schema)))
    assert outcome(lambda: from_request([[5, None]] * n_rows, model)) == expected
    assert isinstance(expected, str) == (n_rows == 20)
