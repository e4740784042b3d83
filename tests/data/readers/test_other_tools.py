"""Files as other graph tools write them."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

import gsp_tune
from gsp_tune.data import load as loading
from gsp_tune.data.inspection import Inspection
from gsp_tune.errors import GspTuneError
from tests.data.readers.reading import dense, load, read, roles, under_old_rules
from tests.data.readers.sample import EDGES, NODES, assert_clean

ADJACENCY = np.array([[0, 2, 0, 0], [2, 0, 1, 0], [0, 1, 0, 3], [0, 0, 3, 0]], float)


def path_graph():
    graph = nx.Graph()
    graph.add_nodes_from([("a", {"label": "x"}), ("b", {"label": "x"}), "c", ("d", {"label": "y"})])
    graph.add_edges_from([("a", "b", {"weight": 2}), ("b", "c"), ("c", "d", {"weight": 3})])
    return graph


def assert_path_graph(dataset):
    assert dataset.graph.adjacency.toarray().tolist() == ADJACENCY.tolist()
    assert dataset.labels.tolist() == [0, 0, -1, 1]
    assert Inspection.of(dataset).edges == 3


def write_node_link(graph, path, edges="edges"):
    Path(path).write_text(json.dumps(nx.node_link_data(graph, edges=edges)))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("g.gexf", nx.write_gexf),
        ("g.graphml", nx.write_graphml),
        ("g.json", write_node_link),
        ("g.json", lambda graph, path: write_node_link(graph, path, "links")),
    ],
)
def test_a_graph_file_is_read_and_an_absent_weight_is_one(name, write):
    Path("folder").mkdir()
    write(path_graph(), f"folder/{name}")
    assert_path_graph(dataset := load("folder"))
    assert dataset.ids == ["a", "b", "c", "d"]
    assert "Gave the weight 1 to 1 edge without one." in dataset.reading.notes


def test_a_weight_that_is_nan_is_not_absent():
    graph = path_graph()
    graph.add_edge("a", "d", weight=float("nan"))
    with pytest.raises(GspTuneError, match="the weight is missing"):
        load(graph)


def test_the_names_that_gexf_draws_are_no_classes():
    graph = path_graph()
    nx.set_node_attributes(graph, {node: f"Shop {node.upper()}" for node in graph}, "label")
    nx.write_gexf(graph, "g.gexf")
    assert (load("g.gexf").classes, roles(load("g.gexf"))["display name"]) == ([], "left out")


def test_json_beside_a_graph_file_is_not_the_graph_and_other_json_is_refused():
    Path("folder").mkdir()
    nx.write_graphml(path_graph(), "folder/g.graphml")
    Path("folder/about.json").write_text("[1]")
    assert_path_graph(load("folder"))
    with pytest.raises(GspTuneError, match="not a node-link graph"):
        load("folder/about.json")
    by_position = {"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 0, "target": 1}]}
    Path("g.json").write_text(json.dumps(by_position))
    with pytest.raises(GspTuneError, match=r"lists 2 nodes, but .* 4 ids"):
        load("g.json")


def test_a_model_with_old_rules_reads_no_matrix_market_file_beside_its_tables():
    schema = under_old_rules(read(nodes=NODES, edges=EDGES).schema)
    scipy.io.mmwrite("g/features.mtx", sp.coo_array(np.eye(4)))
    assert_clean(load("g", schema))


def test_gml_may_repeat_an_edge():
    edge = "edge [ source 0 target 1 weight 2 ] "
    Path("g.gml").write_text(f"graph [ directed 1 node [ id 0 ] node [ id 1 ] {edge * 2}]")
    assert load("g.gml").graph.adjacency.toarray().tolist() == [[0, 0], [4, 0]]


@pytest.mark.parametrize("namespace", ["", ' xmlns="http://graphml.graphdrawing.org/xmlns"'])
def test_a_graph_inside_a_node_is_read(namespace):
    inner = '<graph><node id="b"/><node id="c"/><edge source="b" target="c"/></graph>'
    Path("g.graphml").write_text(
        f'<graphml{namespace}><graph edgedefault="directed"><node id="a"/>'
        f'<node id="group">{inner}</node><edge source="a" target="b"/></graph></graphml>'
    )
    dataset = load("g.graphml")
    assert (dataset.ids, dataset.graph.adjacency.nnz) == (["a", "group", "b", "c"], 2)
    assert load("g.graphml", under_old_rules(dataset.schema)).ids == ["a", "group", "b"]


def test_a_mat_file_has_an_adjacency_and_a_column_for_each_class():
    groups = np.array([[1, 0], [1, 0], [0, 0], [0, 1]])
    variables = {"Network": sp.csc_array(ADJACENCY), "group": sp.csc_array(groups)}
    scipy.io.savemat("g.mat", variables | {"Attributes": np.eye(4), "test_mask": [0, 1, 0, 0]})
    assert_path_graph(dataset := load("g.mat"))
    assert (dense(dataset).tolist(), dataset.parts[1]) == (np.eye(4).tolist(), 2)
    for wrong, cause in (
        ({"group": np.ones((4, 2))}, "several classes. Regression and multi-label"),
        ({"test_idx": [2, 3]}, "may count from 0 or from 1"),
        ({"Network": [[1, 2], [2, 3], [3, 4]]}, "must be nodes × nodes"),
    ):
        scipy.io.savemat("g.mat", variables | wrong)
        with pytest.raises(GspTuneError, match=cause):
            load("g.mat")


@pytest.mark.parametrize("symmetry", ["symmetric", "general"])
@pytest.mark.parametrize("keys", [{}, {"source": 1, "target": 2, "weight": 3}])
def test_matrix_market_gives_edges_between_nodes_that_count_from_one(symmetry, keys):
    scipy.io.mmwrite("edges.mtx", sp.coo_array(ADJACENCY), symmetry=symmetry)
    scipy.io.mmwrite("features.mtx", sp.coo_array(np.eye(4)))
    Path("nodes.csv").write_text("id,label\n1,x\n2,x\n3,\n4,y\n")
    dataset = load({"data": ".", **keys})
    assert dataset.graph.adjacency.toarray().tolist() == ADJACENCY.tolist()
    assert dense(dataset).tolist() == np.eye(4).tolist()
    Path("nodes.csv").write_text("id\n0\n1\n2\n3\n4\n")
    with pytest.raises(GspTuneError, match="numbers its nodes from 1"):
        load({"data": ".", **keys})


@pytest.mark.parametrize("suffix", ["parquet.gzip", "snappy.parquet", "parquet.zstd"])
def test_parquet_may_name_its_codec(suffix):
    tables = {"nodes": NODES, "edges": EDGES}
    for name, text in tables.items():
        header, *rows = (line.split(",") for line in text.splitlines())
        pd.DataFrame(rows, columns=header).to_parquet(f"{name}.{suffix}", compression="gzip")
    assert_clean(load("."))


def test_keys_name_the_sheets_of_a_workbook():
    edges = [["", "", "Extra"], ["Vertex 1", "Vertex 2", "Edge Weight"], ["a", "b", 2]]
    nodes = [["", "Extra"], ["Vertex", "label"], ["a", "x"], ["b", "y"]]
    with pd.ExcelWriter("g.xlsx") as book:
        for name, rows in {"Ties": edges, "Vertices": nodes, "Totals": [[1, 2], [3, 4]]}.items():
            pd.DataFrame(rows).to_excel(book, sheet_name=name, header=False, index=False)
    with pytest.raises(GspTuneError, match=r"dataset\.nodes_sheet and dataset\.edges_sheet"):
        load("g.xlsx")
    dataset = load({"data": "g.xlsx", "nodes_sheet": "vertices", "edges_sheet": "Ties"})
    assert (dataset.ids, dataset.classes, dataset.graph.adjacency.nnz) == (
        ["a", "b"],
        ["x", "y"],
        1,
    )
    with pytest.raises(GspTuneError, match="Did you mean 'Ties'"):
        load({"data": "g.xlsx", "nodes_sheet": "Vertices", "edges_sheet": "Tie"})


def test_typed_headers_read_as_without_their_endings():
    rows = "a,x,0.5,9,true\nb,y,1,8,false\nc,x,0,7,false\n"
    plain = read(
        nodes="id,label,size,junk,test_mask\n" + rows,
        edges="source,target,weight\na,b,2\nb,c,3\n",
        ignore="junk",
    )
    typed = {
        "nodes": "shopId:ID(Shop),label:string,size:float,junk:IGNORE,test_mask:boolean\n" + rows,
        "edges": ":START_ID(Shop),to:END_ID(Shop),weight:double\na,b,2\nb,c,3\n",
    }
    assert read(**typed).fingerprint == plain.fingerprint
    assert read(**typed, id="shopId", weight="weight:double").fingerprint == plain.fingerprint
    steps = [{"name": "size:float", "role": "number", "fill": 0, "shift": 0, "scale": 1}]
    keys = {"id": "1", "source": "1", "target": "2"}
    stored = read(
        {"keys": keys, "features": {"form": "columns", "columns": steps}}, **typed, **keys
    )
    assert (stored.columns, stored.parts, stored.graph.weighted) == (["size:float"], None, False)


def test_a_colon_beside_other_words_names_no_type():
    nodes = "id,leg:short,leg:bent,n:int\na,1,0,1\nb,0,1,0\n"
    assert read(nodes=nodes, edges="source,target\na,b\n").columns == ["leg:bent", "leg:short", "n"]


def test_arrays_of_names_are_the_ids_classes_and_columns():
    arrays = {"adj": ADJACENCY, "x": np.eye(4, 2), "y": [2, 2, -1, 0], "node_names": list("abcd")}
    arrays |= {"class_names": ["pub", "inn", "bar"], "attr_names": ["old", "big"]}
    np.savez("g.npz", **arrays)
    named, stored = load("g.npz"), load("g.npz", task="node")
    assert (named.ids, named.columns) == (list("abcd"), ["old", "big"])
    assert [named.classes[label] for label in named.labels[[0, 3]]] == ["bar", "pub"]
    assert (stored.ids, stored.classes, stored.schema) == (None, ["0", "2"], None)
    for wrong, cause in (
        ({"node_names": list("abcc")}, "3 different names"),
        ({"class_names": ["pub"]}, "none for the label 2"),
        ({"attr_names": ["big", "old"]}, "not the model's"),
    ):
        np.savez("g.npz", **arrays | wrong)
        with pytest.raises(GspTuneError, match=cause):
            load("g.npz", named.schema, "node")


def test_tu_files_that_number_each_graphs_nodes_anew_stop():
    Path("T_graph_indicator.txt").write_text("1\n1\n2\n2\n2\n3\n3\n")
    Path("T_A.txt").write_text("1, 2\n1, 2\n2, 3\n1, 2\n")
    with pytest.raises(GspTuneError, match="numbered its nodes anew"):
        load(".")


@pytest.mark.parametrize("marker", ["NA", "null", ""])
def test_rows_without_an_id_stop_until_they_are_dropped(marker):
    nodes = f"{NODES}{marker},pub,3,x\n{marker},café,4,y\n"
    with pytest.raises(GspTuneError, match=r"row 6: .* no id in 2 rows.*missing_ids=drop"):
        read(nodes=nodes, edges=EDGES)
    assert_clean(dataset := read(nodes=nodes, edges=EDGES, missing_ids="drop"))
    assert dataset.reading.notes == ["Left out 2 rows of nodes.csv without an id."]


def test_a_folder_goes_before_a_benchmark_but_not_in_a_stored_spec(monkeypatch):
    monkeypatch.setattr(loading, "load_benchmark", lambda benchmark, _: benchmark.name)
    assert load("cora") == "Cora"
    for name in ("cora", "Cora"):
        Path(name).mkdir(exist_ok=True)
        Path(name, "nodes.csv").write_text(NODES, "utf-8")
        Path(name, "edges.csv").write_text(EDGES)
        assert gsp_tune.inspect(name).nodes == 4
    assert_clean(load("cora"))
    assert load("Cora") == "Cora"
