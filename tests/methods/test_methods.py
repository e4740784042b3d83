from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax
from sklearn.preprocessing import normalize
from torch.testing import assert_close
from torch_geometric.nn import APPNP

from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.keys import built
from gsp_tune.config.registry import METHODS
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph
from gsp_tune.data.splits import make_splits
from gsp_tune.errors import GspTuneError
from gsp_tune.methods.base import Sizes
from gsp_tune.models.encoder import Architecture, weights_of
from gsp_tune.models.field import Cutter, Field
from gsp_tune.models.prototypes import class_means
from gsp_tune.models.pyg_import import from_pyg_state
from gsp_tune.training.learner import Learner
from tests.helpers import config_of, graph_dataset, learner, model_on, node_dataset, trained
from tests.pyg_reference import PygEncoder, awkward_graph

TASKS = {"node": node_dataset(), "graph": graph_dataset()}
CASES = [
    (method, task, readout)
    for method, kind in METHODS.classes().items()
    for task, readout in (("node", "node"), ("node", "subgraph"), ("graph", "subgraph"))
    if task in kind.tasks
    and not (kind.readout and (task, readout) == ("node", "subgraph"))  # Its own would overrule it.
]
# These are held to PyG's layers on other backbones, which is stricter and takes less time.
HELD_TO_PYG = ("uniprompt", "dagprompt", "graphtop", "pronog")


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def method_of(name, **keys):
    config = config_of(method=name, **keys)
    return config.method_class(built(config.method_class.Options, config.own), Sizes(6, 8, 3))


@pytest.mark.parametrize(
    ("method", "task", "readout", "backbone"),
    [
        (*case, b)
        for case in CASES
        for b in ("gcn", "gat", "sage")
        if b == "gcn" or case[0] not in HELD_TO_PYG
    ],
)
def test_every_method_learns_with_every_backbone(method, task, readout, backbone):
    made = trained(
        TASKS[task], method=method, readout=readout, backbone=backbone, shots=5, epochs=30, splits=2
    )
    assert np.mean(made.validate()["accuracy"]) > 0.5  # Chance is a third.


@pytest.mark.parametrize("method", [m for m in METHODS.bundled if m not in BASELINES])
def test_only_fine_tuning_changes_the_encoder(method):
    made = trained(method=method, epochs=2)
    unchanged = same(weights_of(made.models[0].encoder), made.problem.encoder.arrays)
    assert unchanged == (method not in ("finetune", "supervised"))


def test_supervised_needs_no_pre_training_and_finetune_does():
    assert not config_of(method="supervised").pretraining
    assert config_of(method="finetune").pretraining


@pytest.mark.parametrize("init", ["zeros", "glorot"])
@pytest.mark.parametrize(("sparse", "dense"), [("gsfp", "gpf"), ("gsmfp", "gpf-plus")])
def test_zero_lambda_is_exactly_the_dense_method(sparse, dense, init):
    ours, theirs = (trained(method=m, lam=0, prompt_init=init) for m in (sparse, dense))
    assert ours.weights(1)["method.basis"].all()
    assert same(ours.weights(1), theirs.weights(1))


@pytest.mark.parametrize("method", ["gsfp", "gsmfp"])
def test_sparsity_rises_from_none_to_all_with_lambda(method):
    path = [
        trained(method=method, lam=lam, prompt_init="glorot").sparsity()
        for lam in (0, 0.008, 0.03, 1)
    ]
    assert path == sorted(path) and (path[0], path[-1]) == (0, 1)
    assert any(0 < sparsity < 1 for sparsity in path)


def test_zero_rows_of_p_are_zero_columns_of_what_is_added():
    arrays = trained(method="gsmfp", lam=0.025, prompt_init="glorot").prompt_arrays()
    zero_rows = ~arrays["prompts"][0].any(1)
    assert 0 < zero_rows.sum() < len(zero_rows)
    assert np.array_equal(~arrays["added"].any(0), zero_rows)


def test_an_empty_prompt_is_no_prompt():
    assert trained(lam=10).curves["loss"] == pytest.approx(
        trained(method="no-prompt").curves["loss"], abs=1e-5
    )


def test_a_prompt_in_attribute_space_has_a_row_per_column():
    assert trained(method="gsmfp", prompt_space="attributes", k=4).prompt_arrays()[
        "prompts"
    ].shape == (3, 12, 4)


def test_sgd_is_the_papers_algorithm_1():
    made = learner(optimizer="sgd", lr=0.5, lam=0.01, splits=1, prompt_init="glorot")
    (group,), method = made.stacks, made.models[0].method
    loss = method.loss(group.embed(), group.labels)
    prompt_grad, head_grad = torch.autograd.grad(loss, [method.basis, method.head])
    y, head = method.basis - 0.5 * prompt_grad, method.head - 0.5 * head_grad
    made.train_until(1)
    assert_close(method.basis, y.sign() * (y.abs() - 0.01).clamp_min(0))
    assert_close(method.head, head)


@pytest.mark.parametrize("backbone", ["gcn", "gat", "sage", "gin", "transformer"])
def test_all_in_one_is_pyg_on_each_subgraph_with_its_tokens(backbone):
    torch.manual_seed(0)
    graph, x, _ = awkward_graph(1)
    reference, architecture = PygEncoder(backbone, [6, 8, 8]), Architecture(backbone, [6, 8, 8])
    encoder = from_pyg_state(reference.state_dict(), architecture)
    model = model_on(encoder, method="all-in-one", tokens=4)
    (cut,) = Cutter(graph).cuts(np.array([9, 0, 30]), "subgraph", encoder)
    field, union = Field(graph, [cut], encoder, torch.device("cpu")), cut.union
    for scale in (1, 8):  # Longer tokens lose some links, so the graph has to be built again.
        tokens = model.method.tokens.data.mul_(scale)
        expected = []
        for start, stop in zip(union.offsets, union.offsets[1:], strict=False):
            own, n = (x @ model.adapter)[union.nodes[start:stop]], stop - start
            inside = union.adjacency[start:stop, start:stop].tocoo()
            edges = torch.tensor(np.repeat([inside.col, inside.row], inside.data.astype(int), 1))
            inner = ((tokens @ tokens.T).sigmoid() >= 0.3).nonzero().T + n
            cross = ((tokens @ own.T).sigmoid() >= 0.1).nonzero().T + torch.tensor([[n], [0]])
            expected.append(
                reference(torch.cat([own, tokens]), torch.cat([edges, inner, cross], 1)).mean(0)
            )
        assert_close(model(field), torch.stack(expected), rtol=1e-4, atol=1e-5)


def test_all_in_one_trains_head_and_tokens_in_turn():
    made = learner(method="all-in-one")
    states = [made.weights(0)]
    for epoch in (10, 20):
        made.train_until(epoch)
        states.append(made.weights(0))

    def moved(name):
        return [not np.array_equal(states[i][name], states[i + 1][name]) for i in (0, 1)]

    assert (moved("method.head"), moved("method.tokens")) == ([True, False], [False, True])


@pytest.mark.parametrize("epochs", [1, 10, 11])
def test_all_in_one_trains_both_however_few_the_epochs(epochs):
    before, after = (make(method="all-in-one", epochs=epochs) for make in (learner, trained))
    for name in ("method.head", "method.tokens"):
        assert not np.array_equal(before.weights(0)[name], after.weights(0)[name])


def test_graphprompt_scores_by_cosine_to_the_gated_class_means():
    method, z, labels = method_of("graphprompt"), torch.randn(6, 8), torch.tensor([0, 1, 2] * 2)
    method.gate.data = torch.rand(8)
    method.after_training(z, labels)
    means = (z[:3] + z[3:]) / 2
    expected = F.cosine_similarity((method.gate * z)[:, None], method.gate * means, dim=2) / 0.1
    assert_close(method.logits(z), expected)


@torch.no_grad()
def test_gppt_starts_at_the_class_means_and_routes_to_the_nearest_cluster():
    method, labels = method_of("gppt"), torch.tensor([0, 1, 2] * 2)
    z = 5 * torch.eye(8)[labels] + 0.1 * torch.randn(6, 8)
    method.before_training(z, labels)
    assert_close(method.tokens, class_means(z, labels, 3).expand(3, 3, 8))
    method.tokens.normal_()
    assert_close(
        method.logits(z),
        torch.stack([method.tokens[c] @ row for c, row in zip(labels, z, strict=True)]),
    )


def test_gppt_reads_the_mean_of_a_node_and_its_neighbours():
    graph, x, edges = awkward_graph(0, width=6)
    reference, architecture = PygEncoder("gcn", [6, 8]), Architecture("gcn", [6, 8])
    encoder = from_pyg_state(reference.state_dict(), architecture)
    (cut,) = Cutter(graph).cuts(np.array([20]), "neighbourhood", encoder)
    blocks = architecture.blocks([cut], torch.device("cpu"))
    around = [20, *(int(s) for s, t in edges.T if t == 20 and s != 20)]
    ours = encoder(x[cut.nodes], blocks)
    assert len(around) > 1
    assert_close(ours[0], reference(x, edges)[around].mean(0))


def test_propagate_smooths_only_where_neighbours_agree():
    agreeing = node_dataset(300)
    shuffled = np.random.default_rng(0).permutation(300)
    scrambled = Graph(agreeing.graph.features, agreeing.graph.adjacency[shuffled][:, shuffled])
    assert trained(agreeing, method="propagate", shots=5).config.views.hops > 0
    made = trained(replace(agreeing, graph=scrambled), method="propagate", shots=5)
    assert made.config.views.hops == 0


@pytest.mark.parametrize(("candidate", "hops"), [(0, 2), (2, 10), (4, 0)])
def test_propagate_is_the_nearest_class_mean_of_centred_and_smoothed_features(candidate, hops):
    dataset, problem = TASKS["node"], learner(method="propagate", shots=2).problem
    x = dataset.graph.features.toarray()
    x = normalize(x * np.log(len(x) / (x != 0).sum(0)))
    edges = torch.tensor(np.stack(dataset.graph.adjacency.nonzero())).long()
    z = APPNP(hops, 0.1)(torch.tensor(normalize(x - x.mean(0))), edges).numpy()
    z, shots = normalize(z - z.mean(0)), problem.splits.train[0]
    means = normalize([z[shots[dataset.labels[shots] == c]].mean(0) for c in range(3)])
    candidates = Config.of({"dataset": "", "method": "propagate"}).candidates("node")
    made = Learner(candidates[candidate], problem)
    expected = softmax(10 * z @ means.T, axis=1)
    assert made.probabilities(np.arange(90))[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("method", METHODS.bundled)
def test_validation_labels_never_train(method):
    dataset = node_dataset()
    splits = make_splits(dataset, 1, 1, 0)
    labels = splits.labels.copy()
    labels[splits.val[0]] = (labels[splits.val[0]] + 1) % 3
    keys = {"method": method, "epochs": 3}
    honest, other = (
        trained(dataset, given=s, **keys) for s in (splits, replace(splits, labels=labels))
    )
    if method in BASELINES:  # It chooses a candidate on them, and no more.
        other = Learner(honest.config, other.problem).train_until(0)
    assert same(honest.weights(0), other.weights(0))


def test_divergence_is_an_error_and_not_a_score():
    with pytest.raises(GspTuneError, match="diverged"):
        trained(optimizer="sgd", lr=1e30)
