"""Edge weights from tables, arrays and networkx."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from gsp_tune.data.features import Preprocessing
from gsp_tune.data.graph import Dataset
from gsp_tune.data.inspection import Inspection
from gsp_tune.errors import GspTuneError
from tests.data.readers.reading import load, read, roles, under_old_rules

NODES = "id,label\na,x\nb,x\nc,y\n"
EDGES = "source,target,{}\na,b,1.5\nb,a,4\nb,c,0.5\na,b,1\nc,a,0\n"
ENDS, WEIGHTS = np.array([[0, 1, 1, 0, 2], [1, 0, 2, 1, 0]]), np.array([1.5, 4, 0.5, 1, 0])
ADJACENCY = [[0, 4, 0], [2.5, 0, 0], [0, 0.5, 0]]


def from_npz(keys=None, **arrays):
    np.savez("g.npz", y=[0, 0, 1], **arrays)
    return load({"data": "g.npz", **(keys or {})})


def from_networkx(graph=None):
    graph = graph or nx.MultiDiGraph()
    graph.add_weighted_edges_from(zip(*ENDS, WEIGHTS, strict=True))
    return load(graph)


def pyg(**arrays):
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    return Data(edge_index=torch.tensor(ENDS), num_nodes=3, **tensors)


MATRIX = sp.csr_array(np.transpose(ADJACENCY))
FORMS = {
    "column": lambda: read(nodes=NODES, edges=EDGES.format("WEIGHT")),
    "named": lambda: read(nodes=NODES, edges=EDGES.format("calls"), weight="calls"),
    "numbered": lambda: read(
        nodes=NODES, edges=EDGES.partition("\n")[2], source=1, target=2, weight=3
    ),
    "decimal comma": lambda: read(
        nodes=NODES, edges=EDGES.format("weight").replace(",", ";").replace(".", ",")
    ),
    "array": lambda: from_npz(edges=ENDS.T, edge_weight=WEIGHTS),
    "dense matrix": lambda: from_npz(adj=MATRIX.toarray()),
    "sparse matrix": lambda: from_npz(
        **{f"adj_{part}": getattr(MATRIX, part) for part in ("data", "indices", "indptr", "shape")}
    ),
    "PyG": lambda: load(pyg(edge_weight=WEIGHTS, weight=np.ones(3))),
    "edge_attr": lambda: load({"data": pyg(edge_attr=WEIGHTS[:, None]), "weight": "edge_attr"}),
    "networkx": from_networkx,
}


@pytest.mark.parametrize("form", FORMS)
def test_weights_are_the_entries_where_repeats_add_up_and_zero_is_no_edge(form):
    graph = Dataset.from_bundle(FORMS[form]().bundle()).graph
    assert graph.weighted and graph.adjacency.nnz == 3
    assert graph.adjacency.toarray().tolist() == ADJACENCY


def test_what_became_of_them_is_said():
    found = Inspection.of(FORMS["column"]())
    assert (found.edges, found.mean_weight) == (4, 2.25)
    assert found.weighted_homophily == pytest.approx(6.5 / 7)
    assert found.notes[:2] == [
        *("Left out 1 edge of weight 0.", "Added up the weights of 1 repeated edge.")
    ]


@pytest.mark.parametrize("unit", [1, 3600, 1e-20])
def test_undirected_takes_the_heavier_direction_and_the_mean_edge_weighs_one(unit):
    graph = load(pyg(edge_weight=unit * WEIGHTS)).graph
    both = np.maximum(ADJACENCY, np.transpose(ADJACENCY))
    for undirected, expected in ((True, both), (False, np.array(ADJACENCY))):
        found = Preprocessing.fit(graph, "raw", undirected)(graph)
        assert found.weighted and found.adjacency.toarray() == pytest.approx(expected / 2.25)


@pytest.mark.parametrize("keys", [{"weight": "None"}, {"weight": False}, {"ignore": "weight"}])
def test_without_them_the_data_is_as_if_it_had_none(keys):
    dataset = read(nodes=NODES, edges=EDGES.format("weight").replace("4", "-4"), **keys)
    assert dataset.fingerprint == read(nodes=NODES, edges=EDGES.format("other")).fingerprint
    assert roles(dataset)["weight"] == "left out"


def test_weights_that_are_all_alike_are_none():
    alike = read(nodes=NODES, edges="source,target,weight\na,b,2\nb,c,2\n")
    assert alike.fingerprint == read(nodes=NODES, edges="a,b\nb,c\n").fingerprint


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        ("-4", r"from 'b' to 'a', the weight is negative \(-4\)"),
        ("", "from 'b' to 'a', the weight is missing"),
        ("1e35", "from 'b' to 'a', the weight is too large"),
        ("strong", "'strong' in the numeric column 'weight'"),
    ],
)
def test_what_is_no_weight_stops_at_its_row(value, problem):
    with pytest.raises(GspTuneError, match=f"row 3: {problem}.*dataset.weight=none"):
        read(nodes=NODES, edges=EDGES.format("weight").replace("4", value))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"edge_weight": -WEIGHTS}, "'edge_weight', edge 0: from node 0 to 1, .* negative"),
        ({"edge_weight": WEIGHTS[1:]}, "a number for each of its 5 edges"),
        ({"edge_weight": 0 * WEIGHTS}, "Every edge has the weight 0"),
        ({"edge_weight": WEIGHTS, "weights": WEIGHTS}, "several weights"),
    ],
)
def test_arrays_that_are_no_weights_stop(arrays, message):
    with pytest.raises(GspTuneError, match=message):
        from_npz(edge_index=ENDS, **arrays)
    assert not from_npz({"weight": "none"}, edge_index=ENDS, **arrays).graph.weighted


def test_an_edge_of_graphml_without_a_weight_has_the_files_default():
    graph = nx.Graph([(0, 1, {"weight": 3.0}), (1, 2)], edge_default={"weight": 2.0})
    nx.write_graphml(graph, "g.graphml")
    assert load("g.graphml").graph.adjacency.toarray()[1].tolist() == [3, 0, 2]


def with_loops(weight):
    return np.c_[ENDS, [[0, 1], [0, 1]]], np.r_[WEIGHTS, weight, weight]


def from_table(ends, weights, schema=None):
    rows = "".join(f"{'abc'[s]},{'abc'[t]},{w}\n" for s, t, w in zip(*ends, weights, strict=True))
    return read(schema, nodes=NODES, edges=f"source,target,weight\n{rows}")


def from_arrays(ends, weights, schema=None):
    np.savez("g.npz", y=[0, 0, 1], edge_index=ends, edge_weight=weights)
    return load("g.npz", schema)


@pytest.mark.parametrize("reader", [from_table, from_arrays])
def test_heavy_self_loops_are_left_out_and_the_model_settles_it_for_new_data(reader):
    heavy, light = reader(*with_loops(500)), reader(*with_loops(2))
    assert heavy.fingerprint == reader(ENDS, WEIGHTS).fingerprint
    assert heavy.reading.notes[0].startswith("Left out 2 self-loops")
    assert light.graph.adjacency.diagonal().tolist() == [2, 2, 0]
    assert reader(*with_loops(2), heavy.schema).fingerprint == heavy.fingerprint
    stored = reader(*with_loops(500), under_old_rules(heavy.schema))
    assert stored.graph.adjacency.diagonal().tolist() == [500, 500, 0]
