"""The unit of edge weights: their mean. An average edge then weighs 1, as a self-loop does."""

from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.graph import Weighted, symmetrised
from gsp_tune.errors import GspTuneError

# Data this many times larger or smaller than the model knows it is in another unit.
OTHER_UNIT, LEAST_FOR_UNITS = 10, 20
# Operators divide by sums of weights, and gradients by their squares.
LEAST_SHARE = 1e-12

Learned = Mapping[str, np.ndarray]


def fit_unit(adjacency: sp.csr_array) -> dict[str, np.ndarray]:
    """The weights' mean and median, whichever way round edges are listed; empty without weights."""
    if not isinstance(adjacency, Weighted) or not adjacency.nnz:
        return {}
    weights = symmetrised(adjacency).data.astype(np.float64)
    return {"edge_weights": np.array([weights.mean(), np.median(weights)])}


def unit_of(learned: Learned) -> float | None:
    """The mean weight that a model was fitted with; None if it was fitted without weights."""
    return float(learned["edge_weights"][0]) if "edge_weights" in learned else None


def in_unit(adjacency: sp.csr_array, learned: Learned) -> sp.csr_array:
    """The adjacency with its weights divided by the unit. Without a unit, each edge weighs 1."""
    if not isinstance(adjacency, Weighted):
        return adjacency
    pattern = (adjacency.indices, adjacency.indptr)
    if (unit := unit_of(learned)) is None:
        return sp.csr_array((np.ones_like(adjacency.data), *pattern), adjacency.shape)
    shares = np.maximum(adjacency.data.astype(np.float64) / unit, LEAST_SHARE)
    return Weighted((shares.astype(np.float32), *pattern), adjacency.shape)


def check_unit(adjacency: sp.csr_array, learned: Learned, name: str) -> None:
    """Raises where new data has its weights in another unit than the model's."""
    if not unit_of(learned) or adjacency.nnz < LEAST_FOR_UNITS:
        return
    if not (of_new_data := fit_unit(adjacency)):
        return
    median, expected = of_new_data["edge_weights"][1], learned["edge_weights"][1]
    if not 1 / OTHER_UNIT <= median / expected <= OTHER_UNIT:
        raise GspTuneError(
            f"The edge weights of {name} are in another unit: their median is {median:.3g}, "
            f"not {expected:.3g}. Give them as the model was fitted on them, or run a new sweep."
        )
