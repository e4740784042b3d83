from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from gsp_tune.data import tables
from gsp_tune.data.files import read_files
from gsp_tune.errors import GspTuneError
from tests.helpers import graph_dataset, tables_of, write_graph

NODES = "id,label,size,kind\n007,NA,0.5,x\n7,café,-0.25,y\nc,,0.001,x\nd,NA,1,y\n"
EDGES = "source,target\n007,7\nc,007\n"
FEATURES = [[1, 0, 0.5], [0, 1, -0.25], [1, 0, 0.001], [0, 1, 1]]


def read(nodes=NODES, edges=EDGES, schema=None, **others):
    Path("g").mkdir(exist_ok=True)
    for name, content in {"nodes": nodes, "edges": edges, **others}.items():
        Path(f"g/{name}.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_files("g", schema)


def dense(dataset):
    x = dataset.graph.features
    return x if isinstance(x, np.ndarray) else x.toarray()


def column(*values, separator=","):
    rows = [f"{i}{separator}{value}" for i, value in enumerate(values)]
    return read("\n".join([f"id{separator}x", *rows]), "source,target\n0,1\n")


def assert_clean(dataset):
    assert (dataset.ids, dataset.classes) == (["007", "7", "c", "d"], ["NA", "café"])
    assert dataset.labels.tolist() == [0, 1, -1, 0]
    assert dense(dataset) == pytest.approx(np.array(FEATURES))
    assert np.transpose(dataset.graph.adjacency.nonzero()).tolist() == [[0, 2], [1, 0]]


def on_header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


AS_SAVED = {
    "clean": lambda text: text,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "header case and spaces": on_header(lambda header: header.upper().replace(",", " , ")),
    "spaces around cells": lambda text: text.replace(",", ", "),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n  \n"),
    "title row": lambda text: "Export of March\n\n" + text,
    "padded title row": lambda text: "Export,,,\n" + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "exponent": lambda text: text.replace("0.001", "1e-3"),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "quoted": lambda text: "".join(
        '"' + line.replace(",", '","') + '"\n' for line in text.splitlines()
    ),
    "row numbers": lambda text: "".join(
        f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())
    ),
    "decomposed accents": lambda text: text.replace("é", "e\u0301"),
    "columns reversed": lambda text: "".join(
        ",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines()
    ),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_files_as_people_save_them_give_the_clean_result(form):
    assert_clean(read(AS_SAVED[form](NODES), AS_SAVED[form](EDGES)))


@pytest.mark.parametrize(
    "edges",
    [
        "from,to\n007,7\nc,007\n",
        "007,7\nc,007\n",
        "007 7\nc 007\n",
        "target,source\n7,007\n007,c\n",
        "Links\nfrom;to;w\n007;7;1\nc;007;2\n",
    ],
)
def test_edges_are_read_by_name_or_by_position(edges):
    assert_clean(read(edges=edges))


def test_parquet_data_frames_and_other_names_give_the_same():
    read()
    nodes = pd.read_csv("g/nodes.csv", dtype={"id": str}, keep_default_na=False)
    nodes = nodes.rename(columns={"id": "user", "label": "group"}).replace("", None)
    nodes.to_parquet("people.parquet")
    for source in ("people.parquet", nodes, nodes.set_index("user")):
        assert_clean(
            read_files({"nodes": source, "edges": "g/edges.csv", "id": "user", "label": "group"})
        )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"edges": EDGES + "\n7,8\n"},
            r"edges.csv, row 5: '8' is not an id in .*nodes.csv. Add it",
        ),
        ({"nodes": NODES + "c,,1,x\n"}, r"nodes.csv, row 6: the id 'c' is used twice. Make"),
        ({"nodes": NODES + ",,1,x\n"}, r"row 6: the id is empty"),
        (
            {"nodes": NODES.replace("-0.25", "big")},
            r"nodes.csv, row 3: 'big' in the numeric column 'size'.*Correct",
        ),
        ({"nodes": NODES.replace("-0.25", "-inf")}, r"nodes.csv, row 3: '-inf' .* infinite"),
        ({"nodes": NODES + "e,NA\n"}, r"row 6: 2 cells, but the header has 4"),
        (
            {"nodes": NODES.replace("d,NA", "d,Café")},
            r"row 3: the labels 'café' and 'Café' differ only in case",
        ),
        ({"nodes": NODES.replace("kind", "split")}, r"row 2: the split is 'x'. Use train"),
        ({"nodes": NODES.replace("kind", "Size")}, r"two columns called 'size'"),
        ({"nodes": NODES.replace("id,", "name,")}, r"no column 'id'.*dataset.id"),
        ({"nodes": NODES + "Total,,1.251,\n"}, r"row 6: this looks like a row of totals"),
        ({"nodes": ""}, r"nodes.csv is empty"),
        ({"edges": "source,target\n"}, r"edges.csv has no rows"),
        ({"edges": "target,from\n7,007\n"}, r"cannot be read by position"),
        ({"nodes": NODES.encode("cp1252")}, r"nodes.csv is not UTF-8 text. Save"),
        ({"nodes": NODES.encode("utf-16")}, r"nodes.csv is not UTF-8 text. Save"),
        ({"features": "id,feature,value\n7,a,1\n7,a,2\n"}, r"features.csv, row 3: .* already"),
        ({"features": "id,a,b,c\n7,1,2,3\n"}, r"long form"),
    ],
)
def test_bad_files_get_the_file_the_row_and_the_remedy(files, message):
    with pytest.raises(GspTuneError, match=message):
        read(**files)


@pytest.mark.parametrize(
    ("values", "separator"),
    [
        (["1234.5", "2000", "3"], ","),
        (['"1,234.5"', '"2,000"', "3"], ","),
        (["1.234,5", "2.000", "3"], ";"),
        (["1 234,5", "2\xa0000", "3"], ";"),
        (["1234.5", "2000", "3.000"], ";"),
    ],
)
def test_thousands_separators_are_read_where_the_file_shows_its_decimal_mark(values, separator):
    numbers = np.array([1234.5, 2000, 3])
    assert dense(column(*values, separator=separator))[:, 0] == pytest.approx(
        (numbers - numbers.mean()) / numbers.std()
    )


@pytest.mark.parametrize(
    ("values", "separator"),
    [(['"1,234"', "5"], ","), (["1.234", "5"], ";"), (["1,5", "2.5"], ";"), (["12%", "5%"], ",")],
)
def test_a_number_that_could_be_misread_is_refused(values, separator):
    with pytest.raises(GspTuneError, match=r"row 2: .* in the numeric column 'x'"):
        column(*values, separator=separator)


def test_a_missing_number_is_its_columns_mean():
    assert dense(column("0.2", "", "NA", "0.6"))[:, 0] == pytest.approx([0.2, 0.4, 0.4, 0.6])


def test_free_text_is_left_out_and_no_features_means_structural_ones():
    dataset = column("first note", "another", "a third", "one more")
    assert "'x'" in dataset.notes[0] and "free text" in dataset.notes[0]
    assert dataset.columns[0] == "log degree"


def test_feature_files_replace_the_columns_and_stay_sparse():
    expected = np.array([[0, 0, 2], [1, 0, 0], [0, 0, 0], [0, 3, 0]])
    long = read(features="node,word,count\n007,c,2\nd,B,3\n7,a,1\n")
    np.save("x.npy", expected)
    sp.save_npz("x.npz", sp.coo_array(expected))
    arrays = [
        read_files({"nodes": "g/nodes.csv", "edges": "g/edges.csv", "features": f})
        for f in ("x.npy", "x.npz")
    ]
    for dataset in (long, *arrays):
        assert sp.issparse(dataset.graph.features) and np.array_equal(dense(dataset), expected)
    assert long.columns == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((3, 2)), "each of 4 nodes"),
        (np.full((4, 2), np.inf), "row 1: a value is infinite"),
        (np.array([{}]), "not a matrix of numbers"),
    ],
)
def test_a_bad_matrix_file_is_refused(matrix, message):
    read()
    np.save("g/features.npy", matrix)
    with pytest.raises(GspTuneError, match=message):
        read_files("g")


def test_new_data_is_encoded_as_the_first_was_in_any_column_order():
    first = read(NODES.replace("0.5", "500"))
    new = read("kind,extra,SIZE,id\nz,1,,007\ny,2,-0.25,7\nx,3,0.001,c\n", schema=first.schema)
    assert dense(new)[1:] == pytest.approx(dense(first)[1:3])
    assert dense(new)[0] == pytest.approx([0, 0, 0], abs=1e-6)
    with pytest.raises(GspTuneError, match="no column 'kind'"):
        read("id,size\n007,1\n7,1\nc,1\n", schema=first.schema)


def test_nodes_of_a_set_of_graphs_may_come_in_any_order(tmp_path):
    original = graph_dataset()
    files = tables_of(original)
    files["nodes"] = files["nodes"].sample(frac=1, random_state=0)
    dataset = read_files(str(write_graph(tmp_path / "g", tables=files)))

    def summary(graph):
        return np.add.reduceat((graph.adjacency @ graph.features).toarray(), graph.offsets[:-1])

    assert np.array_equal(summary(dataset.graph), summary(original.graph))
    assert np.array_equal(dataset.labels, original.labels)
    with pytest.raises(GspTuneError, match="row 2: this edge joins two graphs"):
        read(Path("g/nodes.csv").read_text(), "source,target\nn000,n050\n")


def test_a_file_past_the_limit_is_refused_unread():
    read()
    with Path("g/edges.csv").open("wb") as file:
        file.truncate(tables.MOST_BYTES + 1)
    with pytest.raises(GspTuneError, match="the limit is 4 GB"):
        read_files("g")
