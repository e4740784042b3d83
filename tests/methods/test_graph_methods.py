"""The methods that read or change the graph around the encoder, against their equations."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_dense_adj

import gsp_tune
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph, adjacency_of, dense
from gsp_tune.models import field
from gsp_tune.models.field import Cutter
from gsp_tune.training.model import Model
from gsp_tune.training.scoring import Scorer, fields_for
from tests.helpers import config_of, learner, model_on, node_dataset, trained
from tests.methods.test_later_methods import CLOSE, ITEMS, LABELS, WIDTHS, pair
from tests.pyg_reference import LAYERS, awkward_graph

REWIRES = """
import numpy as np, torch, gsp_tune
class Rewires(gsp_tune.Method):
    rewires = True
    def lay_out(self, site):
        return site.rewired(site.nodes, *self.edges.numpy())
    def embed_nodes(self, layout, encode):
        return encode(layout, self.weight)
"""


def predict(models, cutter, items):
    return Scorer(config_of(), models, cutter).probabilities(items)[0]


def embedded(model, graph, items=ITEMS):
    return torch.cat([model(own) for own in fields_for(model, Cutter(graph), items)])


def assert_same_loss(model, found, expected):
    own = [p for p in model.parameters() if p.requires_grad]
    ours, theirs = (torch.autograd.grad(loss, own) for loss in (found, expected))
    assert_close(found, expected, **CLOSE)
    assert_close(ours, theirs, **CLOSE)
    assert all(grad.any() for grad in ours)


def matrix_of(edges, weights=None):
    """Targets × sources."""
    return to_dense_adj(edges, edge_attr=weights, max_num_nodes=40)[0].T


def dense_gcn(reference, h, adjacency):
    """On a weighted graph, in which a node without a loop gets one."""
    looped = adjacency + torch.diag((adjacency.diagonal() == 0).float())
    scale = looped.sum(1) ** -0.5
    for layer, conv in enumerate(reference.convs):
        h = scale[:, None] * looped * scale @ conv.lin(F.leaky_relu(h) if layer else h) + conv.bias
    return h


def two_hops(edges):
    step = matrix_of(edges) + torch.eye(40)
    return step @ step > 0


def cosines(z, prototypes):
    return F.cosine_similarity(z[:, None], prototypes, dim=2)


def means_of(z):
    return torch.stack([z[c == LABELS].mean(0) for c in range(3)])


def rewiring(encoder, source=REWIRES):
    config = Config.of({"dataset": "", "method": "own.py:Rewires"}, {"own.py:Rewires": source})
    return Model(config, encoder, torch.randn(7, 6), None, 3)


@pytest.mark.parametrize("backbone", LAYERS)
def test_a_rewired_edge_of_weight_n_is_n_of_pygs_edges(backbone):
    (reference, encoder), (graph, x, _) = pair(backbone), awkward_graph(0)
    model, edges = rewiring(encoder), awkward_graph(1)[2]
    edges = edges[:, edges[0] != edges[1]]
    counts = torch.randint(1, 4, edges.shape[1:])
    model.method.edges, model.method.weight = edges, counts.float()
    z, expected = (
        embedded(model, graph),
        reference(x @ model.adapter, edges.repeat_interleave(counts, 1)),
    )
    assert_close(z, expected[ITEMS], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (REWIRES, r"shape \(3,\), and this region takes \(2,\)"),
        (REWIRES.replace("True", "False"), "rewires = True"),
        (REWIRES + "    def embed(self, x, field, encoder): ...", "takes the place of embed"),
    ],
)
def test_a_mistake_in_rewiring_is_named(source, said):
    with pytest.raises(gsp_tune.GspTuneError, match=said):
        model = rewiring(pair("gcn")[1], source)
        model.method.edges, model.method.weight = torch.tensor([[0, 1], [1, 2]]), torch.ones(3)
        embedded(model, awkward_graph(0)[0])


def test_uniprompt_drifts_towards_its_nearest_epoch_by_epoch():
    (reference, encoder), (graph, x, edges) = pair("gcn"), awkward_graph(2, density=1)
    model = model_on(encoder, method="uniprompt", nearest=3, retention=0.8)
    (method := model.method).see_graph(graph)
    nearest = (cosines(x, x) - 3 * torch.eye(40)).topk(3).indices
    fused = matrix_of(*gcn_norm(edges, num_nodes=40))
    for _ in range(3):
        k = torch.zeros(40, 40).scatter(1, nearest, F.elu(6 * method.w[:-1] - 6).view(40, 3) + 1)
        fused = 0.8 * fused.detach() + 0.2 * k.T
        expected = dense_gcn(reference, x @ model.adapter, fused)[ITEMS]
        assert_same_loss(
            model, *(method.loss(z, LABELS) for z in (embedded(model, graph), expected))
        )
        with torch.no_grad():
            method.w += 0.2 * torch.randn_like(method.w)
            method.after_step()


def test_uniprompt_knows_its_edges_on_another_graph():
    graph, x, _ = awkward_graph(2, density=1)
    model = model_on(pair("gcn")[1], method="uniprompt", nearest=3)
    model.method.see_graph(graph)
    model.method.grown.uniform_()
    (known,) = predict([model], Cutter(graph), np.arange(40))
    order = np.random.default_rng(0).permutation(40)
    shuffled = Graph(dense(graph.features)[order], graph.adjacency[order][:, order])
    assert predict([model], Cutter(shuffled), np.arange(40))[0] == pytest.approx(
        known[order], abs=1e-5
    )

    strange = Cutter(replace(graph, features=2 * x.numpy()))
    unknown = predict([model], strange, ITEMS)
    model.method.grown[:-1] = 0
    assert np.array_equal(predict([model], strange, ITEMS), unknown)
    model.method.grown[-1] = 0
    assert not np.allclose(predict([model], strange, ITEMS), unknown)


@pytest.mark.parametrize("method", ["uniprompt", "graphtop", "pronog"])
def test_a_graph_of_one_node_is_predicted(method):
    (model := model_on(pair("gcn")[1], method=method)).method.see_graph(awkward_graph(0)[0])
    alone = Graph(np.ones((1, 7), np.float32), adjacency_of(*np.zeros((2, 0)), 1))
    assert predict([model], Cutter(alone), np.arange(1)).sum() == pytest.approx(1)


@pytest.mark.parametrize("backbone", ["gcn", "gat"])
def test_dagprompt_updates_each_weight_and_scores_each_layer(backbone):
    (reference, encoder), (graph, x, edges) = pair(backbone), awkward_graph(1)
    model = model_on(encoder, method="dagprompt", rank=2, alpha=0.3)
    for p in (method := model.method).parameters():
        p.data = torch.randn_like(p) / 3
    outputs = [x @ model.adapter]
    for layer, conv in enumerate(reference.convs):
        weight = conv.lin.weight + (method.down[layer] @ method.up[layer]).T
        h = torch.func.functional_call(conv, {"lin.weight": weight}, (outputs[-1], edges))
        outputs.append(F.leaky_relu(h) if layer < 2 else h)
    scores = []
    for h, gate, offset in zip(
        outputs, method.gates.split(WIDTHS), method.offsets.split(WIDTHS, 1), strict=True
    ):
        gated = ((1 + gate) * h)[ITEMS]
        scores.append(cosines(gated, means_of(gated) + offset))
    z = embedded(model, graph)
    with torch.no_grad():
        method.after_training(z, LABELS)
    weights = [0.3 * 0.7**layer for layer in range(4)]
    mixed = sum(weight * own for weight, own in zip(weights, scores, strict=True))
    assert_close(method.logits(z), mixed / sum(weights) / 0.1, **CLOSE)
    expected = sum(F.cross_entropy(own / 0.1, LABELS) for own in scores)
    assert_same_loss(model, method.loss(z, LABELS), expected)


def test_dagprompts_gates_are_dense_by_default_and_take_a_budget():
    keys = {"method": "dagprompt", "splits": 1, "epochs": 4, "adapter": "learned"}
    assert trained(**keys).sparsity() == 0 and trained(**keys, lam=1).sparsity() == 1
    assert np.count_nonzero(trained(**keys, nonzeros=6).weights(0)["method.gates"]) == 6


@pytest.mark.parametrize("training", [True, False])
def test_graphtop_rewires_each_centre_in_its_own_subgraph(training):
    (reference, encoder), (graph, x, edges) = pair("gcn"), awkward_graph(3)
    edges = edges[:, :-1]  # PyG keeps one of a node's two loops.
    graph = replace(graph, adjacency=adjacency_of(*edges.numpy(), 40))
    model = model_on(encoder, method="graphtop", epochs=5).train(training)
    (method := model.method).after_step()
    temperature = 0.03 ** (1 / 4) if training else 0.03
    method.scorer[2].weight.data /= 1 if training else 30  # Else every weight is 0 or 1.
    method.scorer[2].bias.data.zero_()
    h, rng = (
        reference(x @ model.adapter, edges).detach(),
        np.random.default_rng([method.seed, 1, 9]),
    )
    z, penalties = [], []
    for v in ITEMS:
        inside = two_hops(edges)[v].nonzero()[:, 0]
        centre, others = inside.tolist().index(v), inside != v
        p = (method.scorer(h[v] + h[inside[others]])[:, 0] / 0.2).sigmoid()
        noise = torch.tensor(rng.logistic(size=len(p)), dtype=torch.float32) * training
        own = matrix_of(edges)[inside][:, inside]
        own[centre, others] = own[others, centre] = ((p.logit() + noise) / temperature).sigmoid()
        z.append(dense_gcn(reference, (x @ model.adapter)[inside], own)[centre])
        entropy = -(p * p.log() + (1 - p) * (1 - p).log())
        penalties.append(2 * entropy.mean() + 10 * (p.mean() - 0.5) ** 2 if len(p) else 0)
    logits, found = torch.stack(z) @ method.head + method.head_bias, embedded(model, graph)
    assert_close(method.logits(found), logits, **CLOSE)
    expected = F.cross_entropy(logits, LABELS) + sum(penalties) / len(ITEMS)
    assert_same_loss(model, method.loss(found, LABELS), expected)


def pronog_nodes(model, reference, x, edges):
    h, others = reference(x @ model.adapter, edges), two_hops(edges) & ~torch.eye(40, dtype=bool)
    weights = cosines(h, h).masked_fill(~others, -1e9).softmax(1) * others
    return h + 0.1 * model.method.up(model.method.down(h + weights @ h).tanh())


@pytest.mark.parametrize("backbone", ["gcn", "sage"])
def test_pronog_conditions_each_node_on_its_two_hops(backbone, monkeypatch):
    monkeypatch.setattr(field, "CHUNK_CENTRES", 2)
    (reference, encoder), (graph, x, edges) = pair(backbone), awkward_graph(0)
    model = model_on(encoder, method="pronog")
    expected, z = pronog_nodes(model, reference, x, edges)[ITEMS], embedded(model, graph)
    with torch.no_grad():
        model.method.after_training(z, LABELS)
    scores = cosines(expected, means_of(expected))
    assert_close(model.method.logits(z), scores, **CLOSE)
    assert_same_loss(model, model.method.loss(z, LABELS), F.cross_entropy(scores, LABELS))


def test_a_graphs_embedding_is_the_mean_of_those_that_a_method_gives_its_nodes():
    (reference, encoder), (graph, x, edges) = pair("gcn"), awkward_graph(0)
    edges = edges[:, (edges[0] < 15) == (edges[1] < 15)]
    graph = Graph(graph.features, adjacency_of(*edges.numpy(), 40), np.array([0, 15, 40]))
    nodes = pronog_nodes(model := model_on(encoder, method="pronog"), reference, x, edges)
    expected = torch.stack([nodes[15:].mean(0), nodes[:15].mean(0)])
    assert_close(embedded(model, graph, np.array([1, 0])), expected, **CLOSE)


@pytest.mark.parametrize("method", ["uniprompt", "graphtop", "pronog"])
def test_neither_pausing_nor_what_splits_share_changes_a_result(method):
    keys = {"method": method, "adapter": "svd", "epochs": 4, "splits": 2, "reach": 10, "nearest": 5}
    straight, paused = trained(**keys), learner(**keys).train_until(2).train_until(4)
    together = straight.probabilities(ITEMS)
    assert np.array_equal(together, paused.probabilities(ITEMS))
    (alone,) = predict(straight.models[1:], straight.problem.cutter, ITEMS)
    assert np.array_equal(together[1], alone) and not np.allclose(together[0], alone)


def test_uniprompt_keeps_views_and_heads_and_finds_classes_that_the_edges_hide():
    dataset, order = node_dataset(), np.random.default_rng(0).permutation(90)
    scrambled = Graph(dataset.graph.features, dataset.graph.adjacency[order][:, order])
    keys = {"method": "uniprompt", "head": "prototypes", "nearest": 10, "shots": 5, "splits": 1}
    kept, moved = (
        trained(replace(dataset, graph=scrambled), retention=r, **keys) for r in (1, 0.8)
    )
    assert moved.config.views.head == "prototypes"
    assert moved.validate()["accuracy"][0] > kept.validate()["accuracy"][0]


def test_uniprompt_is_no_prompt_in_views_without_the_encoder():
    keys = {"views": "raw", "epochs": 2, "splits": 1, "nearest": 2}
    ours, plain = (
        trained(method=m, **keys).probabilities(ITEMS) for m in ("uniprompt", "no-prompt")
    )
    assert ours == pytest.approx(plain)
