"""What an item's surroundings say of it, without labels or training."""

from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.graph import Graph, symmetrised
from gsp_tune.data.subgraphs import mean_pooling

RESTART = 0.1

Rows = TypeVar("Rows", bound=Any)


def smoothed(operator: Any, z: Rows, hops: int) -> Rows:
    """z ← 0.9·Âz + 0.1·z₀, `hops` times, for an array or a tensor."""
    restart = RESTART * z
    for _ in range(hops):
        z = operator @ z
        z *= 1 - RESTART
        z += restart
    return z


def graph_means(offsets: np.ndarray) -> sp.csr_array:
    """The matrix that averages each graph's nodes."""
    return mean_pooling(np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)))


def size_statistics(graph: Graph) -> np.ndarray:
    """Each graph's log nodes, log edges and mean degree."""
    assert graph.offsets is not None
    nodes = np.diff(graph.offsets)
    edges = np.add.reduceat(symmetrised(graph.adjacency).sum(axis=1), graph.offsets[:-1])
    return np.c_[np.log(nodes), np.log1p(edges), edges / nodes].astype(np.float32)
