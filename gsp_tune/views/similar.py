"""A view over a graph of its own, which links the nodes whose features are alike."""

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from gsp_tune.data.neighbours import nearest
from gsp_tune.views.base import View
from gsp_tune.views.data import ViewData

NEAREST, HOPS = 10, 2


class Similar(View):
    """The features, smoothed over links from each node to the ten that are most like it."""

    reads_edges = False

    def rows(self, data: ViewData) -> Tensor:
        links = data.remembered("links", lambda: links_to_nearest(data.features.cpu().numpy()))
        return data.scaled(data.smoothed(data.features, links, HOPS))


def links_to_nearest(features: np.ndarray) -> sp.csr_array:
    """Each link runs both ways, and weighs the cosine of its two ends."""
    neighbours, cosines = nearest(features, NEAREST)
    n_nodes, per_node = neighbours.shape
    pointers = per_node * np.arange(n_nodes + 1, dtype=np.int32)
    entries = (cosines.clip(0).ravel(), neighbours.ravel(), pointers)
    links = sp.csr_array(entries, shape=(n_nodes, n_nodes))
    return sp.csr_array(links.maximum(links.T))
