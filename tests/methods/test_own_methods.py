"""Users' methods that keep their state in unusual ways."""

from pathlib import Path

import pandas as pd
import pytest
import torch

import gsp_tune
from gsp_tune.config.trial import Config
from gsp_tune.storage import under
from tests import helpers
from tests.helpers import SMALL, trained

SOURCE = """
import torch, gsp_tune

class Frozen(gsp_tune.Method):
    stackable = True

    def __init__(self, options, sizes):
        super().__init__(options, sizes)
        self.mixing = torch.nn.Parameter(torch.randn(sizes.features, sizes.features), False)
        self.offset = torch.nn.Parameter(torch.zeros(sizes.embedding), False)
        self.register_buffer("spread", torch.ones(1), persistent=False)

    def prompt(self, x):
        return x @ self.mixing

    def before_training(self, z, labels):
        self.offset.copy_(z.mean(0))
        self.spread = z.std(0)

    def logits(self, z):
        return super().logits((z - self.offset) / self.spread)

class Plain(gsp_tune.Method):
    stackable = True

    def after_step(self):
        self.head.mul_(0.99)

class Transposed(Plain):
    def __init__(self, options, sizes):
        super().__init__(options, sizes)
        self.head = torch.nn.Parameter(self.head.data.T.contiguous().T)

class Gated(gsp_tune.Method):
    stackable = True

    class Options(gsp_tune.Options):
        lam: float = 0.0

    def __init__(self, options, sizes):
        super().__init__(options, sizes)
        self.gate = torch.nn.Parameter(torch.zeros(sizes.features))
        self.sparsity_rule = gsp_tune.L1("gate", options.lam)

    def prompt(self, x):
        return x * (1 + self.gate.unsqueeze(-2))

class Rebinding(gsp_tune.Method):
    stackable = True

    def after_step(self):
        self.head.data = (0.99 * self.head.mT).contiguous().mT
"""


@pytest.fixture
def heads(monkeypatch):
    def config_of(**keys):
        return Config.of({"dataset": "", "shots": 1, **SMALL, **keys}, {keys["method"]: SOURCE})

    monkeypatch.setattr(helpers, "config_of", config_of)
    return lambda name: [model.method.head for model in trained(method=f"own.py:{name}").models]


@pytest.mark.parametrize("name", ["Transposed", "Rebinding"])
def test_how_a_parameter_lies_in_memory_changes_nothing(heads, name):
    torch.testing.assert_close(heads(name), heads("Plain"), atol=1e-4, rtol=1e-3)


def test_a_sparsity_rule_thins_any_parameter(heads):
    path = [trained(method="own.py:Gated", lam=lam) for lam in (0, 0.007, 1)]
    assert 0 == path[0].sparsity() < path[1].sparsity() < path[2].sparsity() == 1
    assert path[1].curves["sparsity"][-1] == pytest.approx(path[1].sparsity())


def test_each_split_trains_with_its_own_frozen_parameters(heads):
    assert trained(method="own.py:Frozen", shots=5).validate()["accuracy"] == pytest.approx(
        [1] * 3, abs=0.35
    )


def test_frozen_parameters_and_buffers_are_saved(graph_folder):
    Path("own.py").write_text(SOURCE)
    model = gsp_tune.fit(SMALL, dataset=graph_folder, method="own.py:Frozen")
    assert under("learned.method.", model.arrays).keys() >= {"mixing", "offset", "spread"}
    model.save("saved")
    table = gsp_tune.load("saved", trust_code=True).predict()
    assert (table["label"] == table["known_label"]).mean() > 0.9

    # Models of format 1 lack frozen parameters. Those that stayed as drawn are drawn alike again.
    del model.arrays["learned.method.mixing"]
    pd.testing.assert_frame_equal(model.predict(), table)
