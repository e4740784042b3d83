import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import minimize

from gsp_tune.methods.sparsity import L1, L21, AtMost
from gsp_tune.metrics import overlap_of
from gsp_tune.models.optimizer import Optimizer
from tests.helpers import trained

matrices = arrays(float, (6, 3), elements=st.integers(-3000, 3000).map(lambda n: n / 1000))
lams = st.floats(1e-3, 4)


@given(matrices, lams)
def test_soft_threshold_meets_its_optimality_condition(y, lam):
    z = L1("", lam).prox(torch.tensor(y)).numpy()
    assert np.allclose((y - z)[z != 0], lam * np.sign(z[z != 0]))
    assert (np.abs(y[z == 0]) <= lam).all()


@given(matrices, lams)
def test_row_shrinkage_meets_its_optimality_condition(y, lam):
    for before, after in zip(y, L21("", lam).prox(torch.tensor(y)).numpy(), strict=True):
        if after.any():
            assert np.allclose(before - after, lam * after / np.linalg.norm(after))
        else:
            assert np.linalg.norm(before) <= lam * (1 + 1e-12)


def test_row_shrinkage_agrees_with_a_numerical_minimiser():
    y = np.array([0.9, -0.4, 0.2])
    found = minimize(lambda z: ((z - y) ** 2).sum() / 2 + 0.3 * np.linalg.norm(z), y).x
    assert L21("", 0.3).prox(torch.tensor(y)).numpy() == pytest.approx(found, abs=1e-4)


@pytest.mark.parametrize("rule", [L1, L21])
def test_zero_lambda_is_the_identity_even_on_zero_rows(rule):
    y = torch.tensor([[0.0, 0.0], [1e-30, -2.0]])
    assert torch.equal(rule("", 0).prox(y), y)


@given(matrices, st.integers(0, 7))
def test_a_budget_keeps_the_nearest_matrix_with_that_many_rows(y, m):
    z = AtMost("", m).prox(torch.tensor(y)).numpy()
    assert z.any(1).sum() == min(m, y.any(1).sum())
    assert np.square(y - z).sum() == pytest.approx(np.sort(np.square(y).sum(1))[::-1][m:].sum())


@pytest.mark.parametrize("method", ["gsfp", "gsmfp"])
@pytest.mark.parametrize("optimizer", ["adam", "prox-adam", "sgd"])
@pytest.mark.parametrize("epochs", [1, 20])
def test_training_ends_on_the_budget_exactly(method, optimizer, epochs):
    made = trained(method=method, optimizer=optimizer, epochs=epochs, nonzeros=7)
    assert made.prompt_arrays()["prompts"].any(-1).sum(1).tolist() == [7] * 3
    assert "lam" not in made.config.values and made.sparsity() == 0.93
    assert epochs == 1 or made.curves["sparsity"][0] < 0.3


@pytest.mark.parametrize("lr", [0.003, 0.03])
@pytest.mark.parametrize("rule", [L1, L21])
def test_prox_adam_finds_the_penalised_minimum_at_any_rate(rule, lr):
    # ½ Σ cᵢ‖pᵢ − yᵢ‖² + λ·penalty is least at the prox of y for λ / cᵢ.
    generator = torch.Generator().manual_seed(0)
    y, rule = torch.randn(12, 3, generator=generator) / 2, rule("", 0.6)
    curvature = torch.logspace(-1, 1, 12)[:, None]
    p = torch.zeros_like(y, requires_grad=True)
    optimizer = Optimizer([p], "prox-adam", lr, 0.0, {p: rule.pooled})
    for _ in range(2000):
        optimizer.step((curvature * (p - y).square()).sum() / 2)
        p.data = rule.prox(p.data, optimizer.step_sizes[p])
    size = y.abs() if type(rule) is L1 else y.norm(dim=1, keepdim=True)
    expected = y * (1 - 0.6 / curvature / size).clamp_min(0)
    assert 0 < (expected == 0).float().mean() < 1 and torch.equal(p == 0, expected == 0)
    torch.testing.assert_close(p.data, expected, atol=1e-3, rtol=0)


def test_overlap_is_whole_for_equal_choices_and_at_chance_for_random_ones():
    untouched = np.random.default_rng(0).random((6, 5000)) > 0.2
    assert overlap_of(untouched) == pytest.approx((0.2, 0.2), abs=0.01)
    assert overlap_of(untouched[[0, 0, 0]]) == pytest.approx((1, 0.2), abs=0.01)
    assert overlap_of(untouched[:1]) is None and overlap_of(np.ones((3, 4), bool)) is None
