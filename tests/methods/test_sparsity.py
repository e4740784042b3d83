import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import minimize

from gsp_tune.methods.sparsity import L1, L21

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
