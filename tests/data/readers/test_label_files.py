"""`dataset.labels`: labels in files of their own give what they would beside the nodes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gsp_tune
from gsp_tune.config.space import dataset_from
from gsp_tune.errors import GspTuneError
from gsp_tune.tracking.paths import may_name_a_path
from tests.data.readers import reading
from tests.data.readers.sample import EDGES, assert_clean

UNLABELLED = "id,size,kind\n007,0.5,x\n7,-0.25,y\nc,0.001,x\nd,1,y\n"
PARTLY = "id,label,size,kind\n007,pub,0.5,x\n7,?,-0.25,y\nc,,0.001,x\nd,,1,y\n"
PADDED = {"nodes": "id,size\n000,1\n001,2\n010,4\n100,3\n", "edges": "000,001\n"}


def read(*files, nodes=UNLABELLED, edges=EDGES, **keys):
    paths = [f"round{number}.csv" for number in range(len(files))]
    for path, content in zip(paths, files, strict=True):
        Path(path).write_text(content)
    return reading.read(nodes=nodes, edges=edges, labels=paths, **keys)


@pytest.mark.parametrize(
    "content",
    [
        "id,label\nd,pub\n7,café\n007,pub\n",
        "\ufeffLabel;ID\r\npub;d\r\n;\r\ncafé;7\r\npub;007\r\n;c\r\n",
        "Shops that we visited\n\nid,label\nd,pub\n7,café\n007,pub\nd,pub\nd,\n",
        "node\ttrade\nd\tpub\n7\tcafé\n007\tpub\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_labels(content):
    assert_clean(read(content))


def test_files_add_to_each_other_and_to_the_nodes_own_labels():
    dataset = read("id,label\n7,café\n007,?\n", "id,label\n", "id,label\nd,pub\n", nodes=PARTLY)
    assert_clean(dataset)


def test_a_file_with_nothing_filled_in_leaves_every_node_unlabelled():
    for content in ("id,label\n", "id,label\nc,\nd,\n"):
        assert read(content).labels.tolist() == [-1] * 4


def test_labels_divided_among_files_at_random_give_the_same_dataset():
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(60), "size": rng.normal(size=60)})
    labels = pd.DataFrame({"id": range(60), "label": rng.choice(["a", "b", "c", ""], 60)})
    tables = {"edges": pd.DataFrame({"source": range(59), "target": range(1, 60)})}
    whole = reading.load({"nodes": nodes.merge(labels), **tables})
    for _ in range(5):
        shuffled = labels.iloc[rng.permutation(60)]
        first, second = sorted(rng.integers(0, 60, 2))
        files = [shuffled[:second], shuffled[first:]]
        apart = reading.load({"nodes": nodes, "labels": files, **tables})
        assert apart.fingerprint == whole.fingerprint


def test_further_columns_are_no_features_and_are_said_to_be_left_out():
    dataset = read("id,guess,label\nd,bar,pub\n7,bar,café\n007,pub,pub\n")
    assert_clean(dataset)
    assert "Left out of round0.csv: 'guess'" in " ".join(dataset.reading.remarks)


def test_the_key_label_may_name_a_column_of_either_table_but_must_name_one():
    rows = "d,pub,\n7,café,\n007,pub,\n"
    assert_clean(read(f"id,trade,note\n{rows}", label="trade"))
    assert_clean(read(f"id,label,note\n{rows}", nodes=PARTLY.replace("label", "t"), label="t"))
    with pytest.raises(GspTuneError, match="has no column 'trde'"):
        read(f"id,label,note\n{rows}", nodes=PARTLY.replace("label", "trade"), label="trde")


def test_ids_whose_zeros_a_spreadsheet_removed_match_unless_that_is_ambiguous():
    dataset = read("id,label\n0,a\n10,b\n100,a\n", **PADDED)
    assert dataset.labels.tolist() == [0, -1, 1, 0]
    assert "Matched 2 ids of round0.csv without leading zeros." in dataset.reading.notes
    with pytest.raises(GspTuneError, match="row 2: '07' is not an id"):
        read("id,label\n07,pub\n")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["id,label\nd,pub\n\nz,pub\n"], r"round0.csv, row 4: 'z' is not an id in g/nodes.csv"),
        (["id,label\nd,pub\n,pub\n"], r"round0.csv, row 3: '' is not an id"),
        (["id,label\nd,pub\nd,bar\n"], r"row 3: 'd' is labelled 'bar' here, and 'pub' in row 2 of"),
        (["id,label\nc,a\n007,bar\n"], r"round0.csv, row 3: .* 'pub' in row 2 of g/nodes.csv"),
        (["id,label\nc,a\nd,b\n", "id,label\nd,a\n"], r"round1.csv, row 2: .* row 3 of round0"),
        (["d,pub\nc,bar\n"], "needs a header with the columns 'id' and 'label'"),
        (["id,label,known_label\nd,pub,\n"], "holds predictions"),
        (["id,label,split\nd,pub,train\nc,bar,test\n"], "'split' in round0.csv is a split"),
    ],
)
def test_a_file_that_cannot_be_right_stops_with_the_cause(files, message):
    with pytest.raises(GspTuneError, match=message):
        read(*files, nodes=PARTLY)


def test_a_column_that_repeats_labels_from_a_file_is_found():
    nodes = "id,copy\n" + "".join(f"{i},{'xy'[i % 2]}\n" for i in range(60))
    labels = "id,label\n" + "".join(f"{i},{'ab'[i % 2]}\n" for i in range(40))
    assert "'copy' repeats the label" in read(labels, nodes=nodes, edges="0,1\n").reading.objection


def test_graphs_take_labels_by_their_own_ids():
    tables = {"nodes": "id,graph\n1,g\n2,g\n3,h\n4,h\n", "edges": "1,2\n3,4\n"}
    dataset = read("graph,label\nh,a\ng,b\n", graphs="id,label\ng,\nh,\n", **tables)
    assert dataset.labels.tolist() == [1, 0]


def test_a_model_reads_its_files_of_labels_again_from_any_folder(monkeypatch):
    read("id,label\nd,pub\n7,café\n")
    spec = dataset_from(["g", "dataset.labels=round0.csv"], None)
    model = gsp_tune.fit(dataset=spec, method="propagate")
    labels = Path("round0.csv").resolve()
    monkeypatch.chdir("g")
    assert model.predict()["known_label"].fillna("").tolist() == ["", "café", "", "pub"]
    labels.unlink()
    with pytest.raises(GspTuneError, match=r"no longer at .*round0.csv"):
        model.predict()


def test_a_request_to_a_served_model_cannot_name_a_file_of_labels():
    tables = {"nodes": pd.DataFrame(), "edges": pd.DataFrame()}
    assert not may_name_a_path(tables | {"labels": pd.DataFrame()})
    assert may_name_a_path(tables | {"labels": "a.csv"})
    assert may_name_a_path(tables | {"labels": [pd.DataFrame(), "a.csv"]})
