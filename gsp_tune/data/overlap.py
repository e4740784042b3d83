"""The items of a source that are also labelled items of the target.

Pre-training must not see their labels, or validation and the test would be answered from memory.
This asks which of the target's items have a label, and never what that label is.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from gsp_tune.data.column_matching import NOT_A_WORD, Columns, Conversion
from gsp_tune.data.graph import UNLABELLED, Dataset, Features, Graph, symmetrised
from gsp_tune.data.subgraphs import graph_means

SKETCH_WIDTH = 8
# Sketches that differ by less than this share of their usual length are of equal rows.
ROUNDING = 1e-5
# A row that more items than this have, as is usual with a few categories, identifies none of them.
MOST_TWINS = 3
# Items with equal numbers are the same if they are this much nearer than items at random, or if
# this share of their edges is the same.
NEARER, SHARED_EDGES = 0.5, 0.1


def labelled_in_both(source: Dataset, target: Dataset) -> np.ndarray:
    """Returns whether each of the source's items is one that has a label in the target.

    Two items are the same if they have the same id, or the same features and few others do.
    """
    is_shared = np.zeros(source.graph.n_items, bool)
    if source.graph.task != target.graph.task:
        return is_shared
    has_label = (target.folds.labels if target.folds else target.labels) != UNLABELLED
    sketches = _sketches(source, target)
    in_source = pd.Index(source.item_ids).get_indexer(target.item_ids)
    pairs = in_source[in_source >= 0], np.flatnonzero(in_source >= 0)
    if len(pairs[0]) and _ids_mean_the_same(source, target, pairs, sketches):
        is_shared[pairs[0][has_label[pairs[1]]]] = True
    if sketches and has_label.any():
        of_source, of_target = sketches
        within = ROUNDING * np.sqrt(np.square(of_source).sum(1).mean())
        # A tree cannot divide equal rows, so it gets each once.
        rows, row_of_item, counts = np.unique(
            of_source, axis=0, return_inverse=True, return_counts=True
        )
        distances, nearest = KDTree(rows).query(of_target[has_label], distance_upper_bound=within)
        twins = nearest[np.isfinite(distances)]
        is_shared |= np.isin(row_of_item, twins[counts[twins] <= MOST_TWINS])
    return is_shared


def _ids_mean_the_same(
    source: Dataset,
    target: Dataset,
    pairs: tuple[np.ndarray, np.ndarray],
    sketches: tuple[np.ndarray, np.ndarray] | None,
) -> bool:
    """Any two graphs that count their items up have ids in common, so there the data decides."""
    if not (ids_count_up(source) and ids_count_up(target)):
        return True
    if sketches:
        ours, theirs = (sketch[items] for sketch, items in zip(sketches, pairs, strict=True))
        at_random = np.random.default_rng(0).permutation(theirs)
        if np.square(ours - theirs).sum() < NEARER * np.square(ours - at_random).sum():
            return True
    if source.graph.task == "graph":
        return False
    first, second = (
        symmetrised(data.graph.adjacency[items][:, items]) != 0
        for data, items in zip((source, target), pairs, strict=True)
    )
    n_shared = first.multiply(second).nnz - np.count_nonzero(first.diagonal() & second.diagonal())
    by_chance = first.nnz * second.nnz / len(pairs[0]) ** 2
    return n_shared - by_chance > SHARED_EDGES * min(first.nnz, second.nnz)


def ids_count_up(data: Dataset) -> bool:
    """Whether its ids are like 0, 1, 2 or n1, n2, n3."""
    numbers = pd.Series(data.item_ids).str.extract(r"^\D*(\d{1,15})$")[0]
    return bool(numbers.notna().all() and numbers.astype(float).max() < 2 * len(numbers))


def _sketches(source: Dataset, target: Dataset) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns a few random sums of each item's shared features, or None if none is shared."""
    ours, theirs = Columns.of(source), Columns.of(target)
    (shared,) = np.nonzero(ours.places_in(theirs) >= 0)
    if not len(shared):
        return None
    directions = np.random.default_rng(0).normal(size=(len(shared) + 1, SKETCH_WIDTH))
    is_word = ours.text_of[shared] != NOT_A_WORD

    def sketch(graph: Graph, columns: Columns) -> np.ndarray:
        x: Features = Conversion.between(columns, ours, shared)(graph.features)
        # A word's weight is rounded, so only its presence counts.
        rows = (x != 0) @ (directions[1:] * is_word[:, None]) + x @ (
            directions[1:] * ~is_word[:, None]
        )
        if graph.offsets is None:
            return rows
        rows += graph.adjacency.sum(axis=1)[:, None] * directions[0]
        return graph_means(graph.offsets) @ rows * np.diff(graph.offsets)[:, None]

    return sketch(source.graph, ours), sketch(target.graph, theirs)
