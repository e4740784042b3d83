"""The views that are made of a node's features and those of the nodes around it."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gsp_tune.data.graph import Graph
from gsp_tune.views.base import View
from gsp_tune.views.data import ViewData, shares_of_others


class Raw(View):
    """The node's own features, without regard to the edges."""

    reads_edges = False

    def rows(self, data: ViewData) -> Tensor:
        return data.features

    def weight(self, n_features: int) -> float:
        return 0.5  # Nothing has been averaged in it, so it is the noisiest view.


class Smoothed(View):
    """The features after `hops` steps of smoothing over the edges."""

    reads_hops = True

    def rows(self, data: ViewData) -> Tensor:
        return data.scaled(data.smoothed(data.features, data.adjacency, data.hops))


class Propagated(View):
    """The features less their mean, after `hops` steps of smoothing, with their lengths kept."""

    reads_hops = True
    scaled_after_prompt = False
    mean: Tensor

    def fit(self, graph: Graph, adapter: Tensor) -> None:
        mean = np.ones(graph.n_nodes, np.float32) @ graph.features / graph.n_nodes
        self.register_buffer("mean", torch.tensor(mean, device=adapter.device) @ adapter)

    def rows(self, data: ViewData) -> Tensor:
        # The mean that an earlier release stored may end in the adapter's zero padding.
        centred = data.features - self.mean[: data.features.shape[1]]
        return data.smoothed(centred, data.adjacency, data.hops)


class Neighbours(View):
    """The mean features of the node's neighbours, without its own."""

    def rows(self, data: ViewData) -> Tensor:
        return _mean_over(data.adjacency, data)


class Incoming(View):
    """The mean features of the nodes that link to it, as the edges were given."""

    reads_direction = True

    def rows(self, data: ViewData) -> Tensor:
        return _mean_over(data.as_given, data)


class Outgoing(View):
    """The mean features of the nodes that it links to, as the edges were given."""

    reads_direction = True

    def rows(self, data: ViewData) -> Tensor:
        return _mean_over(data.as_given.T.tocsr(), data)


def _mean_over(adjacency: sp.csr_array, data: ViewData) -> Tensor:
    return data.scaled(data.product(shares_of_others(adjacency), data.scaled(data.features)))


class Encoded(View):
    """The output of the pre-trained encoder."""

    needs_encoder = True
