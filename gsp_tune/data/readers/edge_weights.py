"""Edge weights, whatever they were read from."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.graph import adjacency_of
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.tables import first_true
from gsp_tune.data.reading_log import Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted

NAMES = ("weight", "weights", "edge_weight", "edge_weights", "edge weight")
WITHOUT = "or read the edges without weights: dataset.weight=none."
NOT_FOR_THE_MODEL = "the model was fitted without edge weights"
# Within these, weights and their sums stay finite and above zero in single precision.
LIGHTEST, HEAVIEST = 1e-37, 1e30
# Where the mean is this many times the median, most edges count for little beside a self-loop.
LONG_TAIL = 100
# Self-loops are heavy if they average this many edges, and hold this share of all the weight.
HEAVY_LOOP, HEAVY_LOOPS_SHARE = 3, 0.1


def checked(weights: np.ndarray, error: Callable[[int, str], GspTuneError]) -> np.ndarray:
    """The weights in double precision. Raises at the first that is missing or out of range.

    `error` makes the error from the edge's position and the problem.
    """
    weights = weights.astype(np.float64, copy=False)
    if (edge := first_true(~((weights >= 0) & (weights <= HEAVIEST)))) is not None:
        value = weights[edge]
        size = "negative" if value < 0 else "too large"
        problem = "missing" if np.isnan(value) else f"{size} ({value:g})"
        raise error(edge, f"the weight is {problem}. Give one from 0 to {HEAVIEST:g}, {WITHOUT}")
    return weights


def drops_loops(ends: np.ndarray, weights: np.ndarray | None, model: ForModel) -> bool:
    """Whether self-loops are left out: where they would drown the edges, or did in the model's
    own data. Without weights, every node counts one loop however many it has."""
    if model.recorded("drops_loops"):
        return True
    if weights is None or model.old_rules or not (ends[0] == ends[1]).any():
        return False
    adjacency = adjacency_of(ends[0], ends[1], ends.max() + 1, representable(weights)).tocoo()
    is_loop, summed = adjacency.row == adjacency.col, adjacency.data.astype(np.float64)
    loops, edges = summed[is_loop], summed[~is_loop]
    if not len(loops) or not len(edges):
        return False
    return bool(
        loops.mean() > HEAVY_LOOP * edges.mean() and loops.sum() > HEAVY_LOOPS_SHARE * summed.sum()
    )


def without_loops(
    ends: np.ndarray, weights: np.ndarray | None, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """The edges that are no self-loops, and their weights."""
    apart = ends[0] != ends[1]
    if not apart.all():
        count = counted((~apart).sum(), "self-loop")
        notes.append(f"Left out {count}, since heavy ones drown the edges between nodes.")
    return ends[:, apart], None if weights is None else weights[apart]


def read_adjacency(
    ends: np.ndarray, weights: np.ndarray | None, n_nodes: int, needed: bool, reading: Reading
) -> sp.csr_array:
    """The adjacency of 2 × edges. Weights that are all equal are dropped, unless `needed`."""
    if weights is None:
        return adjacency_of(ends[0], ends[1], n_nodes)
    if len(weights) and not weights.any():
        raise GspTuneError(
            f"Every edge has the weight 0, which is no edge. Correct them, {WITHOUT}"
        )
    adjacency = adjacency_of(ends[0], ends[1], n_nodes, representable(weights))
    if not needed and adjacency.nnz == len(weights) and (weights == weights[:1]).all():
        reading.notes.append("All edges have the same weight, so the graph is unweighted.")
        return adjacency_of(ends[0], ends[1], n_nodes)
    if adjacency.nnz and weights.mean() > LONG_TAIL * np.median(adjacency.data):
        reading.notes.append(
            f"The mean weight is over {LONG_TAIL} times the median, so most edges count for "
            "little. log(1 + weight) may serve better."
        )
    return adjacency


def note_zeros(weights: np.ndarray | None, reading: Reading) -> int:
    """Notes and returns how many edges have the weight 0, which means no edge."""
    zeros = 0 if weights is None else int((weights == 0).sum())
    if zeros:
        reading.notes.append(f"Left out {counted(zeros, 'edge')} of weight 0.")
    return zeros


def representable(weights: np.ndarray) -> np.ndarray:
    """The weights in single precision, with none of the positive ones rounded to zero."""
    return np.where(weights > 0, np.maximum(weights, LIGHTEST), 0).astype(np.float32)
