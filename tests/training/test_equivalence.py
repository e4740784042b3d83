"""Every shortcut gives the logits and gradients of PyG's layers on the whole graph."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.utils import subgraph

from gsp_tune.data.subgraphs import ego_nodes
from gsp_tune.models import field as fields
from gsp_tune.models import unpadded
from gsp_tune.models.encoder import Architecture
from gsp_tune.models.field import Cutter, Field
from gsp_tune.models.pyg_import import from_pyg_state
from gsp_tune.training import first_layer, loop
from gsp_tune.training.pack import Pack
from tests.helpers import graph_dataset, learner, model_on, node_dataset, trained
from tests.pyg_reference import PygEncoder, awkward_graph

BACKBONES = ["gcn", "gat", "sage", "gin", "transformer"]
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def prompted_by_hand(model, x):
    def prompt(rows):
        method = model.method
        if hasattr(method, "attention"):
            return rows + torch.softmax(rows @ method.attention, 1) @ method.basis.T
        return rows + method.basis.T if hasattr(method, "basis") else rows

    return prompt(x) @ model.adapter if model.in_attributes else prompt(x @ model.adapter)


def check(backbone, seed=0, layers=3, readout="node", fold=None, density=0.3, **keys):
    torch.manual_seed(seed)
    graph, x, edges = awkward_graph(seed, density=density)
    widths = [6, *[8] * layers]
    reference, architecture = PygEncoder(backbone, widths), Architecture(backbone, widths)
    encoder = from_pyg_state(reference.state_dict(), architecture)
    model = model_on(encoder, prompt_init="glorot", k=3, **keys)
    items, labels = np.array([9, 0, 2, 5, 30]), torch.tensor([0, 1, 2, 0, 1])

    inputs = prompted_by_hand(model, x)
    if readout == "node":
        z = reference(inputs, edges)[items]
    else:
        egos = [torch.tensor(ego_nodes(graph.adjacency, i, graph.ego)).long() for i in items]
        cut_out = [subgraph(ego, edges, relabel_nodes=True, num_nodes=len(x))[0] for ego in egos]
        z = torch.stack(
            [reference(inputs[e], own).mean(0) for e, own in zip(egos, cut_out, strict=True)]
        )
    expected = z @ model.method.head + model.method.head_bias
    own = [p for name, p in model.named_parameters() if p.requires_grad and "encoder" not in name]
    expected_loss = F.cross_entropy(expected, labels)
    expected_grads = torch.autograd.grad(expected_loss, own, retain_graph=True)

    (cut,) = Cutter(graph).cuts(items, readout, encoder)
    field = Field(graph, [cut], encoder, torch.device("cpu"))
    pays = first_layer.pays_to_aggregate(field) if fold is None else fold
    with patch.object(first_layer, "pays_to_aggregate", return_value=pays):
        fast = first_layer.fastest_forward(model, field)
    for forward in (fast, fast, lambda: model(field)):  # A pass must not spoil what is kept.
        z = forward()
        assert_close(model.method.logits(z), expected, **CLOSE)
        assert_close(
            torch.autograd.grad(model.method.loss(z, labels), own), expected_grads, **CLOSE
        )
    return model, field, labels, reference, expected_loss


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("readout", ["node", "subgraph"])
@pytest.mark.parametrize("method", ["gsfp", "gsmfp", "no-prompt"])
@pytest.mark.parametrize("space", ["latent", "attributes"])
@pytest.mark.parametrize(
    ("adapter", "fold"), [("learned", True), ("learned", False), ("svd", None)]
)
def test_blocks_match_pyg(backbone, readout, method, space, adapter, fold):
    check(backbone, readout=readout, fold=fold, method=method, prompt_space=space, adapter=adapter)


@settings(max_examples=60)
@given(
    st.sampled_from(BACKBONES),
    st.integers(0, 10_000),
    st.integers(1, 4),
    st.sampled_from(["node", "subgraph"]),
    st.sampled_from([0.1, 1.0]),
    st.sampled_from(["learned", "svd"]),
)
def test_blocks_match_pyg_on_any_graph_and_depth(backbone, seed, layers, readout, density, adapter):
    check(backbone, seed, layers, readout, density=density, method="gsmfp", adapter=adapter)


@pytest.mark.parametrize("backbone", BACKBONES)
def test_a_tuned_encoder_gets_pygs_gradients(backbone):
    model, field, labels, reference, loss = check(backbone, method="finetune")
    names, parameters = zip(*reference.named_parameters(), strict=True)
    theirs = dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))
    expected = list(from_pyg_state(theirs, model.encoder.architecture).parameters())
    ours = model.method.loss(first_layer.fastest_forward(model, field)(), labels)
    assert_close(
        list(torch.autograd.grad(ours, list(model.encoder.parameters()))), expected, **CLOSE
    )


def assert_same_training(first, second, tolerance=2e-4):
    assert first.curves["loss"] == pytest.approx(second.curves["loss"], abs=tolerance)
    items = np.arange(first.problem.cutter.graph.n_items)
    assert_close(first.probabilities(items), second.probabilities(items), rtol=0, atol=tolerance)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("method", ["gsfp", "gsmfp", "finetune"])
@pytest.mark.parametrize("adapter", ["learned", "svd"])
@pytest.mark.parametrize("dataset", [node_dataset(91), graph_dataset()], ids=["nodes", "graphs"])
def test_splits_trained_as_one_batch_match_splits_trained_alone(
    backbone, method, adapter, dataset, monkeypatch
):
    # Cross-validation gives splits of unequal sizes; plain descent does not amplify rounding.
    keys = {"backbone": backbone, "method": method, "adapter": adapter, "shots": "all", "splits": 4}
    keys |= {"optimizer": "sgd", "lr": 0.003 if backbone == "gin" else 0.3, "epochs": 5}
    together = trained(dataset, **keys)
    monkeypatch.setitem(loop.STACK_ROWS, "cpu", 0)
    alone = trained(dataset, **keys)
    assert (len(together.stacks), len(alone.stacks)) == (1, 4)
    assert_same_training(together, alone)


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("method", ["gsfp", "gsmfp", "no-prompt"])
@pytest.mark.parametrize("adapter", ["learned", "svd"])
@pytest.mark.parametrize("copies", [1, 2])
def test_leaving_out_a_stacks_padding_changes_nothing(
    backbone, method, adapter, copies, monkeypatch
):
    keys = {"backbone": backbone, "method": method, "adapter": adapter, "optimizer": "sgd"}
    made = learner(node_dataset(300), epochs=4, **keys)
    rates = [0.003, 0.001] if backbone == "gin" else [0.3, 0.1]
    configs = [made.config.changed({"lr": rate}) for rate in rates[:copies]]
    monkeypatch.setattr(first_layer, "pays_to_aggregate", lambda field: False)

    def probabilities(least_padding):
        monkeypatch.setattr(unpadded, "LEAST_PADDING", least_padding)
        with patch.object(first_layer, "unpadded_blocks", wraps=unpadded.unpadded_blocks) as spy:
            pack = Pack(configs, made.problem).train_until(4)
        return pack.all_probabilities(np.arange(300)), spy.called

    (with_padding, was_unpadded), (without, is_unpadded) = probabilities(1), probabilities(0)
    keeps_low_rank = adapter == "svd" and method != "gsfp" and backbone in ("gcn", "sage")
    assert not was_unpadded and is_unpadded != keeps_low_rank
    assert_close(without, with_padding, rtol=0, atol=2e-4)


@pytest.mark.parametrize("rows", [20, 100])
@pytest.mark.parametrize("adapter", ["learned", "svd"])
def test_chunks_do_not_change_training(rows, adapter, monkeypatch):
    keys = {"shots": "all", "optimizer": "sgd", "lr": 0.3, "epochs": 4, "adapter": adapter}
    whole = trained(graph_dataset(), **keys)
    monkeypatch.setattr(fields, "CHUNK_ROWS", rows)
    chunked = trained(graph_dataset(), **keys)
    assert len(chunked.stacks[0].forwards) > 1
    assert_same_training(whole, chunked)


@pytest.mark.parametrize("backbone", ["gcn", "sage"])
def test_predicting_a_few_rows_at_a_time_changes_nothing(backbone, monkeypatch):
    made, items = trained(backbone=backbone), np.arange(90)
    whole = made.probabilities(items)
    monkeypatch.setattr("gsp_tune.models.layers.ROWS_AT_ONCE", 16)
    assert made.probabilities(items) == pytest.approx(whole, abs=1e-5)


def test_pausing_for_validation_does_not_change_training():
    paused = learner()
    for epoch in (2, 7, 20):
        paused.train_until(epoch)
        paused.validate()
    assert_same_training(paused, trained(), tolerance=0)
