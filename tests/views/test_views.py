"""Views, the prototype head and its refinement."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler, normalize
from torch_geometric.nn import APPNP, global_add_pool, global_mean_pool

from gsp_tune.config.registry import METHODS
from gsp_tune.data.graph import UNLABELLED
from gsp_tune.data.splits import make_splits
from gsp_tune.heads.prototypes import soft_k_means
from gsp_tune.models import field as fields
from gsp_tune.training import loop
from gsp_tune.training.scoring import fields_for
from tests.helpers import config_of, graph_dataset, learner, node_dataset, trained

NODES, GRAPHS = node_dataset(), graph_dataset()
MIXED = [(NODES, "raw+smoothed+encoded"), (GRAPHS, "raw+smoothed+encoded+size")]


def untrained(dataset=NODES, **keys):
    return learner(dataset, head="prototypes", **keys)


@torch.no_grad()
def embedded(made):
    model, reader = made.models[0].eval(), made.problem.cutter
    everything = np.arange(reader.graph.n_items)
    return torch.cat([model(f) for f in fields_for(model, reader, everything)]).numpy()


def projected(made):
    return made.problem.cutter.graph.features @ made.problem.projection


def assert_same_shape(ours, reference, tolerance=1e-3):
    """Equal up to a rotation, once the rows are of length one."""
    assert pdist(normalize(ours)) == pytest.approx(pdist(normalize(reference)), abs=tolerance)


def test_without_whitening_the_raw_view_is_pca_of_the_unit_rows():
    made = untrained(views="raw", components=8)
    assert_same_shape(embedded(made), PCA(8).fit_transform(normalize(projected(made))))


def test_full_whitening_is_whitened_pca_but_for_the_floor():
    made = untrained(views="raw", components=8, whitening=1)
    reference = PCA(8, whiten=True).fit_transform(normalize(projected(made)))
    assert_same_shape(embedded(made), reference, tolerance=5e-3)


@pytest.mark.parametrize("hops", [1, 10])
def test_the_smoothed_view_is_appnp(hops):
    made = untrained(views="smoothed", hops=hops)
    edges = torch.tensor(np.stack(NODES.graph.adjacency.nonzero())).long()
    z = normalize(APPNP(hops, 0.1)(torch.tensor(normalize(projected(made))), edges).numpy())
    assert_same_shape(embedded(made), z - z.mean(0))


@pytest.mark.parametrize(
    ("pooling", "pool"), [("mean", global_mean_pool), ("sum", global_add_pool)]
)
def test_graphs_are_pooled_as_pyg_pools_them(pooling, pool):
    made = untrained(GRAPHS, views="raw", pooling=pooling)
    owner = torch.arange(45).repeat_interleave(torch.tensor(np.diff(GRAPHS.graph.offsets)))
    z = pool(torch.tensor(projected(made)), owner).numpy()
    assert_same_shape(embedded(made), z - z.mean(0))


def test_the_raw_view_has_half_the_weight_of_the_standardised_size_view():
    made, graph = untrained(GRAPHS, views="raw+size"), GRAPHS.graph
    parts = [slice(*ends) for ends in zip(graph.offsets, graph.offsets[1:], strict=False)]
    raw = np.stack([projected(made)[part].mean(0) for part in parts])
    raw -= raw.mean(0)
    nodes, edges = np.diff(graph.offsets), np.array([graph.adjacency[part].nnz for part in parts])
    size = StandardScaler().fit_transform(np.c_[np.log(nodes), np.log1p(edges), edges / nodes])
    assert_same_shape(
        embedded(made), np.c_[raw / np.linalg.norm(raw) / 2, size / np.linalg.norm(size)]
    )


def test_a_view_that_is_the_same_for_every_item_adds_nothing():
    alike = replace(GRAPHS.graph, features=np.full((GRAPHS.graph.n_nodes, 3), 0.3, np.float32))
    dataset = replace(GRAPHS, graph=alike)
    with_it, without = (untrained(dataset, views=v, whitening=1) for v in ("raw+size", "size"))
    assert_same_shape(embedded(with_it), embedded(without))
    alone = trained(dataset, head="prototypes", views="raw", whitening=1)
    assert np.isfinite(alone.probabilities(np.arange(45))).all()


def test_the_head_starts_at_the_class_means():
    made = untrained(views="smoothed", shots=3, refinements=0)
    z, shots = embedded(made), made.problem.splits.train[0]
    means = normalize([z[shots[NODES.labels[shots] == c]].mean(0) for c in range(3)])
    assert pytest.approx(means, abs=1e-5) == made.weights(0)["head.weight"].T


def test_refinement_finds_the_clusters_unless_the_anchors_are_trusted():
    rng, centres = np.random.default_rng(0), np.eye(3, 8)
    z = normalize(np.repeat(centres, 200, 0) + 0.15 * rng.normal(size=(600, 8)))
    anchors = 10 * normalize(centres + 0.3 * rng.normal(size=(3, 8)))
    assert np.abs(anchors / 10 - centres).max() > 0.3
    assert soft_k_means(z, anchors, 0, 10) / 10 == pytest.approx(centres, abs=0.05)
    assert soft_k_means(z, anchors, 1e6, 10) == pytest.approx(anchors, abs=1e-4)


def test_refinement_helps_one_shot_on_planted_classes():
    keys = {"head": "prototypes", "views": "smoothed", "hops": 1, "splits": 20, "epochs": 1}
    before, after = (
        np.mean(trained(node_dataset(300), refinements=n, **keys).validate()["accuracy"])
        for n in (0, 10)
    )
    assert after > before + 0.03


@pytest.mark.parametrize(("dataset", "views"), MIXED)
def test_validation_labels_do_not_train(dataset, views):
    splits = make_splits(dataset, 1, 1, 0)
    labels = splits.labels.copy()
    labels[splits.val[0]] = UNLABELLED
    ours, blind = (
        trained(dataset, given=given, head="prototypes", views=views).probabilities(splits.test)
        for given in (splits, replace(splits, labels=labels))
    )
    assert np.array_equal(ours, blind)


@pytest.mark.parametrize(("dataset", "views"), MIXED)
@pytest.mark.parametrize("method", ["gsfp", "gsmfp"])
@pytest.mark.parametrize("space", ["latent", "attributes"])
def test_batches_and_chunks_do_not_change_the_result(dataset, views, method, space, monkeypatch):
    keys = {"head": "prototypes", "views": views, "method": method, "prompt_space": space}
    keys |= {"shots": "all", "splits": 4, "optimizer": "sgd", "epochs": 5, "pooling": "sum"}
    together = trained(dataset, **keys)
    monkeypatch.setitem(loop.STACK_ROWS, "cpu", 0)
    monkeypatch.setattr(fields, "CHUNK_ROWS", 100)
    monkeypatch.setattr("gsp_tune.views.mixer.ROWS_AT_ONCE", 16)
    alone = trained(dataset, **keys)
    assert (len(together.stacks), len(alone.stacks)) == (1, 4)
    assert together.weights(3)["method.basis"].any()
    items = np.arange(45)
    assert together.probabilities(items) == pytest.approx(alone.probabilities(items), abs=1e-3)


@pytest.mark.parametrize("dataset", [NODES, GRAPHS])
@pytest.mark.parametrize("space", ["latent", "attributes"])
def test_a_gsfp_prompt_on_the_raw_view_is_a_shift_of_the_features(dataset, space):
    made = trained(dataset, head="prototypes", views="raw", prompt_space=space, lam=0)
    model, x = made.models[0], torch.tensor(projected(made))
    shift = model.method.basis.detach().T
    x = x + (shift @ model.adapter if space == "attributes" else shift)
    if dataset is NODES:
        rows = normalize(x)
    else:
        rows = np.stack([part.mean(0) for part in np.split(x.numpy(), GRAPHS.graph.offsets[1:-1])])
    reference = (rows - model.views.centre.numpy()) @ model.views.axes.numpy()
    assert embedded(made) == pytest.approx(10 * normalize(reference), abs=1e-3)


@pytest.mark.parametrize(("views", "features"), [("raw", 12), ("raw+encoded", 100)])
def test_padding_that_nothing_reads_does_not_count_as_sparsity(views, features):
    dense = trained(GRAPHS, head="prototypes", views=views, lam=0)
    assert dense.sparsity() == 0 and dense.prompt_arrays()["prompts"].shape == (3, features, 1)


def test_pausing_does_not_change_a_refined_head():
    paused = untrained(views="smoothed+encoded")
    for epoch in (2, 7, 20):
        paused.train_until(epoch)
    straight = trained(head="prototypes", views="smoothed+encoded")
    assert np.array_equal(*(made.probabilities(np.arange(90)) for made in (paused, straight)))


def test_views_apply_to_the_methods_that_only_prompt():
    having = {
        m for m in METHODS.bundled if "views" in config_of(method=m, head="prototypes").values
    }
    later = {"edgeprompt", "edgeprompt-plus", "spiking-gpf", "uniprompt"}
    assert having == {"gsfp", "gsmfp", "gpf", "gpf-plus", "no-prompt"} | later


def test_only_the_encoded_view_needs_pre_training():
    assert config_of(views="Encoded + raw").values["views"] == "raw+encoded"
    assert config_of(views="raw+encoded").pretraining
    smoothed = config_of(views="smoothed", backbone="sage")
    assert not smoothed.pretraining and "backbone" not in smoothed.values
    assert "hops" in smoothed.values and "hops" not in config_of(views="raw").values
