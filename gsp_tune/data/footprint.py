"""A summary of a graph's ids and edges, which shows later whether another graph overlaps it.

It is a count sketch (Charikar et al. 2002). Each number sums the random signs of many ids, so that
a large overlap stands out, and a single id hardly does.
"""

import numpy as np
import pandas as pd

from gsp_tune.data.graph import Dataset, symmetrised
from gsp_tune.data.overlap import ids_count_up

ITEMS_PER_BUCKET, MOST_BUCKETS = 8, 2**14
# Two graphs that share nothing pass this many standard deviations once in 300,000 times.
CLEAR = 4.5


def footprint_of(data: Dataset) -> dict[str, np.ndarray]:
    """Returns the sketches, by what they count."""
    return {
        name: _sketch(hashes, min(len(hashes) // ITEMS_PER_BUCKET + 1, MOST_BUCKETS))
        for name, hashes in _hashes(data).items()
    }


def overlaps(data: Dataset, footprint: dict[str, np.ndarray]) -> bool:
    """Whether the data clearly has ids, or edges between ids, that the other graph had."""
    for name, hashes in _hashes(data).items():
        if name in footprint:
            products = footprint[name] * _sketch(hashes, len(footprint[name]))
            spread = np.sqrt(len(hashes) * np.square(footprint[name], dtype=float).mean())
            if products.sum() > CLEAR * spread:
                return True
    return False


def _hashes(data: Dataset) -> dict[str, np.ndarray]:
    """Ids that count up are in any graph, so only the edges between them tell."""
    ids = pd.util.hash_array(np.array(data.item_ids, object), categorize=False)
    hashes = {} if ids_count_up(data) else {"ids": ids}
    if data.graph.task == "node":
        first, second = (ids[ends] for ends in symmetrised(data.graph.adjacency).nonzero())
        hashes["edges"] = pd.util.hash_array((first + second)[first < second])
    return hashes


def _sketch(hashes: np.ndarray, n_buckets: int) -> np.ndarray:
    buckets, signs = (hashes >> 1) % n_buckets, 2.0 * (hashes & 1) - 1
    return np.bincount(buckets.astype(int), signs, n_buckets).astype(np.float32)
