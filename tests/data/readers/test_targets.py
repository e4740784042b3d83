"""What is no split, what is no class, and matrices that give the label away."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from gsp_tune.errors import GspTuneError
from tests.data.readers.reading import load, read, roles, under_old_rules, with_columns

N = 60
Y = np.arange(N) % 3
CHAIN = np.stack([np.arange(N - 1), np.arange(1, N)])
NOISE = np.random.default_rng(0).normal(size=(N, 4))
UNSUPPORTED = "Regression and multi-label targets are not supported"


@pytest.mark.parametrize("values", [["valid", ""], ["dev", ""], ["Valid", "dev"]])
def test_valid_and_dev_alone_are_a_feature_unless_the_header_says_split(values):
    dataset = with_columns(status=values * 30)
    assert (dataset.parts, roles(dataset)["status"]) == (None, "category")
    assert with_columns(schema=dataset.schema, status=values * 30).parts is None
    assert with_columns(subset=values * 30).parts is not None
    stored = under_old_rules(with_columns(size=Y).schema)
    assert with_columns(schema=stored, size=Y, status=values * 30).parts is not None


def test_dev_beside_test_stops_until_a_key_settles_it():
    team = ["dev", "test"] * 30
    with pytest.raises(GspTuneError, match=r"may be the split or a feature.*dataset\.split=team"):
        with_columns(team=team)
    assert with_columns({"split": "team"}, team=team).parts[:2].tolist() == [1, 2]
    assert with_columns({"categorical": "team"}, team=team).columns == ["team=dev", "team=test"]


@pytest.mark.parametrize(
    "labels",
    [
        [1.5, 2.25, 3.0, 4.5] * 15,
        ["1,5", "2,25", "3,0"] * 20,
        [*range(20, 45), *range(20, 45), *[""] * 10],
        [*range(1000, 13_000, 1000), *[""] * 48],
        ["pub", "inn", "pub;inn"] * 20,
        ["a|b", "b|c", "c|a"] * 20,
        ["['pub']", "['inn', 'bar']"] * 30,
    ],
)
def test_measurements_and_several_labels_are_no_classes_unless_a_key_says_so(labels):
    assert UNSUPPORTED in with_columns(label=labels).reading.objection
    assert not with_columns({"categorical": "label"}, label=labels).reading.objection


@pytest.mark.parametrize(
    "labels",
    [
        [*range(25), *range(25), *[""] * 10],
        [2019, 2020, 2021] * 20,
        ["Lyon, France", "Metz, France", "Monaco"] * 20,
        ["(0, 10]", "(10, 20]"] * 30,
    ],
)
def test_numbered_classes_and_names_with_commas_are_classes(labels):
    assert not with_columns(label=labels).reading.objection


def pyg(x, y=Y, **masks):
    tensors = {"x": x, "y": y, "edge_index": CHAIN, **masks}
    return Data(**{name: torch.tensor(array) for name, array in tensors.items()})


def test_arrays_of_measurements_or_of_several_labels_stop():
    for y in (NOISE[:, 0], np.ones((N, 3))):
        with pytest.raises(GspTuneError, match=UNSUPPORTED):
            load(pyg(NOISE, y))
    ages = 20 + np.arange(N) % 25
    assert UNSUPPORTED in load(pyg(NOISE, ages)).reading.objection
    assert not load({"data": pyg(NOISE, ages), "categorical": "y"}).reading.objection


def in_pyg(x, vouched):
    return load({"data": pyg(x), "numeric": ["x"] if vouched else []})


def in_npz(x, vouched):
    np.savez("g.npz", edge_index=CHAIN, feats=x, y=Y)
    return load({"data": "g.npz", "numeric": ["feats"] if vouched else []})


def in_matrix_file(x, vouched):
    sp.save_npz("x.npz", sp.csr_array(x))
    with_columns(label=Y)
    files = {"nodes": "g/nodes.csv", "edges": "g/edges.csv", "features": "x.npz"}
    return load(files | {"numeric": ["features"] if vouched else []})


def in_long_form(x, vouched):
    nodes = "id,label\n" + "".join(f"{i},{label}\n" for i, label in enumerate(Y))
    pairs = "".join(f"{i},f{j},{x[i, j]}\n" for i, j in zip(*x.nonzero(), strict=True))
    files = {"nodes": nodes, "edges": "0,1\n1,2\n", "features": f"id,feature,value\n{pairs}"}
    return read(**files, numeric=["features"] if vouched else [])


def in_vectors(x, vouched):
    return with_columns(
        {"numeric": ["v"] if vouched else []}, label=Y, v=list(map(str, x.tolist()))
    )


@pytest.mark.parametrize("leak", [Y, np.eye(3)[Y], np.eye(3)[Y] * NOISE[:, :1]])
@pytest.mark.parametrize("form", [in_pyg, in_npz, in_matrix_file, in_long_form, in_vectors])
def test_a_matrix_that_gives_the_label_away_stops_until_it_is_vouched_for(form, leak):
    assert "repeats the label" in form(np.c_[NOISE, leak], False).reading.objection
    assert not form(np.c_[NOISE, leak], True).reading.objection
    assert not form(np.c_[NOISE, NOISE[:, 0] + Y], False).reading.objection


def test_the_check_of_a_matrix_reads_no_test_label():
    tested = np.arange(N) >= 3
    assert not load(pyg(np.c_[NOISE, Y], test_mask=tested)).reading.objection
    assert "'column 5'" in load(pyg(np.c_[NOISE, Y], test_mask=~tested)).reading.objection
