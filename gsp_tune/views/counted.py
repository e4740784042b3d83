"""The views that are counted from the edges alone."""

import numpy as np

from gsp_tune.data.graph import symmetrised
from gsp_tune.views.base import View
from gsp_tune.views.data import ViewData


class _Degrees(View):
    width = 3
    keeps_lengths = True

    def weight(self, n_features: int) -> float:
        # Three columns with the weight of a hundred features would become the leading axes,
        # however little they say of the classes.
        return min(1.0, 3 / n_features**0.5)


class Structure(_Degrees):
    """The node's log degree, the mean of that over its neighbours, and the mean of those means."""

    def rows(self, data: ViewData) -> np.ndarray:
        degrees = np.log1p(data.adjacency.sum(axis=1))
        around = data.neighbour_shares @ degrees
        return np.c_[degrees, around, data.neighbour_shares @ around]


class Direction(_Degrees):
    """The node's log in-degree and log out-degree as the edges were given, and their difference."""

    reads_direction = True

    def rows(self, data: ViewData) -> np.ndarray:
        incoming, outgoing = (np.log1p(data.as_given.sum(axis=axis)) for axis in (1, 0))
        return np.c_[incoming, outgoing, incoming - outgoing]


class Size(View):
    """A whole graph's log number of nodes, log number of edges and mean degree."""

    width = 3
    tasks = ("graph",)
    describes_graphs = True

    def rows(self, data: ViewData) -> np.ndarray:
        offsets = data.graph.offsets
        assert offsets is not None
        nodes = np.diff(offsets)
        edges = np.add.reduceat(symmetrised(data.adjacency).sum(axis=1), offsets[:-1])
        return np.c_[np.log(nodes), np.log1p(edges), edges / nodes]
