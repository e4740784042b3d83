"""Which items are suggested, and the way from the file back to labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans

import gsp_tune
from gsp_tune.data.features import unit_rows
from gsp_tune.data.graph import UNLABELLED, Dataset, Graph, adjacency_of
from gsp_tune.data.load import load_dataset
from gsp_tune.data.splits import make_splits
from gsp_tune.errors import GspTuneError
from gsp_tune.labelling.covering import cover
from gsp_tune.labelling.suggestions import suggestions_for
from tests.helpers import graph_dataset, node_dataset, run_here, tables_of, write_graph
from tests.labelling.graphs import QUICK, filled, hiding, truth_of, written

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def clusters(count=5):
    rng = np.random.default_rng(0)
    members = np.arange(200) % count
    return unit_rows(np.eye(8)[members] + rng.normal(0, 0.1, (200, 8))), members


def test_without_labels_the_picks_are_those_nearest_to_scikit_learns_centres():
    rows, _ = clusters()
    picked = cover(rows, rows[:0], 5, np.ones(200), np.random.default_rng(0))
    nearest = KMeans(5, n_init=5, random_state=0).fit_transform(rows).argmin(0)
    assert set(picked.picks) == set(nearest) and picked.shares == pytest.approx([0.2] * 5)


def test_picks_go_where_no_label_is_and_then_where_the_doubt_is():
    (rows, members), rng = clusters(), np.random.default_rng(0)
    assert set(members[cover(rows, rows[:3], 2, np.ones(200), rng).picks]) == {3, 4}
    doubt = np.where(members == 4, 1, 0.01)
    assert members[cover(rows, rows[:3], 1, doubt, rng).picks] == [4]


@pytest.mark.parametrize(("make", "count"), [(node_dataset, 3), (graph_dataset, 5)])
def test_a_few_picks_find_every_class(make, count):
    # Random picks would pass this once in 2,000 times for nodes, and once in ten for graphs.
    for seed in range(5):
        data = make(seed=seed)
        picks = suggestions_for(hiding(data), count, 0, None, seed)
        assert set(data.labels[[pick.item for pick in picks]]) == {0, 1, 2}


@pytest.mark.parametrize("has_model", [False, True])
def test_it_looks_for_the_class_that_has_no_label(has_model):
    folder = written([0, 1, 3, 4, 6, 7])
    source = gsp_tune.fit(QUICK, dataset=folder) if has_model else folder
    first = gsp_tune.suggest(source, 2).iloc[0]
    assert truth_of([first["id"]]) == ["c"] and first["guess"] in ("a", "b")
    assert "new class" in first["reason"]


@given(st.integers(0, 10**6), st.integers(2, 12))
def test_on_any_small_graph_it_suggests_distinct_free_items(seed, n):
    rng = np.random.default_rng(seed)
    features = rng.integers(2, size=(n, rng.integers(1, 4))).astype(np.float32) * rng.integers(2)
    graph = Graph(
        features.astype(np.float32), adjacency_of(*rng.integers(n, size=(2, rng.integers(n))), n)
    )
    labels, parts = rng.integers(-1, 2, n), rng.integers(-1, 3, n)
    labels[0], parts[0] = UNLABELLED, 0
    free = np.flatnonzero((labels == UNLABELLED) & (parts <= 0))
    count = rng.integers(1, len(free) + 1)
    data = Dataset("g", graph, labels, ["a", "b"], parts=parts)
    items = [pick.item for pick in suggestions_for(data, count, rng.integers(count), None, 0)]
    assert len(set(items)) == count and set(items) <= set(free)


def test_the_order_of_rows_and_the_test_sets_labels_change_nothing():
    tables = tables_of(hiding(node_dataset(), range(30)))
    nodes = tables["nodes"].assign(split=np.where(np.arange(90) // 10 == 2, "test", ""))
    other = nodes.assign(label=nodes["label"].mask(nodes["split"] == "test", "a"))
    first, second = (
        gsp_tune.suggest(tables | {"nodes": table}, 6, random=2)
        for table in (nodes, other.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first, second)
    assert list(first["origin"]) == ["chosen"] * 4 + ["random"] * 2
    assert [bool(guess) for guess in first["guess"]] == [True] * 4 + [False] * 2


@pytest.mark.parametrize(
    ("n", "random", "message"),
    [
        (0, 0, "Ask for 1 to"),
        (10**9, 0, "Ask for 1 to"),
        (3, 4, "no more random"),
        (91, 0, "has 90"),
    ],
)
def test_a_count_that_cannot_be_met_is_refused(n, random, message):
    with pytest.raises(GspTuneError, match=message):
        gsp_tune.suggest(written(), n, random=random)


AWKWARD = ["007", "7", "1.10", "1.1", "=1+1", "3-4", "123456789012345678", "café", "a,b"]


def as_a_spreadsheet_reads(cell):
    try:
        return f"{float(cell):.6G}"
    except ValueError:
        return cell


@pytest.mark.parametrize("saved_as", ["csv", "semicolons", "cp1252", "xlsx"])
def test_a_filled_in_file_gives_each_id_its_label_however_it_is_saved(saved_as, workspace):
    nodes = pd.DataFrame({"id": AWKWARD, "reason": "=2+2", "size": range(9), "score_x": 1})
    write_graph(
        Path("g"),
        tables={"nodes": nodes, "edges": pd.DataFrame({"source": ["7"], "target": ["007"]})},
    )
    path = "todo.xlsx" if saved_as == "xlsx" else "todo.csv"
    assert run_here("suggest", "g", "-n", 9, "--random", 1, "--to", path).returncode == 0
    sheet = (pd.read_excel if saved_as == "xlsx" else pd.read_csv)(path, dtype=str)
    assert list(sheet)[:6] == ["id", "label", "guess", "origin", "reason", "its reason"]
    assert set(sheet["its reason"]) == {"=2+2" if saved_as == "xlsx" else "'=2+2"}

    sheet["label"] = ["é" if int(size) % 2 else "x" for size in sheet["size"]]
    keys = {}
    if saved_as == "xlsx":
        import openpyxl

        book = openpyxl.load_workbook(path)
        for row, label in enumerate(sheet["label"], 2):
            book.active.cell(row, 2, label)
        book.save(path)
    else:
        sheet["id"] = sheet["id"].map(as_a_spreadsheet_reads)
        encoding = "cp1252" if saved_as == "cp1252" else "utf-8-sig"
        sheet.to_csv(path, sep="," if saved_as == "csv" else ";", index=False, encoding=encoding)
    if saved_as == "cp1252":
        with pytest.raises(GspTuneError, match=r"set dataset\.labels_encoding"):
            gsp_tune.inspect("g", labels=path)
        keys = {"labels_encoding": "cp1252"}
    data = load_dataset({"data": "g", "labels": path} | keys, workspace)
    assert [data.classes[label] for label in data.labels] == list("xéxéxéxéx")
    assert data.chosen.sum() == 8

    again = run_here("suggest", "g", "-n", 9, "--to", path)
    assert again.returncode == 2 and "may hold work" in again.stderr


def test_arrays_take_suggested_labels_beside_their_own_split(workspace):
    data = node_dataset()
    masks = {"train_mask": np.arange(90) < 3, "test_mask": np.arange(90) >= 60}
    edges = np.array(data.graph.adjacency.nonzero())
    np.savez("g.npz", x=data.graph.features.toarray(), edge_index=edges, y=data.labels, **masks)
    sheet = gsp_tune.suggest("g.npz", 5)
    items = sheet["id"].astype(int)
    assert items.between(3, 59).all()
    read = load_dataset({"data": "g.npz", "labels": sheet.assign(label=items % 3)}, workspace)
    splits = make_splits(read, "all", 5, 0)
    assert set(splits.pool) == {0, 1, 2, *items} and list(splits.test) == list(range(60, 90))
    assert set(np.flatnonzero(splits.chosen)) == set(items)


def test_a_graph_is_shown_by_its_size_and_its_nodes_commonest_features():
    tables = tables_of(hiding(graph_dataset()))
    row = gsp_tune.suggest(tables, 1).iloc[0]
    nodes = tables["nodes"][tables["nodes"]["graph"] == row["id"]]
    means = nodes.filter(like="w0").mean()
    assert row["size"] == f"{len(nodes)} nodes"
    assert means[row["strongest features"].split(", ")[0]] == means.max()


def test_a_chosen_label_is_never_sealed():
    data = replace(node_dataset(1200), chosen=np.arange(1200) % 2 == 0)
    sealed = make_splits(data, "all", 5, 0, by_id=True).test
    assert 90 < len(sealed) < 150 and not data.chosen[sealed].any()


def test_labels_that_a_sweep_may_seal_do_not_guide_the_choice():
    data = hiding(node_dataset(600), range(500))
    shuffled = replace(data, labels=np.r_[data.labels[:500][::-1], data.labels[500:]])
    assert suggestions_for(data, 5, 0, None, 0) == suggestions_for(shuffled, 5, 0, None, 0)


def test_only_labels_that_were_not_chosen_judge_the_model():
    folder = written()
    chosen = filled(gsp_tune.suggest(folder, 30))
    assert gsp_tune.fit(QUICK, dataset={"data": folder, "labels": chosen}).estimate is None
    assert (
        gsp_tune.fit(
            QUICK, dataset={"data": folder, "labels": chosen[["id", "label"]]}
        ).estimate.value
        > 0.8
    )

    # These are all wrong, and the many chosen ones that are right must not hide that.
    drawn = gsp_tune.suggest(folder, 12, random=12, labels=chosen)
    wrong = drawn.assign(
        label=[{"a": "b", "b": "c", "c": "a"}[name] for name in truth_of(drawn["id"])]
    )
    estimate = gsp_tune.fit(QUICK, dataset={"data": folder, "labels": [chosen, wrong]}).estimate
    assert estimate.n_sampled == 12 and not estimate.beats_chance
    assert "by 12 labels that were not chosen" in estimate.sentences("node")[0]
