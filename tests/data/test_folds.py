"""A dataset's own splits, and the key `fold`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

import gsp_tune
from gsp_tune.config.catalog import PUBLISHED, Counts
from gsp_tune.data.folds import in_fold
from gsp_tune.data.graph import PARTS, Dataset
from gsp_tune.data.load import load_dataset
from gsp_tune.data.splits import make_splits
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.fitting import refitted
from tests.data.readers.reading import load, with_columns
from tests.search.test_plan import plan

N = 24
Y, EDGES = np.arange(N) % 2, np.c_[np.arange(N - 1), np.arange(1, N)]
# Each of 12 folds leaves out other nodes, which the next one tests.
PART = np.array(
    [np.roll(np.repeat([0, 1, 2, -1], [12, 4, 4, 4]), 4 * i + i // 6) for i in range(12)]
)
MASKS = {name: part == PART for part, name in enumerate(PARTS)}


def npz(name="g.npz", **changes):
    arrays = {f"{part}_masks": masks for part, masks in MASKS.items()}
    np.savez(name, **{"node_labels": Y, "edges": EDGES, **arrays, **changes})
    return name


def pyg(masks):
    tensors = {name: torch.tensor(own) for name, own in masks.items()}
    return load(Data(edge_index=torch.tensor(EDGES.T), y=torch.tensor(Y), num_nodes=N, **tensors))


def numbered(form):
    return {form.format(p, i + 1): m for p, masks in MASKS.items() for i, m in enumerate(masks)}


FORMS = {
    "npz": lambda: load(npz()),
    "PyG": lambda: pyg({f"{part}_mask": masks.T for part, masks in MASKS.items()}),
    "indices": lambda: pyg({f"{p}_idx": m.nonzero()[1].reshape(12, -1) for p, m in MASKS.items()}),
    "numbered arrays": lambda: pyg(numbered("{}_mask_{}")),
    **{
        form: lambda form=form: with_columns(label=Y, **numbered(form))
        for form in ("{}_mask_{}", "{}_{}", "fold{1}_{0}")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_each_fold_has_its_own_parts_and_seals_its_own_test_labels(form):
    dataset = Dataset.from_bundle(FORMS[form]().bundle())
    assert dataset.n_folds == 12 and dataset.parts.tolist() == PART[0].tolist()
    assert dataset.columns[0] == "log degree"
    for fold, parts in enumerate(PART):
        splits = make_splits(own := in_fold(dataset, fold), "all", 1, 0)
        for part, items in enumerate((splits.train[0], splits.val[0], splits.test)):
            assert items.tolist() == np.flatnonzero(parts == part).tolist()
            assert own.labels[items].tolist() == Y[items].tolist()
        assert (splits.labels[(parts == 2) | (parts < 0)] == -1).all()


def test_a_mask_without_a_number_is_common_to_all_folds():
    train, test = np.eye(3, dtype=bool)[np.arange(N) % 3].T[:2], np.arange(N) % 3 == 2
    table = with_columns(label=Y, train_mask_0=train[0], train_mask_1=train[1], test_mask=test)
    for dataset in (table, pyg({"train_mask": train.T, "test_mask": test})):
        assert dataset.folds.parts[:, :3].tolist() == [[0, -1, 2], [-1, 0, 2]]
    assert with_columns(label=Y, test_1=1 * test, test_2=1 - test).columns == ["test_1", "test_2"]


def test_masks_that_make_no_folds_stop():
    with pytest.raises(
        GspTuneError, match="differ in their splits: 'train_masks' 12, 'val_masks' 3"
    ):
        load(npz(val_masks=MASKS["val"][:3]))
    with pytest.raises(GspTuneError, match="fold 1: 'train_masks' and 'test_masks' share 4"):
        load(npz(test_masks=MASKS["test"][[0, 3, *range(2, 12)]]))


def test_each_means_every_fold_of_each_dataset_and_all_of_its_labels():
    cells = plan(dataset={"each": ["Cora", "Texas", npz()]}, fold="each").cells
    names = [
        f"dataset={n},fold={i}"
        for n, k in (("Cora", 1), ("Texas", 10), ("g.npz", 12))
        for i in range(k)
    ]
    assert [cell.name for cell in cells] == names
    assert {cell.default.shots for cell in cells} == {"all"}
    assert "fold" not in plan(dataset="Cora").cells[0].default.values


@pytest.mark.parametrize(
    ("dataset", "fold", "message"),
    [
        ("Photo", "each", "Photo has no split of its own"),
        ("Cora", 1, "no fold 1: Cora has one split"),
        ("Texas", {"each": [9, 10]}, "no fold 10: Texas has the folds 0 to 9"),
        ("Texas", {"choice": [0, 1]}, "would read sealed labels"),
    ],
)
def test_a_fold_that_is_not_there_or_is_searched_is_refused(dataset, fold, message):
    with pytest.raises(GspTuneError, match=message):
        plan(dataset=dataset, fold=fold)


def test_later_folds_count_in_the_fingerprint_only_where_fold_is_set():
    order = [0, 2, 1, *range(3, 12)]
    both = npz(), npz("h.npz", **{f"{part}_masks": masks[order] for part, masks in MASKS.items()})
    assert len({plan(dataset=name).fingerprint for name in both}) == 1
    assert len({plan(dataset=name, fold=f).fingerprint for name in both for f in (1, "each")}) == 4


@pytest.mark.parametrize("name", ["Roman-empire", "Actor"])
def test_a_benchmark_keeps_its_public_splits_for_fold(name, workspace, monkeypatch):
    masks = {part: own[:10] for part, own in MASKS.items()}
    if name == "Actor":
        (raw := Path("data/Actor/raw")).mkdir(parents=True)
        rows = "".join(f"{i}\t0,{i % 3}\t{y}\n" for i, y in enumerate(Y))
        (raw / "out1_node_feature_label.txt").write_text(f"header\n{rows}")
        np.savetxt(
            raw / "out1_graph_edges.txt", np.r_[EDGES, EDGES[:, ::-1]], "%d", "\t", header="h"
        )
        for i in range(10):
            own = {f"{part}_mask": masks[part][i] for part in PARTS}
            np.savez(raw / f"film_split_0.6_0.2_{i}.npz", **own)
    else:
        (raw := Path("data/roman_empire/raw")).mkdir(parents=True)
        own = {f"{part}_masks": masks[part] for part in PARTS}
        npz(raw / "roman_empire.npz", node_features=np.ones((N, 3)), **own)
    monkeypatch.setitem(PUBLISHED, name, Counts(N, 2 * len(EDGES), 3, 2))
    workspace = replace(workspace, shared_data=Path("data").resolve())
    dataset = load_dataset(name, workspace)
    assert dataset.parts is None and dataset.labels.tolist() == Y.tolist()
    (cache,) = workspace.root.glob("cache/datasets/*")
    replace(dataset, folds=None).bundle().write(cache)  # As an earlier release cached it.
    assert load_dataset(name, workspace).folds.parts.tolist() == PART[:10].tolist()


def test_a_folder_of_ones_own_goes_before_a_benchmark_of_its_name():
    Path("questions").mkdir()
    assert plan(dataset="questions").cells[0].default.dataset == "Questions"
    npz("questions/graph.npz")
    assert plan(dataset="questions").cells[0].default.dataset == str(Path("questions").resolve())


def test_a_model_of_a_fold_is_refitted_on_that_fold():
    model = gsp_tune.fit(dataset=npz(), method="propagate", fold=2, splits=1)
    flipped = npz("h.npz", node_labels=np.where(PART[2] == 2, 1 - Y, Y))
    again, _ = refitted(model, model.read_data(flipped), flipped, "accuracy")
    assert again.predict("g.npz").equals(model.predict("g.npz"))
