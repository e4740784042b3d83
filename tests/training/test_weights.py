"""Edge weights reach every operator, as PyG's `edge_weight` does."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GCNConv
from torch_geometric.utils import coalesce, subgraph

from gsp_tune.config.catalog import EgoRule
from gsp_tune.config.registry import OBJECTIVES
from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.graph import Graph, adjacency_of, symmetrised
from gsp_tune.data.subgraphs import ego_nodes
from gsp_tune.models.encoder import Architecture, Encoder
from gsp_tune.models.field import Cutter, Field
from gsp_tune.models.pyg_import import from_pyg_state
from gsp_tune.models.runtime import CPU
from gsp_tune.pretrain.batches import Batch
from gsp_tune.pretrain.loop import pretrain
from tests.helpers import config_of
from tests.pyg_reference import PygEncoder, awkward_graph

CLOSE = {"rtol": 1e-4, "atol": 1e-5}
ITEMS = np.array([9, 0, 2, 5, 30])
PLAIN, X, EDGES = awkward_graph(0)
EDGES = coalesce(EDGES)
WEIGHTS = np.random.default_rng(0).choice([0.05, 0.3, 1, 2, 4], EDGES.shape[1]).astype(np.float32)
GRAPH = replace(PLAIN, adjacency=adjacency_of(*EDGES.numpy(), len(X), WEIGHTS))


def embedded(encoder, graph, readout):
    fields = (
        Field(graph, [cut], encoder, CPU) for cut in Cutter(graph).cuts(ITEMS, readout, encoder)
    )
    return torch.cat([encoder(X[own.cuts[0].nodes], own.blocks) for own in fields])


@pytest.mark.parametrize("readout", ["node", "subgraph"])
@pytest.mark.parametrize("backbone", ["gcn", "own"])
def test_gcn_and_a_users_backbone_are_pygs_with_edge_weight(backbone, readout):
    torch.manual_seed(0)
    if backbone == "gcn":
        reference = PygEncoder("gcn", [7, 8, 8])
        encoder = from_pyg_state(reference.state_dict(), Architecture("gcn", [7, 8, 8]))
        first, second = reference.convs

        def net(x, *edges):
            return second(reference.activation(first(x, *edges)), *edges)
    else:
        source = "from torch_geometric.nn import GCN\nclass Net(GCN): pass"
        encoder = Encoder(Architecture("weighted.py:Net", [7, 8, 8], source=source))
        net = encoder.requires_grad_(False).eval().layers[0].net
    edges = (EDGES, torch.tensor(WEIGHTS))
    expected = net(X, *edges)[ITEMS]
    if readout == "subgraph":
        egos = [torch.tensor(ego_nodes(GRAPH.adjacency, i, GRAPH.ego)).long() for i in ITEMS]
        parts = (net(X[ego], *subgraph(ego, *edges, True, len(X))).mean(0) for ego in egos)
        expected = torch.stack(list(parts))
    assert_close(embedded(encoder, GRAPH, readout), expected, **CLOSE)


@pytest.mark.parametrize(
    ("backbone", "unit"), [("gat", 1), ("gin", 1), ("sage", 0.01), ("transformer", 0.01)]
)
def test_where_pyg_takes_no_weight_an_edge_of_weight_two_is_two_edges(backbone, unit):
    edges = EDGES[:, EDGES[0] != EDGES[1]]
    copies = torch.arange(edges.shape[1]) % 3 + 1
    graph = replace(PLAIN, adjacency=adjacency_of(*edges.numpy(), len(X), unit * copies.numpy()))
    reference = PygEncoder(backbone, [7, 8, 8])
    encoder = from_pyg_state(reference.state_dict(), Architecture(backbone, [7, 8, 8]))
    expected = reference(X, edges.repeat_interleave(copies, 1))[ITEMS]
    assert_close(embedded(encoder, graph, "node"), expected, **CLOSE)


def test_a_rebuilt_graph_keeps_its_weights():
    adjacency = symmetrised(adjacency_of(*np.array([[0, 1, 2], [1, 2, 3]]), 4, np.r_[2, 0.5, 3]))
    batch = Batch(X[:4], adjacency, np.zeros(4, int), Architecture("gcn", [7, 8]), None)
    (block,) = batch.blocks_with(np.array([[0, 1], [1, 2]]))
    edges, weights = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), torch.tensor([2, 2, 0.5, 0.5])
    conv = GCNConv(7, 7)
    assert_close(conv.lin(block.operators[0] @ batch.x), conv(batch.x, edges, weights), **CLOSE)


@pytest.mark.parametrize(
    "objective", [name for name in OBJECTIVES.bundled if name not in ("none", "supervised")]
)
def test_every_objective_sees_the_weights_and_not_their_unit(objective):
    config = config_of(**{"pretrain.objective": objective, "pretrain.epochs": 1}, layers=1)

    def loss(weights):
        graph = Graph(X.numpy(), adjacency_of(*EDGES.numpy(), len(X), weights))
        graph = Preprocessing.fit(graph, "raw", True)(graph)
        return pretrain(config, graph, svd_projection(graph.features, 100)).meta["losses"][0]

    found = loss(WEIGHTS)
    assert found == pytest.approx(loss(3600 * WEIGHTS), rel=1e-5)
    assert found != pytest.approx(loss(None), rel=1e-4)


def test_an_ego_subgraph_that_is_cut_keeps_what_heavy_edges_lead_to():
    ends, weights = np.array([[0, 0, 0, 1, 2, 3], [1, 2, 3, 4, 5, 6]]), np.r_[1, 50, 5, 9, 50, 1]
    adjacency = symmetrised(adjacency_of(*ends, 7, weights))
    assert ego_nodes(adjacency, 0, EgoRule(2, 1, 4)).tolist() == [0, 2, 3, 5]
