import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import gsp_tune
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.optimizer import Optimizer
from tests.pyg_reference import PygEncoder, awkward_graph

shapes = st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6)), min_size=2, max_size=4)


@given(shapes, st.sampled_from([0, 0.2, 1]))
def test_a_stack_multiplies_as_its_padded_parts_do(shapes, density):
    parts = [
        sp.random_array(s, density=density, format="csr", dtype=np.float32, rng=0) for s in shapes
    ]
    matrix = Matrix(parts, torch.device("cpu"))
    rows, columns = matrix.shape
    dense = torch.stack(
        [
            F.pad(torch.tensor(p.toarray()), (0, columns - p.shape[1], 0, rows - p.shape[0]))
            for p in parts
        ]
    )
    for x in (torch.randn(len(parts), columns, 3), torch.randn(columns, 3)):
        ours, theirs = matrix @ x.requires_grad_(), dense @ x
        assert_close(ours, theirs)
        assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs)))


def test_the_optimizer_is_pytorchs_adam():
    """If this fails after an upgrade, the private `torch._fused_adam_` has changed."""
    ours, theirs = (torch.linspace(-1, 1, 50).requires_grad_() for _ in range(2))
    optimizer, reference = (
        Optimizer([ours], "adam", 0.01, 0.1),
        torch.optim.Adam([theirs], 0.01, weight_decay=0.1),
    )
    for _ in range(30):
        optimizer.step((3 * ours).sin().sum())
        reference.zero_grad()
        (3 * theirs).sin().sum().backward()
        reference.step()
    assert_close(ours, theirs)


@pytest.mark.parametrize("backbone", ["gcn", "gat", "sage"])
@pytest.mark.parametrize("activation", ["relu", "elu", "gelu"])
def test_an_encoder_trained_with_pyg_embeds_the_same_once_imported(backbone, activation):
    _, x, edges = awkward_graph(0)
    theirs = PygEncoder(backbone, [7, 9, 9, 4], getattr(F, activation))
    optimizer = torch.optim.Adam(theirs.parameters(), 0.01)
    for _ in range(5):
        optimizer.zero_grad()
        F.mse_loss(theirs(x, edges), x[:, :4]).backward()
        optimizer.step()
    unordered = dict(reversed(theirs.state_dict().items()))
    path = gsp_tune.save_encoder(
        unordered, "e.safetensors", backbone=backbone, widths=[7, 9, 9, 4], activation=activation
    )
    assert_close(gsp_tune.load_encoder(path).embed(x, edges), theirs(x, edges))


@pytest.mark.parametrize(
    ("keys", "extra", "message"),
    [
        ({"widths": [7, 8, 4]}, {}, r"convs.0.lin.weight has shape \(9, 7\), but .* \(8, 7\)"),
        ({"widths": [7, 4]}, {}, "has 2 layers"),
        ({"backbone": "sage"}, {}, "lacks convs.0.lin_l.weight"),
        ({"backbone": "gnc"}, {}, "Unknown backbone"),
        ({}, {"norm.running_mean": torch.zeros(9)}, "no place for norm.running_mean"),
    ],
)
def test_a_state_dict_that_does_not_fit_is_refused(keys, extra, message):
    state = PygEncoder("gcn", [7, 9, 4]).state_dict() | extra
    with pytest.raises(gsp_tune.GspTuneError, match=message):
        gsp_tune.save_encoder(
            state, "e.safetensors", **{"backbone": "gcn", "widths": [7, 9, 4]} | keys
        )
