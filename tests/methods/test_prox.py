import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import minimize

from gsp_tune.methods.prox import shrink_rows, soft_threshold

matrices = arrays(float, (6, 3), elements=st.integers(-3000, 3000).map(lambda n: n / 1000))
lams = st.floats(1e-3, 4)


@given(matrices, lams)
def test_soft_threshold_meets_its_optimality_condition(y, lam):
    z = soft_threshold(torch.tensor(y), lam).numpy()
    assert np.allclose((y - z)[z != 0], lam * np.sign(z[z != 0]))
    assert (np.abs(y[z == 0]) <= lam).all()


@given(matrices, lams)
def test_row_shrinkage_meets_its_optimality_condition(y, lam):
    for before, after in zip(y, shrink_rows(torch.tensor(y), lam).numpy(), strict=True):
        if after.any():
            assert np.allclose(before - after, lam * after / np.linalg.norm(after))
        else:
            assert np.linalg.norm(before) <= lam * (1 + 1e-12)


def test_row_shrinkage_agrees_with_a_numerical_minimiser():
    y = np.array([0.9, -0.4, 0.2])
    found = minimize(lambda z: ((z - y) ** 2).sum() / 2 + 0.3 * np.linalg.norm(z), y).x
    assert shrink_rows(torch.tensor(y), 0.3).numpy() == pytest.approx(found, abs=1e-4)


@pytest.mark.parametrize("prox", [soft_threshold, shrink_rows])
def test_zero_lambda_is_the_identity_even_on_zero_rows(prox):
    y = torch.tensor([[0.0, 0.0], [1e-30, -2.0]])
    assert torch.equal(prox(y, 0), y)
