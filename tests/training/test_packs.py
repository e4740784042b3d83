"""A member of a pack gets the result that it would get alone."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from gsp_tune.data.splits import make_splits
from gsp_tune.models import field as fields
from gsp_tune.models.encoder import Architecture
from gsp_tune.training import loop
from gsp_tune.training.capture import WARM_UP_STEPS
from gsp_tune.training.learner import Learner
from gsp_tune.training.pack import Pack
from gsp_tune.training.sizing import LARGEST, pack_room
from tests.helpers import config_of, graph_dataset, learner, node_dataset

TASKS = {"nodes": node_dataset(91), "graphs": graph_dataset()}
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]
NUMBERS = [
    {"lr": 0.01, "weight_decay": 0.0, "lam": 0.0},
    {"lr": 0.003, "weight_decay": 0.1, "lam": 0.002},
    {"lr": 0.01, "weight_decay": 0.01, "lam": 0.5},
]


def assert_as_alone(numbers, task="nodes", device="cpu", **keys):
    first = learner(TASKS[task], device, **{"epochs": 8} | keys | numbers[0])
    configs, epochs = [first.config.changed(own) for own in numbers], first.config.epochs
    pack = Pack(configs, first.problem).train_until(epochs)
    items = np.arange(first.problem.cutter.graph.n_items)
    together, untouched = pack.all_probabilities(items), pack.untouched()
    for member, config in enumerate(configs):
        alone = Learner(config, first.problem).train_until(epochs)
        assert together[member] == pytest.approx(alone.probabilities(items), abs=5e-4)
        assert pack.all_curves()[member]["loss"] == pytest.approx(alone.curves["loss"], abs=1e-4)
        if untouched is not None:
            assert np.mean(untouched[member] != alone.untouched()[0]) < 0.01
    assert np.abs(together[0] - together[1]).max() > 2e-3
    return pack


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("adapter", ["learned", "svd"])
@pytest.mark.parametrize("backbone", ["gcn", "gat", "sage"])
@pytest.mark.parametrize("method", ["gsfp", "gsmfp"])
def test_members_train_as_they_would_alone(method, backbone, adapter, task, device):
    assert_as_alone(NUMBERS, task, device, method=method, backbone=backbone, adapter=adapter)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "keys",
    [
        {"optimizer": "prox-adam"},
        {"optimizer": "prox-adam", "method": "gsmfp"},
        {"optimizer": "sgd"},
        {"splits": 1},
        {"backbone": "gin", "optimizer": "sgd"},
        {"backbone": "transformer"},
        {"method": "spiking-gpf", "optimizer": "sgd"},
        {"shots": "all", "splits": 4},
        {"readout": "subgraph"},
        {"prompt_space": "attributes", "method": "gsmfp"},
        {"method": "finetune", "optimizer": "sgd"},
        {"method": "no-prompt"},
        {"head": "prototypes", "views": "raw+smoothed+encoded", "method": "gsmfp"},
        {"head": "prototypes", "views": "smoothed", "method": "no-prompt"},
        {"head": "prototypes", "views": "raw+size", "pooling": "sum", "task": "graphs"},
    ],
    ids=str,
)
def test_so_they_do_under_any_other_key(keys, device):
    assert_as_alone(NUMBERS, device=device, **keys)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["gsfp", "gsmfp"])
def test_each_member_keeps_its_own_budget(method, device):
    budgets = [{"nonzeros": m} for m in (0, 9, 4)]
    pack = assert_as_alone(budgets, device=device, method=method, lr=0.03)
    assert (~pack.untouched()).sum(-1).tolist() == [[0] * 3, [9] * 3, [4] * 3]


def test_splits_and_chunks_that_train_apart_are_packed_too(monkeypatch):
    monkeypatch.setitem(loop.STACK_ROWS, "cpu", 0)
    monkeypatch.setattr(fields, "CHUNK_ROWS", 40)
    pack = assert_as_alone(NUMBERS, "graphs", shots="all", optimizer="sgd")
    assert len(pack.stacks) == 3 and len(pack.stacks[0].forwards) > 1


@pytest.mark.parametrize("keys", [{}, {"backbone": "gat"}, {"head": "prototypes"}], ids=str)
def test_a_member_that_diverges_does_not_touch_the_others(keys):
    alone = learner(optimizer="sgd", **keys).train_until(20)
    configs = [alone.config.changed({"lr": lr}) for lr in (1e38, alone.config.lr)]
    pack = Pack(configs, alone.problem).train_until(20)
    assert pack.held_out()[1].scores("accuracy") == alone.validate()
    assert list(pack.errors) == [0] and "diverged" in pack.errors[0]


def test_curves_grow_while_splits_train_apart(monkeypatch):
    monkeypatch.setitem(loop.STACK_ROWS, "cpu", 0)
    made, seen = learner(), []
    made.train_until(20, lambda: seen.append(made.curves["loss"]))
    assert seen == [made.curves["loss"][: n + 1] for n in range(20)]


def test_packs_are_for_small_fields_on_a_cpu_and_follow_free_memory_on_a_card():
    def room(n_nodes, shots, device, free=None):
        data, config = node_dataset(n_nodes), config_of(hidden=256, splits=5)
        splits = make_splits(data, shots, 5, 0)
        return pack_room(config, data.graph, splits, Architecture.of(config), device, free)

    assert room(90, 1, "cpu") > 4 and room(9000, 20, "cpu") == 1
    on_cards = [room(9000, 20, "cuda", free) for free in (2**20, 2**30, 2**31, 2**40)]
    assert on_cards[0] == 1 < on_cards[1] < on_cards[2] < on_cards[3] == LARGEST["cuda"]


class Recording(TorchDispatchMode):
    """Each operator, with its tensors' shapes and all its other arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        shown = tree_map_only(torch.Tensor, lambda tensor: str(tensor.shape), (args, kwargs))
        self.calls.append((operator.__name__, repr(shown)))
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("backbone", ["gcn", "gat", "sage"])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"method": "gsmfp", "optimizer": "prox-adam", "adapter": "svd"},
        {"nonzeros": 3, "head": "prototypes", "views": "smoothed+encoded"},
    ],
    ids=str,
)
def test_a_step_can_be_replayed_since_it_repeats_itself_and_reads_nothing_back(keys, backbone):
    made = learner(backbone=backbone, **keys)
    (stack,) = Pack([made.config, made.config.changed({"lr": 0.1})], made.problem).stacks
    steps = []
    for _ in range(WARM_UP_STEPS + 2):
        with Recording() as recording:
            stack.step()
        steps.append(recording.calls)
    assert steps[-1] == steps[-2] and len(steps[-1]) > 30
    names = {name.split(".")[0] for name, _ in steps[-1]}
    assert not names & {"_local_scalar_dense", "item", "nonzero", "lift_fresh", "masked_select"}
