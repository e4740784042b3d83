import numpy as np
import pytest
import torch

from gsp_tune.config.registry import OBJECTIVES
from gsp_tune.data.features import svd_projection
from gsp_tune.data.graph import Graph, adjacency_of
from gsp_tune.models.encoder import Architecture, weights_of
from gsp_tune.pretrain import batches
from gsp_tune.pretrain.loop import pretrain, untrained_encoder
from tests.helpers import config_of, graph_dataset, node_dataset

SOURCES = {"one graph": node_dataset().graph, "a set of graphs": graph_dataset().graph}
TRAINING = [name for name in OBJECTIVES.bundled if name not in ("none", "supervised")]


def encoder_from(graph, objective, epochs=40, **keys):
    config = config_of(
        **{"pretrain.objective": objective, "pretrain.epochs": epochs, "pretrain.lr": 0.01}, **keys
    )
    return pretrain(config, graph, svd_projection(graph.features, 100))


@pytest.mark.parametrize("backbone", ["gcn", "gat", "sage", "gin", "transformer"])
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("objective", TRAINING)
def test_every_objective_learns_on_both_kinds_of_source(objective, source, backbone):
    encoder = encoder_from(SOURCES[source], objective, backbone=backbone)
    losses = encoder.meta["losses"]
    start = weights_of(untrained_encoder(Architecture(**encoder.meta["architecture"]), 0))
    assert np.mean(losses[-10:]) < 0.95 * losses[0]
    assert all((encoder.arrays[name] != start[name]).any() for name in start)


@pytest.mark.parametrize("objective", TRAINING)
def test_every_parameter_of_an_objective_gets_a_gradient(objective):
    graph, config = SOURCES["a set of graphs"], config_of(**{"pretrain.objective": objective})
    architecture = Architecture.of(config)
    made, encoder = (
        (kind := OBJECTIVES.resolve(objective, {}))(kind.Options(), architecture),
        untrained_encoder(architecture, 0),
    )
    (batch,) = batches.Batches(graph, torch.randn(graph.n_nodes, 100), architecture, made.pooled, 0)
    made.loss(encoder, batch).backward()
    assert all(p.grad.any() for p in (*made.parameters(), *encoder.parameters()))


@pytest.mark.parametrize("objective", TRAINING)
def test_a_seed_gives_the_same_encoder(objective):
    first, again, other = (
        encoder_from(SOURCES["one graph"], objective, 2, seed=s).arrays for s in (1, 1, 2)
    )
    assert np.array_equal(first["layers.0.weight"], again["layers.0.weight"])
    assert not np.array_equal(first["layers.0.weight"], other["layers.0.weight"])


@pytest.mark.parametrize("objective", TRAINING)
def test_a_graph_without_edges_gives_a_finite_loss(objective):
    none = np.array([], int)
    graph = Graph(SOURCES["one graph"].features, adjacency_of(none, none, 90))
    assert np.isfinite(encoder_from(graph, objective, 2).meta["losses"]).all()


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("graph", [node_dataset(20_000).graph, graph_dataset(3000).graph])
def test_batches_of_a_large_source_are_bounded(graph, pooled):
    x, architecture = torch.zeros(graph.n_nodes, 1), Architecture("gcn", [1, 1])
    sizes = [len(batch.x) for batch in batches.Batches(graph, x, architecture, pooled, 0)]
    assert len(sizes) > 1 and max(sizes) <= batches.BATCH_NODES


def test_the_objective_none_trains_nothing():
    assert not config_of(**{"pretrain.objective": "none"}).pretraining
