"""Each node's nearest others by features, in time that is not quadratic."""

import numpy as np

from gsp_tune.data.features import unit_rows
from gsp_tune.data.graph import Features

# If there are more pairs than this to compare, neighbours are sought among a sample of the nodes,
# which keeps the time linear. Faiss would find closer ones, but beside PyTorch it crashes on macOS.
MOST_PAIRS = 2**30
LEAST_SAMPLE = 1024


def nearest(x: Features, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the k others with the largest cosine, and those cosines. Both are nodes × k.

    The search is exact up to 32,768 nodes. With fewer than k others, there are fewer columns.
    """
    from sklearn.neighbors import NearestNeighbors  # Here, since most workers never need it.

    n, unit = x.shape[0], unit_rows(x)
    size = min(n, max(MOST_PAIRS // n, LEAST_SAMPLE))
    sample = np.sort(np.random.default_rng(0).permutation(n)[:size])
    sample = sample[abs(unit[sample]).sum(axis=1) > 0]  # An empty row is equally near to all.
    if (k := min(k, len(sample) - 1)) < 1:
        return np.zeros((n, 0), np.int32), np.zeros((n, 0), np.float32)
    # For dense unit rows the Euclidean search has the same order, and is the faster.
    metric = "sqeuclidean" if isinstance(unit, np.ndarray) else "cosine"
    search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute", metric=metric)
    distances, neighbours = search.fit(unit[sample]).kneighbors(unit)
    neighbours = sample[neighbours].astype(np.int32)
    others = np.argsort(neighbours == np.arange(n)[:, None], axis=1, kind="stable")[:, :k]
    cosines = 1 - np.take_along_axis(distances, others, 1) / (1 if metric == "cosine" else 2)
    filled = abs(unit).sum(axis=1)[:, None] > 0
    return np.take_along_axis(neighbours, others, 1), (cosines * filled).astype(np.float32)
