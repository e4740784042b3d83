"""The views, heads and spreading that graphs other than citation networks need."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize, scale
from torch_geometric.nn import APPNP, SimpleConv
from torch_geometric.utils import remove_self_loops

from gsp_tune.data.features import Preprocessing
from gsp_tune.data.graph import UNLABELLED, Dataset, Graph, adjacency_of, symmetrised
from gsp_tune.data.splits import make_splits
from gsp_tune.heads.logistic import Logistic
from gsp_tune.training.pack import Pack
from gsp_tune.views.kernel import KERNEL_GAMMA, Kernel
from tests.helpers import config_of, graph_dataset, learner, node_dataset, trained
from tests.views.test_views import NODES, assert_same_shape, embedded, projected, untrained

EVERY = np.arange(90)
EDGES = torch.tensor(np.stack(NODES.graph.adjacency.nonzero())).long()


def table(x, labels):
    """On edges that say nothing."""
    ends = np.random.default_rng(1).integers(len(x), size=(2, 2 * len(x)))
    graph = Graph(x.astype(np.float32), symmetrised(adjacency_of(*ends, len(x))))
    return Dataset("table", graph, labels, list(map(str, range(labels.max() + 1))))


def accuracy(dataset, **keys):
    keys = {"features": "standardised", "views": "raw", "shots": "all", "epochs": 1} | keys
    return np.mean(trained(dataset, **keys).validate()["accuracy"])


def neighbour_means(x):
    return SimpleConv("mean")(torch.tensor(x), remove_self_loops(EDGES)[0]).numpy()


def test_the_neighbours_view_is_their_mean_without_the_node():
    made = untrained(views="neighbours")
    z = normalize(neighbour_means(normalize(projected(made))))
    assert_same_shape(embedded(made), z - z.mean(0))


def test_the_structure_view_is_log_degrees_and_their_means_with_their_magnitude():
    degree = np.log1p(NODES.graph.adjacency.sum(axis=1))[:, None]
    columns = scale(np.c_[degree, (once := neighbour_means(degree)), neighbour_means(once)])
    assert_same_shape(embedded(untrained(views="structure")), np.c_[columns / 3**0.5, np.ones(90)])


def test_the_similar_view_is_appnp_over_the_ten_nearest():
    x = np.random.default_rng(0).normal(size=(90, 6))
    made = untrained(table(x, NODES.labels), views="similar")
    links = kneighbors_graph(unit := normalize(projected(made)), 10, metric="cosine").toarray()
    links = torch.tensor(np.maximum(links, links.T) * (unit @ unit.T).clip(0)).float()
    edges = links.nonzero().T
    z = normalize(APPNP(2, 0.1)(torch.tensor(unit), edges, links[*edges]).numpy())
    assert_same_shape(embedded(made), z - z.mean(0))


def test_a_kept_view_is_not_taken_for_one_with_other_settings():
    first = untrained(views="smoothed", hops=1)
    again = Pack([config_of(head="prototypes", views="smoothed", hops=10)], first.problem)
    assert np.array_equal(embedded(again), embedded(untrained(views="smoothed", hops=10)))


@pytest.mark.parametrize("head", ["prototypes", "logistic", "kernel"])
def test_dense_columns_keep_their_magnitude(head):
    rng, labels = np.random.default_rng(0), np.arange(200) % 4
    sizes = table([150, 50] + 10 * labels[:, None] + rng.normal(size=(200, 2)), labels)
    assert accuracy(sizes, head=head) > 0.98
    assert accuracy(sizes, head=head, features="weighted") < 0.85


def test_a_bag_of_words_is_standardised_as_it_is_weighted():
    ours, before = (untrained(views="smoothed", features=f) for f in ("standardised", "weighted"))
    assert_same_shape(embedded(ours), embedded(before))


def test_a_word_that_nearly_all_have_is_no_measurement():
    x = np.c_[NODES.graph.features.toarray(), EVERY > 3].astype(np.float32)
    prepared = Preprocessing.fit(graph := replace(NODES.graph, features=x), "standardised", True)
    assert np.linalg.norm(prepared(graph).features[4:], axis=1) == pytest.approx(1)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_logistic_head_is_scikit_learns_and_stays_while_the_prompt_trains(classes):
    data = replace(NODES, labels=NODES.labels % classes, classes=NODES.classes[:classes])
    made = learner(data, head="logistic", views="smoothed", shots="all", lam=0)
    z, train = embedded(made), made.problem.splits.train[2]
    reference = LogisticRegression(C=Logistic.inverse_penalty).fit(z[train], data.labels[train])
    assert made.probabilities(EVERY)[2] == pytest.approx(reference.predict_proba(z), abs=5e-3)
    before, after = made.weights(2), made.train_until(5).weights(2)
    assert np.array_equal(before["head.weight"], after["head.weight"])
    assert after["method.basis"].any()


def test_the_kernels_features_multiply_to_the_gaussian_kernel():
    x = torch.tensor(np.random.default_rng(0).normal(size=(300, 2))).float()
    (kernel := Kernel(2, x.device)).fit(x[:100])
    reference = rbf_kernel(x[:100], x, gamma=KERNEL_GAMMA)
    assert (kernel(x[:100]) @ kernel(x).T).numpy() == pytest.approx(reference, abs=0.02)


def test_the_kernel_head_bends_its_boundary():
    x = np.random.default_rng(0).normal(size=(400, 2))
    crossed = table(x, (x.prod(1) > 0).astype(int))
    assert accuracy(crossed, head="kernel") > 0.88 > 0.7 > accuracy(crossed, head="logistic")


def test_on_the_same_columns_the_logistic_head_finds_a_rare_class_as_scikit_learn_does():
    rng, labels = np.random.default_rng(0), (np.arange(3000) % 20 == 0).astype(int)
    x = rng.normal(size=(3000, 8)) + labels[:, None]
    keys = {"head": "logistic", "views": "raw", "features": "standardised", "epochs": 1}
    made = trained(table(x, labels), shots="all", splits=1, **keys)
    train, test = made.problem.splits.train[0], made.problem.splits.test
    theirs = LogisticRegression().fit(x[train], labels[train]).predict(x[test])
    ours = made.probabilities(test)[0].argmax(1)
    assert ours[labels[test] == 1].sum() >= theirs[labels[test] == 1].sum() - 2 > 10


@pytest.mark.parametrize("share", [0, 0.6, 1])
def test_spreading_is_appnp_on_the_predictions_and_the_training_labels(share):
    keys = {"head": "prototypes", "views": "raw", "shots": 2}
    made = trained(diffusion=0.8, spreading=share, **keys)
    start, train = (
        (1 - share) * trained(**keys).probabilities(EVERY)[1],
        made.problem.splits.train[1],
    )
    start[train, NODES.labels[train]] += share * 90 / 6
    reference = APPNP(10, 0.2)(torch.tensor(start), EDGES).numpy()
    reached = reference.any(1)
    found = made.probabilities(EVERY)[1]
    assert found[reached] == pytest.approx(normalize(reference[reached], "l1"), abs=1e-3)
    assert found.sum(1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("head", ["prototypes", "kernel"])
def test_validation_labels_never_spread(head):
    splits = make_splits(NODES, 2, 1, 0)
    labels = splits.labels.copy()
    labels[splits.val[0]] = UNLABELLED
    keys = {"head": head, "views": "raw", "diffusion": 0.8, "spreading": 0.9}
    ours, blind = (
        trained(given=given, **keys).probabilities(EVERY)
        for given in (splits, replace(splits, labels=labels))
    )
    assert np.array_equal(ours, blind)


@pytest.mark.parametrize("dataset", [NODES, graph_dataset()])
def test_members_of_a_pack_train_as_they_would_alone(dataset):
    keys = {"head": "kernel", "views": "similar+neighbours+structure", "method": "gsmfp"}
    keys |= {"diffusion": 0.5, "spreading": 0.5} if dataset is NODES else {}
    alone, items = trained(dataset, lr=0.02, **keys), np.arange(45)
    pack = Pack([config_of(lr=lr, **keys) for lr in (0.001, 0.02)], alone.problem).train_until(20)
    assert pack.all_probabilities(items)[1] == pytest.approx(alone.probabilities(items), abs=2e-3)


def test_nodes_without_edges_or_features_get_finite_scores():
    data = node_dataset()
    graph = Graph(np.zeros((90, 3), np.float32), sp.csr_array((90, 90), dtype=np.float32))
    keys = {"views": "smoothed+similar+neighbours+structure", "diffusion": 0.8, "spreading": 1}
    made = trained(replace(data, graph=graph), head="kernel", features="standardised", **keys)
    assert np.isfinite(made.probabilities(EVERY)).all()
