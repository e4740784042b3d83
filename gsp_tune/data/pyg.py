"""Datasets from PyTorch Geometric's objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from gsp_tune.data.features import STRUCTURAL_COLUMNS, structural_features
from gsp_tune.data.graph import UNLABELLED, Dataset, Graph, adjacency_of, compact
from gsp_tune.data.splits import PARTS
from gsp_tune.errors import GspTuneError


def from_pyg(source: Any, name: str = "data", *, masks: bool = True) -> Dataset:
    """One `Data` is a node task and several are a graph task. A negative or NaN `y` is unknown.

    With `masks`, `train_mask`, `val_mask` and `test_mask` act as a `split` column.
    """
    if hasattr(source, "to_data_list"):
        source = source.to_data_list()
    several = isinstance(source, Sequence | torch.utils.data.Dataset)
    graphs = list(source) if several else [source]
    if not graphs or any(getattr(graph, "edge_index", None) is None for graph in graphs):
        raise GspTuneError("A dataset must be a PyG Data with edge_index, or a sequence of them.")
    offsets = np.cumsum([0, *(graph.num_nodes for graph in graphs)])
    if (np.diff(offsets) == 0).any():
        raise GspTuneError(f"Graph {np.diff(offsets).argmin()} has no nodes. Remove it.")
    edges = np.hstack([_edges(g) + start for g, start in zip(graphs, offsets, strict=False)])
    adjacency = adjacency_of(edges[0], edges[1], offsets[-1])
    featureless = graphs[0].x is None or graphs[0].x.numel() == 0
    features = structural_features(adjacency) if featureless else _features(graphs)
    graph = Graph(features, adjacency, offsets if len(graphs) > 1 else None)

    values = _labels(graphs, graph)
    parts = _parts(graphs[0]) if masks and len(graphs) == 1 else None
    known = values >= 0 if parts is None else (values >= 0) & (parts >= 0)
    classes, index = np.unique(values[known], return_inverse=True)
    labels = np.full(graph.n_items, UNLABELLED)
    labels[known] = index
    columns = STRUCTURAL_COLUMNS if featureless else None
    return Dataset(name, graph, labels, [str(int(c)) for c in classes], None, columns, parts)


def _edges(graph: Any) -> np.ndarray:
    edges = graph.edge_index.cpu().numpy()
    if edges.size and not 0 <= edges.min() <= edges.max() < graph.num_nodes:
        raise GspTuneError(f"edge_index names nodes outside 0 to {graph.num_nodes - 1}.")
    return edges


def _features(graphs: list[Any]) -> Any:
    parts = [graph.x.detach().cpu() for graph in graphs]
    if parts[0].layout == torch.strided:
        x = (torch.cat(parts) if len(parts) > 1 else parts[0]).float()
        features = compact(x.reshape(len(x), -1).numpy())
    else:
        x = torch.cat([part.to_sparse_coo() for part in parts]).coalesce()
        features = compact(sp.coo_array((x.values().numpy(), x.indices().numpy()), x.shape))
    if not np.isfinite(features.data if sp.issparse(features) else features).all():
        raise GspTuneError("x holds NaN or infinity. Replace them, for example by column means.")
    return features


def _labels(graphs: list[Any], graph: Graph) -> np.ndarray:
    missing = torch.full((graph.n_items // len(graphs),), UNLABELLED)
    given = [missing if g.y is None else torch.as_tensor(g.y).cpu().flatten() for g in graphs]
    values = np.nan_to_num(torch.cat(given).double().numpy(), nan=UNLABELLED)
    if len(values) != graph.n_items or (values % 1).any():
        raise GspTuneError(f"y must hold one whole class number for each {graph.task}.")
    return values


def _parts(graph: Any) -> np.ndarray | None:
    masks = {i: graph[f"{part}_mask"] for i, part in enumerate(PARTS) if f"{part}_mask" in graph}
    if not masks:
        return None
    # Without a train_mask, whatever the other masks leave is for training.
    parts = np.full(graph.num_nodes, -1 if 0 in masks else 0)
    for index, mask in masks.items():
        if mask.shape != (graph.num_nodes,):
            raise GspTuneError(
                f"{PARTS[index]}_mask has shape {tuple(mask.shape)}. Keep one column, or delete it."
            )
        parts[mask.cpu().bool().numpy()] = index
    return parts
