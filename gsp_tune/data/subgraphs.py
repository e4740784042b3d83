"""Ego subgraphs, kept as node indices, and disjoint unions of subgraphs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.catalog import EgoRule

MOST_HOPS = 5


@dataclass(frozen=True, eq=False)
class Union:
    """Induced subgraphs side by side. Row r is a copy of the graph's node `nodes[r]`."""

    nodes: np.ndarray
    adjacency: sp.csr_array
    offsets: np.ndarray

    @property
    def owner(self) -> np.ndarray:
        """The subgraph that each row belongs to."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


def ego_nodes(adjacency: sp.csr_array, centre: int, rule: EgoRule) -> np.ndarray:
    """The sorted nodes of `centre`'s subgraph. They depend on the graph alone, never on labels."""
    reached = np.zeros(adjacency.shape[0], bool)
    reached[centre] = True
    frontier, size = np.array([centre]), 1
    for hop in range(MOST_HOPS):
        if (hop >= rule.hops and size >= rule.least) or not len(frontier):
            break
        met = adjacency.indices[_entries(adjacency, frontier)]
        frontier = np.unique(met[~reached[met]])
        reached[frontier] = True
        size += len(frontier)
    reached[centre] = False
    others = np.flatnonzero(reached)
    if size > rule.most:
        others = np.random.default_rng(centre).choice(others, rule.most - 1, replace=False)
    return np.sort(np.append(others, centre)).astype(np.int32)


def union_of(adjacency: sp.csr_array, members: Sequence[np.ndarray]) -> Union:
    """The disjoint union of the subgraphs induced by each array of nodes."""
    offsets = np.cumsum([0, *map(len, members)])
    row_of = np.full(adjacency.shape[0], -1, np.int32)
    nodes = np.concatenate(members)
    entries = _entries(adjacency, nodes)
    sources = adjacency.indices[entries]
    bounds = np.r_[0, np.cumsum(adjacency.indptr[nodes + 1] - adjacency.indptr[nodes])]
    for own, start, stop in zip(members, offsets, offsets[1:], strict=False):
        row_of[own] = np.arange(start, stop)
        edges = slice(bounds[start], bounds[stop])
        sources[edges] = row_of[sources[edges]]
        row_of[own] = -1
    inside = np.flatnonzero(sources >= 0)
    pointers = np.searchsorted(inside, bounds).astype(np.int32)
    parts = (adjacency.data[entries[inside]], sources[inside], pointers)
    return Union(nodes, sp.csr_array(parts, shape=(len(nodes), len(nodes))), offsets)


def mean_pooling(owner: np.ndarray) -> sp.csr_array:
    """The matrix that averages the rows of each owner."""
    weights = (1 / np.bincount(owner)).astype(np.float32)[owner]
    return sp.csr_array((weights, (owner, np.arange(len(owner)))))


def in_chunks(members: Sequence[np.ndarray], rows: int) -> Iterator[Sequence[np.ndarray]]:
    """Consecutive groups of subgraphs with at most `rows` nodes, or one larger subgraph."""
    start = size = 0
    for index, own in enumerate(members):
        if size and size + len(own) > rows:
            yield members[start:index]
            start, size = index, 0
        size += len(own)
    yield members[start:]


def _entries(matrix: sp.csr_array, rows: np.ndarray) -> np.ndarray:
    """Where the given rows' entries lie in the matrix's `indices` and `data`."""
    starts = matrix.indptr[rows]
    lengths = matrix.indptr[rows + 1] - starts
    ends = np.cumsum(lengths)
    return np.arange(ends[-1]) + np.repeat(starts - ends + lengths, lengths)
