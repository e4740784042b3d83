"""The forest, the views that tell in from out, and spreading by place, against references."""

from unittest.mock import patch

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from scipy.sparse.linalg import eigsh
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.preprocessing import normalize

import gsp_tune
from gsp_tune.data.features import Preprocessing
from gsp_tune.data.graph import Graph, adjacency_of
from gsp_tune.heads import forest
from gsp_tune.training.place import STEPS, places_of
from gsp_tune.views.data import ViewData
from gsp_tune.views.features import Incoming, Outgoing
from tests.helpers import trained

UNTRAINED = {"method": "no-prompt", "epochs": 0, "features": "standardised"}


def test_the_forest_is_scikit_learns_and_no_leaf_stands_for_a_single_item():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(400, 5)).astype(np.float32)
    labels = 2 * (z[:, 0] * z[:, 1] > 0)  # No item has the class 1.
    head = forest.Forest(None, 5, 3)
    head.fit(torch.tensor(z[:200]), torch.tensor(labels[:200]))
    reference = ExtraTreesClassifier(
        forest.TREES, min_samples_leaf=3, max_leaf_nodes=forest.MOST_LEAVES, random_state=0
    ).fit(z[:200], labels[:200])
    with patch.object(forest, "SOFTNESS", 1e-12):
        shares = head.scores(torch.tensor(z)).exp().numpy() - forest.SMOOTHING
    assert shares[:, [0, 2]] == pytest.approx(reference.predict_proba(z), abs=1e-5)
    assert not np.isin(head.thresholds.numpy(), z).any()


def test_a_forest_reads_the_columns_themselves_and_survives_saving():
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
    nodes = nodes.assign(id=range(300), label=np.where(nodes["c"].abs() > 0.7, "far", "near"))
    edges = pd.DataFrame({"source": [0, 1], "target": [1, 0]})
    model = gsp_tune.fit(
        UNTRAINED, views="raw", head="forest", dataset={"nodes": nodes, "edges": edges}
    )
    assert np.corrcoef(model.embed()[:, 2], nodes["c"])[0, 1] > 0.999
    assert model.estimate.value > 0.9
    model.save("forest.safetensors")
    assert np.array_equal(gsp_tune.load("forest.safetensors").scores(), model.scores())


def test_a_prompt_learns_through_a_forest():
    z, head = torch.randn(40, 3, generator=torch.manual_seed(0)), forest.Forest(None, 3, 2)
    head.fit(z, (z[:, 0] > 0).long())
    assert torch.autograd.gradcheck(head.scores, z[:4].double().requires_grad_())
    assert trained(views="raw", head="forest", shots=8, splits=1, lam=0.0, epochs=2).sparsity() < 1


def test_incoming_and_outgoing_are_means_along_the_edges_as_they_were_given():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 4)).astype(np.float32)
    links = nx.gnp_random_graph(30, 0.08, seed=0, directed=True)
    given = Graph(x, adjacency_of(*np.array(links.edges).T, 30))
    data = ViewData(Preprocessing("raw", True)(given), torch.eye(4), 0, unit_rows=False)
    for view, others in ((Incoming, links.predecessors), (Outgoing, links.successors)):
        sums = [(x[list(others(node))].sum(0), len(list(others(node)))) for node in range(30)]
        expected = np.array([total / max(count, 1) for total, count in sums])
        assert view(None).rows(data).numpy() == pytest.approx(expected, abs=1e-5)


def communities(n_classes=4, size=50):
    return nx.planted_partition_graph(n_classes, size, 0.2, 0.01, seed=0)


def test_places_are_the_leading_eigenvectors_after_the_first():
    adjacency = sp.csr_array(nx.to_scipy_sparse_array(communities(), dtype=np.float32))
    degrees = adjacency.sum(axis=1)
    halves = sp.diags_array((degrees + degrees.mean() / 2) ** -0.5)
    values, vectors = eigsh(halves @ adjacency @ halves, 32)
    expected = normalize((vectors * values**STEPS)[:, np.argsort(values)[:-1]])
    places = places_of(adjacency)
    assert places @ places.T == pytest.approx(expected @ expected.T, abs=0.05)
    assert not places_of(sp.csr_array((3, 3), dtype=np.float32)).any()


@pytest.mark.filterwarnings("ignore")
def test_one_label_reaches_its_community_by_place_and_the_model_holds_no_place():
    truth = np.repeat(list("abcd"), 50)
    nodes = pd.DataFrame({"id": range(200), "label": np.where(np.arange(200) % 50, "", truth)})
    tables = {"nodes": nodes, "edges": nx.to_pandas_edgelist(communities())}
    keys = {"views": "raw", "head": "prototypes", "diffusion": 0.5, "spreading": 1}
    model = gsp_tune.fit(UNTRAINED | keys, spread_by="place", dataset=tables)
    assert (model.predict()["label"] == truth).mean() > 0.98
    assert not any(200 in array.shape for array in model.arrays.values())
    unlabelled = model.read_data().without_labels()
    assert np.isfinite(model.scores_of(unlabelled, np.arange(200))).all()
