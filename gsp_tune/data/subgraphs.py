"""Ego subgraphs, kept as node indices, and disjoint unions of subgraphs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gsp_tune.config.catalog import EgoRule
from gsp_tune.data.graph import Weighted

MOST_HOPS = 5
# A node with more neighbours is a hub: an ego subgraph follows only a sample of its edges.
HUB_DEGREE = 4096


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
    """The sorted nodes of `centre`'s subgraph. They depend on the graph alone, never on labels.

    The cost is bounded, whatever the size of the graph or of its hubs. Of too many nodes it keeps
    a sample; with weights, those that a walk from the centre is likeliest to reach.
    """
    rng = np.random.default_rng(centre)
    reached = frontier = np.array([centre], np.int32)
    weighted, chances = isinstance(adjacency, Weighted), np.ones(1)
    for hop in range(MOST_HOPS):
        if (hop >= rule.hops and len(reached) >= rule.least) or not len(frontier):
            break
        hub = _degrees(adjacency, frontier) > HUB_DEGREE
        entries = _entries(adjacency, frontier[~hub])
        if hub.any():
            starts, stops = (adjacency.indptr[frontier[hub] + end, None] for end in (0, 1))
            sampled = rng.integers(starts, stops, (len(starts), 2 * rule.most))
            entries = np.append(entries, sampled)
        new = _without(_distinct(adjacency.indices[entries]), reached)
        if weighted:
            step = _walked(adjacency, entries, frontier, chances[-len(frontier) :], new)
            chances = np.append(chances, step)
        reached, frontier = np.append(reached, new), new
    others = np.sort(reached[1:])
    if len(reached) > rule.most and weighted:
        others = reached[1:][np.argsort(-chances[1:], kind="stable")[: rule.most - 1]]
    elif len(reached) > rule.most:
        others = rng.choice(others, rule.most - 1, replace=False)
    return np.sort(np.append(others, centre)).astype(np.int32)


def _without(in_order: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.setdiff1d` for distinct, sorted nodes. That is slow on arrays so small."""
    places = in_order.searchsorted(others)
    is_kept = np.ones(len(in_order), bool)
    is_kept[places[places != in_order.searchsorted(others, "right")]] = False
    return in_order[is_kept]


def _walked(
    adjacency: sp.csr_array,
    entries: np.ndarray,
    rows: np.ndarray,
    chances: np.ndarray,
    new: np.ndarray,
) -> np.ndarray:
    """The chance that a random walk is at each `new` node after one more step.

    It is now at `rows` with those `chances`, and follows the edges at `entries` by their weights.
    """
    row = np.searchsorted(adjacency.indptr[rows + 1], entries, "right")
    weights, ends = adjacency.data[entries], adjacency.indices[entries]
    flow, onward = chances[row] * weights / np.bincount(row, weights)[row], np.isin(ends, new)
    return np.bincount(np.searchsorted(new, ends[onward]), flow[onward], len(new))


def union_of(adjacency: sp.csr_array, members: Sequence[np.ndarray]) -> Union:
    """The disjoint union of the subgraphs induced by each array of nodes."""
    offsets = np.cumsum([0, *map(len, members)])
    nodes = np.concatenate(members)
    degrees = _degrees(adjacency, nodes)
    hubs = np.flatnonzero(degrees > HUB_DEGREE)
    degrees[hubs] = 0
    entries = _entries(adjacency, nodes[degrees > 0])
    sources = adjacency.indices[entries]
    bounds = np.r_[0, np.cumsum(degrees)]
    # Counted from 1, because zeros cost nothing until they are written, however large the graph.
    row_of = np.zeros(adjacency.shape[0], np.int32)
    for subgraph, start, stop in zip(members, offsets[:-1], offsets[1:], strict=True):
        row_of[subgraph] = np.arange(start, stop) + 1
        edges = slice(bounds[start], bounds[stop])
        sources[edges] = row_of[sources[edges]]
        row_of[subgraph] = 0
    inside = np.flatnonzero(sources)
    pointers = np.searchsorted(inside, bounds).astype(np.int32)
    parts = (adjacency.data[entries[inside]], sources[inside] - 1, pointers)
    induced = sp.csr_array(parts, shape=(len(nodes), len(nodes)))
    if len(hubs):
        induced += _rows_of_hubs(adjacency, nodes, offsets, hubs)
    return Union(nodes, type(adjacency)(induced), offsets)


def _rows_of_hubs(
    adjacency: sp.csr_array, nodes: np.ndarray, offsets: np.ndarray, hubs: np.ndarray
) -> sp.csr_array:
    """The hubs' rows of a union. Each subgraph's few nodes are looked up among a hub's edges."""
    adjacency.sort_indices()
    entries = []
    for row, subgraph in zip(hubs, np.searchsorted(offsets, hubs, "right") - 1, strict=True):
        columns = np.arange(offsets[subgraph], offsets[subgraph + 1], dtype=np.int32)
        start, stop = adjacency.indptr[nodes[row] : nodes[row] + 2]
        wanted = nodes[columns].astype(adjacency.indices.dtype)
        at = start + np.searchsorted(adjacency.indices[start : stop - 1], wanted)
        met = adjacency.indices[at] == wanted
        entries.append((adjacency.data[at[met]], np.full(met.sum(), row, np.int32), columns[met]))
    counts, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return sp.csr_array((counts, (rows, columns)), shape=(len(nodes), len(nodes)))


def mean_pooling(owner: np.ndarray) -> sp.csr_array:
    """The matrix that averages the rows of each owner."""
    weights = (1 / np.bincount(owner)).astype(np.float32)[owner]
    return sp.csr_array((weights, (owner, np.arange(len(owner)))))


def graph_means(offsets: np.ndarray) -> sp.csr_array:
    """graphs × nodes: the matrix that averages each graph's nodes."""
    return mean_pooling(np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)))


def in_chunks(members: Sequence[np.ndarray], rows: int) -> Iterator[Sequence[np.ndarray]]:
    """Consecutive groups of subgraphs with at most `rows` nodes, or one larger subgraph."""
    start = size = 0
    for index, subgraph in enumerate(members):
        if size and size + len(subgraph) > rows:
            yield members[start:index]
            start, size = index, 0
        size += len(subgraph)
    yield members[start:]


def _degrees(matrix: sp.csr_array, rows: np.ndarray) -> np.ndarray:
    return matrix.indptr[rows + 1] - matrix.indptr[rows]


def _entries(matrix: sp.csr_array, rows: np.ndarray) -> np.ndarray:
    """Where the given rows' entries lie in the matrix's `indices` and `data`."""
    lengths = _degrees(matrix, rows)
    ends = np.cumsum(lengths)
    return np.arange(lengths.sum()) + np.repeat(matrix.indptr[rows] - ends + lengths, lengths)


def _distinct(values: np.ndarray) -> np.ndarray:
    """The different values, sorted. `np.unique` is several times slower on arrays this short."""
    values = np.sort(values)
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])
