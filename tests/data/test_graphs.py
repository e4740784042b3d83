"""Subgraphs, receptive fields and features."""

import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfTransformer
from torch_geometric.utils import k_hop_subgraph

from gsp_tune.config.catalog import EgoRule
from gsp_tune.data import subgraphs
from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.graph import adjacency_of, symmetrised
from gsp_tune.data.subgraphs import ego_nodes, union_of
from gsp_tune.models.encoder import Architecture, Encoder
from gsp_tune.models.field import Cutter
from tests.helpers import node_dataset
from tests.pyg_reference import awkward_graph


@given(st.integers(0, 999), st.integers(0, 39), st.integers(1, 3))
def test_egos_and_receptive_fields_are_pygs_k_hop_neighbourhoods(seed, centre, hops):
    graph, _, edges = awkward_graph(seed)
    expected = k_hop_subgraph(centre, hops, edges, num_nodes=40)[0].tolist()
    (cut,) = Cutter(graph).cuts(
        np.array([centre]), "node", Encoder(Architecture("gcn", [1] * (hops + 1)))
    )
    assert (
        ego_nodes(graph.adjacency, centre, EgoRule(hops)).tolist() == expected == cut.nodes.tolist()
    )


def test_an_ego_grows_to_its_least_size_and_is_cut_to_its_most():
    adjacency = node_dataset().graph.adjacency
    assert len(ego_nodes(adjacency, 4, EgoRule(1, 1, 99))) < 20
    ego = ego_nodes(adjacency, 4, EgoRule(1, 20, 20))
    assert len(ego) == 20 and 4 in ego


def test_an_ego_follows_a_sample_of_a_hubs_edges():
    leaves = np.arange(1, 3 * subgraphs.HUB_DEGREE)
    star = symmetrised(adjacency_of(leaves, 0 * leaves, len(leaves) + 1))
    egos = [ego_nodes(star, centre, EgoRule(2, 1, 32)) for centre in (0, 1, 2, 2)]
    assert [len(set(ego)) for ego in egos] == [32] * 4 and 2 in egos[2]
    assert np.array_equal(egos[2], egos[3]) and len(np.intersect1d(egos[1], egos[2])) < 5
    assert max(map(max, egos)) > 2 * subgraphs.HUB_DEGREE


@given(
    st.lists(st.sets(st.integers(0, 39), min_size=1), min_size=1, max_size=4),
    st.sampled_from([0, 2, 4096]),
)
def test_a_union_holds_the_induced_subgraphs_and_nothing_else(sets, hub_degree):
    from scipy.linalg import block_diag

    adjacency, members = awkward_graph(0)[0].adjacency, [np.array(sorted(own)) for own in sets]
    expected = block_diag(*(adjacency.toarray()[np.ix_(own, own)] for own in members))
    with patch.object(subgraphs, "HUB_DEGREE", hub_degree):
        assert np.array_equal(union_of(adjacency, members).adjacency.toarray(), expected)


def test_tfidf_is_scikit_learns():
    graph = node_dataset().graph
    ours = Preprocessing.fit(graph, "tfidf", True)(graph).features.toarray()
    assert ours == pytest.approx(
        TfidfTransformer().fit_transform(graph.features).toarray(), abs=1e-6
    )


def test_normalised_rows_sum_to_one_and_empty_rows_stay():
    graph = awkward_graph(0)[0]
    sums = abs(Preprocessing.fit(graph, "row-normalised", False)(graph).features).sum(axis=1)
    assert set(sums.round(5).tolist()) == {0, 1}


def test_the_svd_adapter_keeps_the_geometry_of_narrow_features_at_unit_scale():
    x = awkward_graph(0)[1].numpy()
    projected = x @ svd_projection(x, 100)
    assert projected @ projected.T == pytest.approx(x @ x.T / (x**2).sum(1).mean(), abs=1e-4)


def test_the_svd_ends_in_a_process_that_has_forked():
    code = (
        "import subprocess, numpy as np, sklearn.utils.extmath\n"
        "from gsp_tune.data.features import svd_projection\n"
        "subprocess.run(['true'], preexec_fn=lambda: None)\n"
        "print(svd_projection(np.random.default_rng(0).random((10_000, 7), 'f'), 100).shape)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], timeout=120) == b"(7, 100)\n"
