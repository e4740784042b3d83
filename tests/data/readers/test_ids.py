import numpy as np
import pytest

from gsp_tune.errors import GspTuneError
from tests.data.readers.reading import dense
from tests.data.readers.sample import read


@pytest.mark.parametrize("name", ["target", "Source", "to", "id", "label"])
@pytest.mark.parametrize("header", ["", "from,to\n", "source,target\n"])
def test_a_node_may_be_called_as_a_column_is(name, header):
    nodes = f"id,label\na,x\n{name},y\nb,x\n"
    dataset = read(nodes=nodes, edges=f"{header}a,b\nb,{name}\n{name},a\n")
    assert dataset.graph.adjacency.toarray().tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    "nodes",
    [
        "10 oak\n11 elm\n12 oak\n13 elm\n",
        "node label\n10 oak\n11 elm\n12 oak\n13 elm\n",
        "tree,label\n10,oak\n11,elm\n12,oak\n13,elm\n",
        ",tree,label\n0,10,oak\n1,11,elm\n2,12,oak\n3,13,elm\n",
        "id,label\n10.0,oak\n11.0,elm\n12.0,oak\n13.0,elm\n",
    ],
)
@pytest.mark.parametrize("edges", ["11 12\n12 13\n", "11.0,12.0\n12.0,13.0\n"])
def test_ids_are_found_without_their_header_and_whole_numbers_without_their_point(nodes, edges):
    dataset = read(nodes=nodes, edges=edges)
    assert dataset.labels.tolist() == [1, 0, 1, 0]
    assert np.transpose(dataset.graph.adjacency.nonzero()).tolist() == [[2, 1], [3, 2]]


def test_a_first_row_without_a_label_is_no_title():
    assert read(nodes="0,\n1,a\n2,b\n3,a\n", edges="1,2\n").labels.tolist() == [-1, 0, 1, 0]


def test_a_first_row_that_is_half_like_data_stops_until_a_key_says_which():
    files = {"nodes": "0 yew\n1 oak\n2 elm\n3 oak\n4 elm\n5 oak\n", "edges": "0 1\n2 3\n"}
    with pytest.raises(GspTuneError, match=r"row 1: this may be a header or data.*dataset.id=1"):
        read(**files)
    assert read(**files, id=1).classes == ["elm", "oak", "yew"]


def test_two_columns_that_could_be_the_ids_stop():
    with pytest.raises(GspTuneError, match=r"dataset\.id"):
        read(nodes="row,user,label\n0,2,a\n1,0,b\n2,1,a\n", edges="0,1\n1,2\n")


def test_an_id_keeps_its_own_accents_and_meets_either_spelling():
    dataset = read(nodes="id,label\ne\u0301,a\nb,b\n", edges="source,target\n\u00e9,b\n")
    assert dataset.ids == ["e\u0301", "b"] and dataset.graph.adjacency.nnz == 1


def test_ids_may_count_anew_in_each_graph():
    nodes = "graph,id,x\nb,0,0.1\na,0,0.2\na,1,0.3\nb,1,0.4\n"
    graphs = "id,label\na,p\nb,q\n"
    dataset = read(nodes=nodes, edges="graph,source,target\na,0,1\nb,1,0\n", graphs=graphs)
    assert (dataset.graph.adjacency @ dense(dataset))[:, 0] == pytest.approx([0, 0.2, 0.4, 0])
    with pytest.raises(GspTuneError, match="the id '0' is used twice"):
        read(nodes=nodes, edges="source,target\n0,1\n", graphs=graphs)


def test_a_blank_end_is_not_blamed_on_leading_zeros():
    with pytest.raises(GspTuneError, match="'' is not an id") as raised:
        read(nodes="id,size\n0,1\n1,2\n", edges="source,target\n0,1\n1,\n")
    assert "007" not in str(raised.value)
