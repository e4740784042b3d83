"""What each column becomes: labels, splits, features, or nothing."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gsp_tune.data.graph import TEST
from gsp_tune.data.splits import make_splits
from gsp_tune.errors import GspTuneError
from tests.data.readers.reading import dense, load, read, roles, with_columns

N = 60
RNG = np.random.default_rng(0)
CLASS = np.arange(N) % 3
WORDS = np.array(["ash", "elm", "oak"])[CLASS]
HALF = np.where(np.arange(N) < 36, WORDS, "")
PART = np.repeat(["train", "val", "test"], 20)


def splits_of(dataset):
    return make_splits(dataset, "all", 2, 0)


@pytest.mark.parametrize("marker", ["NULL", "\\N", "nan", "#N/A", "?"])
def test_a_databases_null_is_unlabelled_and_said(marker):
    dataset = with_columns(label=np.where(HALF == "", marker, HALF))
    assert dataset.classes == ["ash", "elm", "oak"] and marker in dataset.reading.remarks[0]


@pytest.mark.parametrize("marker", ["NA", "-1", "-1.0", "Unknown", "none"])
def test_a_marker_that_may_be_a_class_stops_until_a_key_says_which(marker):
    label = np.where(HALF == "", marker, HALF)
    with pytest.raises(GspTuneError, match=f"'{marker}', which may mean unknown.*unlabelled"):
        splits_of(with_columns(label=label))
    key = -1 if marker.startswith("-") else marker.lower()
    assert len(splits_of(with_columns({"unlabelled": key}, label=label)).pool) == 36
    assert splits_of(with_columns({"unlabelled": []}, label=label)).n_classes == 4


def test_a_whole_number_is_one_class_however_it_is_spelt():
    assert with_columns(label=["1", "1.0", "2.00", "1.1", "1.10"] * 4).classes == [
        *("1", "1.1", "1.10", "2")
    ]
    assert with_columns(label=["0.0", "1.0", ""] * 4).classes == ["0.0", "1.0"]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ([f"Shop {i}" for i in range(N)], "not classes.*dataset.label"),
        ([*RNG.random(25).round(4), *[""] * 500], "not classes.*dataset.label"),
        (["café", "Café", "bar"] * 4, "differ only in case"),
    ],
)
def test_what_is_no_column_of_classes_stops_training_but_not_reading(label, message):
    dataset = with_columns(label=label)
    with pytest.raises(GspTuneError, match=message):
        splits_of(dataset)


def test_one_label_for_each_of_many_classes_is_welcome():
    label = [f"class {i}" for i in range(40)] + [""] * 1000
    assert splits_of(with_columns(label=label)).n_classes == 40


@pytest.mark.parametrize(
    "columns",
    [
        {"copy": WORDS},
        {"copy": CLASS * 10 + 5},
        {"copy": np.where(HALF == "", "", np.char.add(WORDS, (np.arange(N) % 2).astype(str)))},
        {"is_ash": CLASS == 0, "is_elm": CLASS == 1},
    ],
    ids=["same", "recoded", "finer and blank where unknown", "one-hot"],
)
def test_a_column_that_gives_the_label_away_stops_until_it_is_ignored(columns):
    with pytest.raises(GspTuneError, match=f"'{next(iter(columns))}'.*dataset.ignore"):
        splits_of(with_columns(label=HALF, size=RNG.random(N), **columns))
    dataset = with_columns({"ignore": list(columns)}, label=HALF, size=RNG.random(N), **columns)
    assert splits_of(dataset).n_classes == 3 and dataset.columns == ["size"]


def test_a_column_that_is_filled_for_one_of_two_classes_gives_it_away():
    label, amount = np.where(CLASS == 0, "fraud", "fine"), np.where(CLASS, np.nan, RNG.random(N))
    assert (
        "'amount' repeats the label" in with_columns(label=label, amount=amount).reading.objection
    )


def test_a_telling_feature_is_no_leak_and_nor_is_a_match_by_luck():
    finer = [f"area {i % 12}" for i in range(N)]
    assert not with_columns(label=HALF, area=finer, size=CLASS + RNG.random(N)).reading.objection
    one_shot = [*WORDS[:3], *[""] * (N - 3)]
    assert not with_columns(label=one_shot, size=RNG.random(N), kind=CLASS).reading.objection
    assert with_columns(label=one_shot, copy=WORDS).reading.objection
    assert not with_columns({"categorical": "copy"}, label=HALF, copy=WORDS).reading.objection


def test_a_few_graphs_are_few_labels_however_many_their_nodes():
    nodes = "graph,id,heat\n" + "".join(f"{i % 2},{i},0.{i % 2 + 1}\n" for i in range(N))
    assert not read(nodes=nodes, edges="0,2\n", graphs="id,label\n0,a\n1,b\n").reading.objection


@given(st.integers(0, 999), st.integers(2, 4), st.integers(1, 8))
def test_random_columns_are_not_taken_for_leaks(seed, classes, shots):
    rng = np.random.default_rng(seed)
    label = [f"c{i % classes}" if i < classes * shots else "" for i in range(N)]
    columns = {f"w{i}": rng.integers(2 + i % 3, size=N) for i in range(30)}
    edges = pd.DataFrame({"source": [0], "target": [1]})
    nodes = pd.DataFrame({"id": range(N), "label": label} | columns)
    assert not load({"nodes": nodes, "edges": edges}).reading.objection


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("account", RNG.integers(10**11, 10**12, N), "left out"),
        ("row", RNG.permutation(N) + 100, "left out"),
        ("customerId", RNG.choice(5000, N, replace=False), "left out"),
        ("area", RNG.choice([10115, 80331, 50667, 20095], N), "code"),
        ("area", RNG.choice(["01067", "04109", "9111"], N), "code"),
        ("zip_code", RNG.choice([1012, 3011, 9711, np.nan], N), "code"),
        ("income", RNG.integers(10_000, 99_999, N), "number"),
        ("salary", RNG.choice([30_000, 45_000, 60_000], N), "number"),
        ("year", RNG.integers(2015, 2021, N), "number"),
        ("paid", RNG.integers(1, 9, N), "number"),
        ("rooms", RNG.choice(["1", "2", "3", "4+"], N), "category"),
        ("opened", [f"{1 + i % 28:02}.{1 + i % 11:02}.2021" for i in range(N)], "date"),
        ("phone", [f"030 {1000 + 7 * i} 55{i}" for i in range(N)], "left out"),
        ("embedding", [f"{a:.2f},{b:.2f}" for a, b in RNG.random((N, 2))], "vector"),
        ("bits", [str(row) for row in RNG.integers(2, size=(N, 5))], "vector"),
        ("tags", [str(RNG.choice(9, 1 + i % 3, replace=False).tolist()) for i in range(N)], "set"),
    ],
)
def test_a_columns_role_follows_from_its_name_and_values(name, values, role):
    dataset = with_columns(**{name: values})
    assert roles(dataset)[name] == role
    assert (name in " ".join(dataset.reading.remarks)) == (role == "left out")


def test_a_category_is_the_same_in_any_case_and_width_and_with_a_full_stop():
    dataset = with_columns(area=["north", "North.", "ｎｏｒｔｈ", "U.S."] * 4)
    assert dataset.columns == ["area=north", "area=u.s."]
    assert dense(dataset).sum(0).tolist() == [12, 4]


def test_keys_overrule_a_role():
    columns = {"staff": [1, 2, 5] * 4, "stamp": 1_700_000_001 + 977 * np.arange(12)}
    dataset = with_columns({"categorical": "Staff", "numeric": ["stamp"]}, **columns)
    assert dataset.columns == ["staff=1", "staff=2", "staff=5", "stamp"]


def test_a_single_slip_does_not_turn_numbers_into_categories():
    with pytest.raises(GspTuneError, match=r"'five' in the numeric.*dataset.categorical"):
        with_columns(staff=["five", *RNG.integers(1, 5, N)])


@pytest.mark.parametrize("kind", ["cell", "lists", "parquet", "json", "records", "wide"])
def test_vectors_come_in_many_forms(kind):
    x = (RNG.random((6, 3)) - 0.5).round(3)
    nodes, keys = pd.DataFrame({"id": list("abcdef")}), {}
    backwards = list(zip(nodes["id"], x.tolist(), strict=True))[::-1]
    if kind in ("json", "records"):
        shaped = (lambda row: dict(zip("pqr", row, strict=True))) if kind == "records" else list
        Path("x.json").write_text(json.dumps({name: shaped(row) for name, row in backwards}))
        keys = {"features": "x.json"}
    elif kind == "wide":
        keys = {"features": pd.DataFrame([[n, *row] for n, row in backwards], columns=[*"npqr"])}
    else:
        nodes["x"] = [" ".join(map(str, row)) for row in x] if kind == "cell" else list(x)
    if kind == "parquet":
        nodes.to_parquet(nodes := "nodes.parquet")
    edges = pd.DataFrame({"source": ["a"], "target": ["b"]})
    assert dense(load({"nodes": nodes, "edges": edges} | keys)) == pytest.approx(x)


@pytest.mark.parametrize(
    "lists", [[[7, 30], [30], []], [["7", "30"], ["30"], None], [["b", "a"], ["a"], []]]
)
def test_json_may_list_the_features_that_each_node_has(lists):
    read(nodes="id\na\nb\nc\n", edges="a,b\n")
    Path("g/features.json").write_text(json.dumps(dict(zip("abc", lists, strict=True))))
    assert dense(load("g")).tolist() == [[1, 1], [1, 0], [0, 0]]


def test_a_vector_of_another_length_is_named():
    with pytest.raises(GspTuneError, match="row 4: the vector in 'x' has 2 numbers, not 3"):
        with_columns(x=["[0.1, 0.2, 0.3]"] * 2 + ["[0.1, 0.2]"])


def test_a_long_form_row_that_repeats_is_read_once():
    dataset = read(nodes="id\na\nb\n", edges="a,b\n", features="a,w,2\nb,w,1\na,w,2.0\nb,v,3\n")
    assert dense(dataset).tolist() == [[0, 2], [3, 1]] and "1 repeated" in dataset.reading.notes[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"Set": PART},
        {f"{part}_mask": part == PART for part in ("train", "val", "test")},
        {"valid_mask": (PART == "val") * 1, "isTest": np.where(PART == "test", "yes", "")},
        {part: part == PART for part in ("train", "val", "test")},
        {f"{p}_mask_{i}": p == np.roll(PART, 20 * i) for p in ("val", "test") for i in (1, 0)},
    ],
)
def test_a_split_is_obeyed_however_its_columns_are_named(columns):
    dataset = with_columns(label=WORDS, size=RNG.random(N), **columns)
    splits = splits_of(dataset)
    assert (splits.train[0].tolist(), splits.test.tolist()) == ([*range(20)], [*range(40, 60)])
    assert splits.val[0].tolist() == [*range(20, 40)] and dataset.columns == ["size"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"train_mask": PART != "val", "test_mask": PART == "test"}, "share 20 of the rows"),
        ({"test": PART == "test"}, "may be a part of the split, or a feature"),
        ({"set": np.where(PART == "val", "spare", PART)}, "row 22: the split is 'spare'"),
        ({"a": PART, "b": PART[::-1]}, "several splits.*dataset.split"),
        ({"test_mask": np.where(PART == "test", "maybe", "")}, "row 42: 'maybe'"),
    ],
)
def test_a_doubtful_split_stops(columns, message):
    with pytest.raises(GspTuneError, match=message):
        with_columns(label=WORDS, **columns)


def test_labels_in_no_mask_are_not_used_and_that_is_said():
    dataset = with_columns(label=WORDS, train_mask=PART == "train", test_mask=PART == "test")
    assert len(splits_of(dataset).pool) == 20 and "20 labels in no part" in dataset.reading.notes[0]


def test_a_class_that_no_training_row_has_changes_no_training():
    label = WORDS.astype(object)
    plain = splits_of(with_columns(label=label, split=PART))
    label[59], label[30] = "alder", "birch"
    dataset = with_columns(label=label, split=PART)
    splits = splits_of(dataset)
    assert dataset.classes[3:] == ["birch", "alder"] and dataset.parts[59] == TEST
    assert np.array_equal(splits.labels[:20], plain.labels[:20])
    assert (splits.n_classes, splits.for_refit().n_classes) == (3, 4)
    assert dataset.learnable_classes == ["ash", "elm", "oak", "birch"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"price": ""}, "'price' is empty"),
        ({"area": "N"}, "'area' has only values that the model has not seen, such as 'n'"),
        ({"price": 100 * (10 + np.arange(N) / 7)}, "'price' is in another unit"),
        ({"price": (10 + np.arange(N) / 7) / 100}, "'price' is in another unit"),
    ],
)
def test_a_model_refuses_a_column_that_it_cannot_use_unless_told_to_ignore_it(change, message):
    columns = {"price": 10 + np.arange(N) / 7, "area": ["north", "south"] * 30}
    schema = with_columns(**columns).schema
    with pytest.raises(GspTuneError, match=f"{message}.*dataset.ignore"):
        with_columns(None, schema, **columns | change)
    dataset = with_columns({"ignore": list(change)}, schema, **columns | change)
    assert dataset.schema["features"] == schema["features"]
    ignored = dense(dataset)[:, [name.startswith(*change) for name in dataset.columns]]
    assert ignored == pytest.approx(0, abs=1e-6)


def test_a_class_with_nearly_all_labels_makes_no_column_a_leak():
    labels = np.where(np.arange(500) < 10, "fraud", "fine")
    amounts = np.random.default_rng(0).normal(size=500)
    assert not with_columns(label=labels, amount=amounts).reading.objection
    assert (
        "repeats the label" in with_columns(label=labels, flag=labels == "fraud").reading.objection
    )
