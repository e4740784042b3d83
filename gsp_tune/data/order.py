"""An order of the items that follows their ids, so that the order of a file's rows has no effect.

Splits, masks, samples and ties all go by position. Files are often sorted by label or by date, and
ids often count along with them, so the ids are hashed and not sorted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gsp_tune.data.graph import Dataset
from gsp_tune.data.receptive import renumbered


def lots(ids: Sequence[str], salt: str) -> np.ndarray:
    """For each id, a number from 0 to 1 that looks random, and depends on it and `salt` alone.

    Stored models and sealed test sets rely on these numbers, so they must never change.
    """
    hashes = pd.util.hash_array(np.array(ids, object), hash_key=salt.rjust(16), categorize=False)
    return hashes / 2.0**64


def item_order(dataset: Dataset) -> np.ndarray:
    """The items' positions in `dataset`, in the order that `in_id_order` gives them."""
    return np.argsort(lots(dataset.item_ids, "order"), kind="stable")


def in_id_order(dataset: Dataset, items: np.ndarray | None = None) -> Dataset:
    """The same data, whichever order its rows came in. `items` is its `item_order`, if known."""
    graph, items = dataset.graph, item_order(dataset) if items is None else items
    nodes, offsets = items, None
    if graph.offsets is not None:
        sizes = np.diff(graph.offsets)
        within = lots(dataset.node_ids, "order") if dataset.node_ids else np.arange(graph.n_nodes)
        nodes = np.lexsort([within, np.repeat(np.argsort(items), sizes)])
        offsets = np.r_[0, np.cumsum(sizes[items])]
    positions = np.empty(graph.n_nodes, np.int32)
    positions[nodes] = np.arange(graph.n_nodes)
    adjacency = type(graph.adjacency)(renumbered(graph.adjacency[nodes], positions, graph.n_nodes))
    adjacency.sort_indices()
    if folds := dataset.folds:
        folds = replace(folds, parts=folds.parts[:, items], labels=folds.labels[items])
    by_node = {"features": graph.features[nodes], "texts": graph.texts and graph.texts.take(nodes)}
    return replace(
        dataset,
        graph=replace(graph, adjacency=adjacency, offsets=offsets, **by_node),
        labels=dataset.labels[items],
        ids=np.array(dataset.item_ids, object)[items].tolist(),
        parts=None if dataset.parts is None else dataset.parts[items],
        chosen=None if dataset.chosen is None else dataset.chosen[items],
        table=None,
        folds=folds,
        node_ids=dataset.node_ids and np.array(dataset.node_ids, object)[nodes].tolist(),
    )
