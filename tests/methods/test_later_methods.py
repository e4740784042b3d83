"""Hooks, and the methods after the paper, against dense and literal forms of their equations."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import gsp_tune
from gsp_tune.config.registry import METHODS
from gsp_tune.config.trial import Config
from gsp_tune.models.encoder import Architecture
from gsp_tune.models.field import Cutter, Field
from gsp_tune.models.pyg_import import from_pyg_state
from gsp_tune.training.model import Model
from tests.helpers import SMALL, model_on, trained
from tests.pyg_reference import LAYERS, PygEncoder, awkward_graph
from tests.search.test_plan import plan
from tests.test_packaging import blocks

ITEMS, LABELS, WIDTHS = np.array([9, 0, 2, 5, 30]), torch.tensor([0, 1, 2, 0, 1]), [6, 8, 5, 8]
CLOSE = {"rtol": 1e-4, "atol": 1e-5}
SHIFTS = """
import torch, gsp_tune
class Shifts(gsp_tune.Method):
    def __init__(self, options, sizes):
        super().__init__(options, sizes)
        self.shifts = torch.nn.ParameterList(torch.randn(width) for width in sizes.layers[1:])
    def prompt_layer(self, h, layer):
        return (h + self.shifts[layer]).tanh()
"""


def pair(backbone):
    torch.manual_seed(0)
    reference = PygEncoder(backbone, WIDTHS)
    return reference, from_pyg_state(reference.state_dict(), Architecture(backbone, WIDTHS))


def assert_same(model, graph, expected):
    (cut,) = Cutter(graph).cuts(ITEMS, "node", model.encoder)
    found = model(Field(graph, [cut], model.encoder, torch.device("cpu")))
    assert_close(found, expected[ITEMS], **CLOSE)
    own = [p for p in model.parameters() if p.requires_grad]
    ours, theirs = (
        torch.autograd.grad(model.method.loss(z, LABELS), own) for z in (found, expected[ITEMS])
    )
    assert_close(ours, theirs, **CLOSE)
    assert all(grad.any() for grad in ours)


@pytest.mark.parametrize("backbone", LAYERS)
def test_a_hook_on_each_layers_output_is_pyg_with_that_between_its_layers(backbone):
    (reference, encoder), (graph, x, edges) = pair(backbone), awkward_graph(0)
    config = Config.of({"dataset": "", "method": "own.py:Shifts"}, {"own.py:Shifts": SHIFTS})
    model = Model(config, encoder, torch.randn(7, 6), None, 3)
    h = x @ model.adapter
    for layer, conv in enumerate(reference.convs):
        h = (conv(F.leaky_relu(h) if layer else h, edges) + model.method.shifts[layer]).tanh()
    assert_same(model, graph, h)


@pytest.mark.parametrize("method", ["edgeprompt", "edgeprompt-plus"])
def test_an_edge_prompt_is_added_to_every_message(method):
    (reference, encoder), (graph, x, edges) = pair("gcn"), awkward_graph(1)
    model = model_on(encoder, method=method, anchors=4)
    (sources, targets), weights = gcn_norm(edges, num_nodes=40)
    operator = torch.zeros(40, 40).index_put((targets, sources), weights, accumulate=True)
    model.method.anchors.data.normal_()
    own, h = model.method, x @ model.adapter
    for layer, (conv, anchors) in enumerate(
        zip(reference.convs, own.anchors.split(WIDTHS[:-1]), strict=True)
    ):
        h = F.leaky_relu(h) if layer else h
        j, i = h.expand(40, 40, -1), h[:, None].expand(40, 40, -1)
        prompts = anchors.T
        if method == "edgeprompt-plus":
            scores = torch.cat([j, i], -1) @ own.scorers[layer] + own.offsets[layer]
            prompts = F.leaky_relu(scores).softmax(-1) @ anchors.T
        h = (operator[..., None] * conv.lin(j + prompts)).sum(1) + conv.bias
    assert_same(model, graph, h)


def test_spiking_gpf_fires_as_integrate_and_fire_neurons_do():
    def fire(current, threshold, steps=4):
        potential = spikes = torch.zeros_like(current)
        for _ in range(steps):
            fired = (potential := potential + current) >= threshold
            potential, spikes = potential - threshold * fired, spikes + fired
        return spikes / steps

    method = model_on(pair("gcn")[1], method="spiking-gpf").method
    x = torch.randn(50, 6) / 4
    u = fire(x @ method.attention, 0.1).softmax(1) @ method.basis.T
    added = u.sign() * fire(u.abs(), 0.3)
    assert_close(method.prompt(x), x + added)
    assert 0 < (added == 0).float().mean() < 1
    grads = torch.autograd.grad(method.prompt(x).square().sum(), [method.attention, method.basis])
    assert all(grad.any() for grad in grads)


@pytest.mark.parametrize("method", ["edgeprompt", "edgeprompt-plus", "spiking-gpf"])
def test_each_is_dense_by_default_and_keeps_views_heads_and_sparsity(method):
    assert trained(method=method).sparsity() == 0
    made = trained(method=method, nonzeros=6, head="prototypes", views="raw+encoded", shots=5)
    assert made.config.views.head == "prototypes" and np.mean(made.validate()["accuracy"]) > 0.6
    assert made.prompt_arrays()["prompts"].any(-1).sum(1).tolist() == [6] * 3
    plans = (plan(dataset="digits", method=method, lam=lam) for lam in (None, 1e-4))
    assert len({own.fingerprint for own in plans}) == 2


def test_a_space_can_set_each_key_of_each_method():
    for name, kind in METHODS.classes().items():
        fields = kind.Options.model_fields
        own = {key: field.default for key, field in fields.items() if key != "nonzeros"}
        (cell,) = plan(dataset="digits", method=name, **own).cells
        assert cell.default.own.items() >= own.items()


def fitted_from_the_manual(language, name, folder, **keys):
    source = blocks("docs/guides/backbones.md", language)[-1]
    assert "._" not in source.replace("().__init__", "") and "gsp_tune." in source
    assert "from gsp_tune" not in source
    Path("own.py").write_text(source)
    keys |= {"method": f"own.py:{name}", "head": "prototypes", "shots": 5}
    model = gsp_tune.fit(SMALL | keys, dataset=folder)
    table = model.predict()
    assert (table["label"] == table["known_label"]).mean() > 0.8
    return model


def test_the_manuals_method_on_edges_uses_public_names_and_learns(graph_folder):
    model = fitted_from_the_manual("python", "EdgeGate", graph_folder, nonzeros=10)
    assert np.count_nonzero(model.arrays["learned.method.gate"]) == 10


def test_the_manuals_method_that_rewires_uses_public_names_and_learns(graph_folder):
    model = fitted_from_the_manual("py", "Star", graph_folder, weight_decay=0)
    assert model.arrays["learned.method.strength"] != 0
