"""A graph as `recommended` first sees it: standardised, undirected, and on its leading axes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.graph import Graph
from gsp_tune.models.encoder import INPUT_WIDTH
from gsp_tune.views.data import ViewData

HOPS = {"node": 10, "graph": 2}
# The leading axes of this many rows are those of all rows, for any use that is made of them here.
ROWS_FOR_AXES = 20_000


@dataclass(frozen=True, eq=False)
class Projected:
    """It is made without any label."""

    data: ViewData
    axes: np.ndarray
    """features × axes."""

    @classmethod
    def of(cls, graph: Graph, text: str | None = None) -> Self:
        """Reads texts as the key `text` says. By default it reads both their words and vectors."""
        preprocess = Preprocessing.fit(graph, "standardised", undirected=True, text=text)
        graph = preprocess(graph)
        rows = np.sort(np.random.default_rng(0).permutation(graph.n_nodes)[:ROWS_FOR_AXES])
        axes = svd_projection(graph.features[rows], min(INPUT_WIDTH, graph.n_features))
        unit_rows = not preprocess.has_measurements
        return cls(ViewData(graph, torch.tensor(axes), HOPS[graph.task], unit_rows), axes)
