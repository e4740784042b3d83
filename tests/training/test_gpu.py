"""Needs a CUDA card, and neither Ray nor MLflow."""

import numpy as np
import pytest
import torch

from gsp_tune.config.registry import METHODS, OBJECTIVES
from gsp_tune.data.features import svd_projection
from gsp_tune.pretrain.loop import pretrain
from tests.helpers import config_of, learner, node_dataset, trained

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("backbone", ["gcn", "gat", "sage", "gin", "transformer"])
@pytest.mark.parametrize("readout", ["node", "subgraph"])
@pytest.mark.parametrize(
    "method", [m for m in METHODS.bundled if m not in ("propagate", "logistic")]
)
def test_training_on_a_gpu_matches_the_cpu(method, readout, backbone):
    keys = {
        "method": method,
        "backbone": backbone,
        "readout": readout,
        "optimizer": "sgd",
        "epochs": 5,
    }
    cpu, gpu = (trained(device=d, **keys).probabilities(np.arange(90)) for d in ("cpu", "cuda"))
    assert gpu == pytest.approx(cpu, abs=1e-3)


@pytest.mark.parametrize("method", ["gsfp", "gsmfp"])
def test_views_and_prototypes_on_a_gpu_match_the_cpu(method):
    keys = {"method": method, "head": "prototypes", "views": "raw+smoothed+encoded"}
    cpu, gpu = (
        trained(device=d, optimizer="sgd", epochs=5, **keys).probabilities(np.arange(90))
        for d in ("cpu", "cuda")
    )
    assert gpu == pytest.approx(cpu, abs=1e-2)


def test_a_solved_head_and_spreading_on_a_gpu_match_the_cpu():
    keys = {"head": "kernel", "views": "similar+neighbours+structure", "features": "standardised"}
    keys |= {"diffusion": 0.5, "spreading": 0.2, "optimizer": "sgd", "epochs": 5}
    cpu, gpu = (trained(device=d, **keys).probabilities(np.arange(90)) for d in ("cpu", "cuda"))
    assert gpu == pytest.approx(cpu, abs=1e-2)


@pytest.mark.parametrize(
    "objective", [name for name in OBJECTIVES.bundled if name not in ("none", "supervised")]
)
def test_pre_training_on_a_gpu_matches_the_cpu(objective):
    graph, config = node_dataset().graph, config_of(**{"pretrain.objective": objective})
    source = graph, svd_projection(graph.features, 100)
    cpu, gpu = (pretrain(config, *source, torch.device(d)).meta["losses"] for d in ("cpu", "cuda"))
    assert gpu == pytest.approx(cpu, rel=1e-2)


@pytest.mark.parametrize("method", ["gsfp", "gsmfp"])
@pytest.mark.parametrize("adapter", ["learned", "svd"])
@pytest.mark.parametrize("backbone", ["gcn", "gat", "sage"])
def test_the_step_is_captured_and_its_replays_train_as_calls_do(method, adapter, backbone):
    keys = {"device": "cuda", "method": method, "adapter": adapter, "backbone": backbone}
    replayed, called = learner(**keys), learner(**keys)
    (stack,), called.stacks[0].captured = replayed.stacks, None
    losses = [made.train_until(20).curves["loss"] for made in (replayed, called)]
    assert not stack.captured.failure
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)
