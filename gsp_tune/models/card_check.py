"""Whether a GPU computes what the CPU does, tried on one small training step."""

from functools import cache

import numpy as np
import scipy.sparse as sp
import torch

from gsp_tune.errors import one_line
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.optimizer import Optimizer
from gsp_tune.models.runtime import CPU, CUDA, card_failure

NODES, WIDTH = 64, 16
# This leaves room for TensorFloat-32, which a user may have switched on.
TOLERANCE = 5e-3


@cache
def card_fault() -> str:
    """Returns why this process cannot use its card, or nothing.

    If the card is out of memory that is raised, and so is not remembered: a neighbour may be done
    with it soon.
    """
    if failure := card_failure():
        return failure
    try:
        pairs = zip(_small_step(CUDA), _small_step(CPU), strict=True)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        return one_line(error, 200)
    if not all(np.allclose(ours, theirs, TOLERANCE, TOLERANCE) for ours, theirs in pairs):
        return "a small training step gives other numbers there than on the CPU"
    return ""


def _small_step(device: torch.device) -> list[np.ndarray]:
    """A sparse and a dense product, forwards and backwards, and a step of the fused Adam."""
    rng = np.random.default_rng(0)
    edges = Matrix([sp.csr_array(rng.random((NODES, NODES)) < 0.05, dtype=np.float32)], device)
    x, weight = (
        torch.tensor(rng.random(shape, np.float32), device=device, requires_grad=True)
        for shape in ((NODES, WIDTH), (WIDTH, WIDTH))
    )
    with torch.enable_grad():
        z = edges @ (x @ weight)
        (gradient,) = torch.autograd.grad(z.square().mean(), x, retain_graph=True)
        Optimizer([weight], "adam", 0.1, 0.0).step(z.square().mean())
    return [tensor.detach().cpu().numpy() for tensor in (z, gradient, weight)]
