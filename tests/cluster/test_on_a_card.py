"""The workers' code on a card, real or pretend: whole searches, and what it does about faults."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import gsp_tune
from gsp_tune.cluster.jobs import Jobs
from gsp_tune.models import card_check
from gsp_tune.models.matrix import Rows
from gsp_tune.training import capture
from gsp_tune.training.loop import Stack
from tests.helpers import SMALL, learner, searched

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
PATH = SMALL | {
    "lam": {"grid": [0, 1e-3, 1e-2, 1]},
    "optimizer": "sgd",
    "controls": [],
    "epochs": 8,
}
OWN = """
import torch
from gsp_tune import Method

class Noisy(Method):
    def __init__(self, options, sizes):
        super().__init__(options, sizes)
        self.p = torch.nn.Parameter(torch.zeros(sizes.features))
        self.scale = torch.ones(sizes.features)

    def prompt(self, x):
        return torch.nn.functional.dropout(x, 0.5, self.training) * self.scale + self.p
"""


@pytest.fixture(autouse=True)
def forgetting_faults():
    yield
    capture._failures.clear()
    card_check.card_fault.cache_clear()


@pytest.fixture
def pack_sizes(monkeypatch):
    sizes, trials = [], Jobs.trials
    monkeypatch.setattr(
        Jobs, "trials", lambda jobs, pack: sizes.append(len(pack)) or trials(jobs, pack)
    )
    return sizes


def test_a_packed_sweep_gives_what_the_cpu_does(graph_folder, pack_sizes):
    on_card, on_cpu = (
        searched(PATH | {"resources.gpus": gpus}, f"sweep{gpus}", dataset=str(graph_folder))
        for gpus in (1, 0)
    )
    assert pack_sizes[0] == 4 and not on_card.cells[0].troubles
    for ours, theirs in zip(on_card.cells[0].trials, on_cpu.cells[0].trials, strict=True):
        assert (ours.outcome.device, theirs.outcome.device) == ("cuda", "cpu")
        assert ours.outcome.curves["loss"] == pytest.approx(theirs.outcome.curves["loss"], rel=1e-2)
    scores = [gsp_tune.load(results.folder.path).scores() for results in (on_card, on_cpu)]
    assert np.abs(scores[0] - scores[1]).mean() < 0.02


def test_a_sampled_search_fills_packs_and_auto_leaves_small_work_to_the_cpu(
    graph_folder, pack_sizes
):
    space = PATH | {"lam": {"loguniform": [1e-4, 1]}, "method": {"choice": ["gsfp", "gsmfp"]}}
    keys = {"search.trials": 24, "epochs": 1, "checkpoints": False}
    (cell,) = searched(space | keys, dataset=str(graph_folder)).cells
    assert pack_sizes == [3] * 8 and {trial.outcome.device for trial in cell.trials} == {"cpu"}


def test_a_users_dropout_and_plain_tensors_work_and_repeat(graph_folder):
    Path("own.py").write_text(OWN)
    keys = SMALL | {"method": "own.py:Noisy", "resources.gpus": 1, "epochs": 5, "splits": 1}
    first = gsp_tune.fit(keys, dataset=graph_folder).scores()
    torch.rand(5, device="cuda")
    assert gsp_tune.fit(keys, dataset=graph_folder).scores() == pytest.approx(first, abs=1e-3)


def test_a_card_that_computes_wrongly_is_not_used(graph_folder, monkeypatch):
    times = Rows.times
    monkeypatch.setattr(
        Rows, "times", lambda rows, x, *v: times(rows, x, *v) * (1.1 if x.is_cuda else 1)
    )
    card_check.card_fault.cache_clear()
    with pytest.warns(UserWarning, match="other numbers there than on the CPU"):
        gsp_tune.fit(dataset=graph_folder, method="propagate")
    with pytest.raises(gsp_tune.GspTuneError, match="other numbers there than on the CPU"):
        gsp_tune.fit(dataset=graph_folder, method="propagate", **{"resources.gpus": 1})


def reading_back(stack, loss):
    return loss + 0 * loss.sum().item()


def depending_on_python(stack, loss):
    return loss * (1 + stack._epoch)


@pytest.mark.parametrize(
    ("spoil", "cause"), [(reading_back, "capturing"), (depending_on_python, "other numbers")]
)
def test_a_step_that_cannot_be_replayed_is_called_and_says_why(spoil, cause, monkeypatch):
    step = Stack._step
    monkeypatch.setattr(Stack, "_step", lambda stack: spoil(stack, step(stack)))
    ours, plain = (learner(device=device).train_until(8) for device in ("cuda", "cpu"))
    assert ours.curves["loss"] == pytest.approx(plain.curves["loss"], rel=1e-2)
    assert cause in ours.warning and "previous error" not in ours.warning
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Mock(side_effect=AssertionError("tried again")))
    assert learner(device="cuda").train_until(8).warning == ours.warning
