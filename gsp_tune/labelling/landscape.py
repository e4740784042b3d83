"""One row for each item, made without labels, in which items of a class tend to lie together.

Nothing tells yet whether the classes follow the features, the neighbours, the communities or the
degrees. So all of those views count, and the one that is right most often counts most.
"""

from collections.abc import Iterator

import numpy as np
import torch

from gsp_tune.data.features import unit_rows
from gsp_tune.data.graph import Graph
from gsp_tune.data.subgraphs import graph_means
from gsp_tune.labelling.projected import Projected
from gsp_tune.training.place import places_of
from gsp_tune.views import similar
from gsp_tune.views.counted import Size, Structure
from gsp_tune.views.data import ViewData
from gsp_tune.views.features import Neighbours, Smoothed
from gsp_tune.views.mixer import CONSTANT, VARIANCE_FLOOR

N_AXES = 32
# Each axis is scaled by its variance to this power, so the leading ones count a little more.
EMPHASIS = 0.2


def landscape_of(graph: Graph, items: np.ndarray) -> np.ndarray:
    """Returns a row of length one for each of the `items`, which are a sample of the graph's."""
    data = Projected.of(graph).data
    views = _of_nodes(data, items) if graph.offsets is None else _of_graphs(data, items)
    joined = np.hstack([weight * _of_unit_spread(rows) for rows, weight in views])
    variances, axes = np.linalg.eigh(joined.T @ joined)
    shares = variances.clip(0) / max(variances[-1], np.finfo(float).tiny) + VARIANCE_FLOOR
    return unit_rows(joined @ (axes * shares**EMPHASIS)[:, -N_AXES:]).astype(np.float32)


def _of_nodes(data: ViewData, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Yields each view with its weight. Only one at a time is held for the whole graph."""
    yield Smoothed(None).rows(data).numpy()[nodes], 1.0
    own = data.features.numpy()[nodes]
    # Links to similar nodes are sought within the sample, which is what keeps this quick.
    alike = data.smoothed(torch.from_numpy(own), similar.links_to_nearest(own), similar.HOPS)
    yield data.scaled(alike).numpy(), 0.7
    yield Neighbours(None).rows(data).numpy()[nodes], 0.5
    yield places_of(data.adjacency)[nodes], 0.5
    yield _standardised(Structure(None).rows(data)[nodes]), 0.4


def _of_graphs(data: ViewData, graphs: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    assert data.graph.offsets is not None
    means = graph_means(data.graph.offsets)[graphs]
    yield means @ Smoothed(None).rows(data).numpy(), 1.0
    yield _standardised(Size(None).rows(data)[graphs]), 0.7
    yield _standardised(means @ Structure(None).rows(data)), 0.4


def _standardised(rows: np.ndarray) -> np.ndarray:
    return np.hstack([_of_unit_spread(column[:, None]) for column in rows.T])


def _of_unit_spread(rows: np.ndarray) -> np.ndarray:
    """Centres the rows, and scales them to a mean square length of one, unless all are alike."""
    centred = rows - rows.mean(0, dtype=float)
    spread = np.linalg.norm(centred)
    is_constant = spread <= CONSTANT * np.linalg.norm(rows)
    return 0 * centred if is_constant else centred * len(rows) ** 0.5 / spread
