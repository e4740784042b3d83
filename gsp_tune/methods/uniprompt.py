"""UniPrompt (arXiv 2509.22416).

Where it leaves its source:
- The nearest nodes are found by `features` as the pipeline scales them, and past 32,768 nodes among
  a sample.
- The weights always count and train. The source detaches the embeddings under DGI and GRACE, and
  under GraphMAE runs a GAT that reads no weight. A prediction reads A as it is after the last step.
- The source knows one graph. Here an edge is known by the features of its two ends: on another
  graph it keeps its weight, and an unknown one gets that of an edge which no gradient has reached.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.data.graph import Graph
from gsp_tune.data.neighbours import nearest
from gsp_tune.methods.base import Method
from gsp_tune.models.layers import GCN
from gsp_tune.models.regions import Encode, Region, Site

STEEPNESS = 6


class _Edges(NamedTuple):
    """The edges from each node to its nearest nodes, followed by the edges of Â."""

    source: np.ndarray
    target: np.ndarray
    names: np.ndarray
    """What identifies each edge to a nearest node."""
    normalised: np.ndarray
    """The weights of the edges of Â."""


class _Fused(NamedTuple):
    """The region of a graph that has both kinds of edges, and where their weights come from."""

    region: Region
    normalised: Tensor
    places: Tensor | slice
    """For each edge to a nearest node, its place in w."""


# All splits and trials on a graph share the search for neighbours.
_edges_by_graph: WeakKeyDictionary[Graph, dict[int, _Edges]] = WeakKeyDictionary()


class UniPrompt(Method):
    """The graph drifts towards learned edges from each node to its nearest by features.

    They have the weights K = ELU(6w − 6) + 1, with w from 1. Each epoch A ← τA + (1 − τ)K, from
    A = Â, and only that epoch's K has a gradient. The encoder normalises A again.
    """

    class Options(keys.Options):
        nearest: int = keys.key(
            50,
            "How many of the most similar nodes each node gets a learned edge to.",
            ge=1,
            le=1000,
        )
        retention: float = keys.key(
            0.9999, "τ: the share of the graph that each epoch keeps as it is.", gt=0, le=1
        )

    acts_on = ("graph", "nodes")
    tasks = ("node",)
    readout = "node"
    rewires = True
    names: Tensor
    grown: Tensor
    """With `remaining` · Â, it makes up A."""
    remaining: Tensor

    def see_graph(self, graph: Graph) -> None:
        names, retention = _edges(graph, self.options.nearest).names, self.options.retention
        self.register_buffer("names", torch.from_numpy(names))
        # One more weight than there are edges: the last stands for any edge that is unknown.
        self.w = nn.Parameter(torch.ones(len(names) + 1))
        self.register_buffer("grown", torch.full((len(names) + 1,), 1 - retention))
        self.register_buffer("remaining", torch.tensor(retention))

    def lay_out(self, site: Site) -> _Fused:
        edges = _edges(site.graph, self.options.nearest)
        known_names = self.names.cpu().numpy()
        places: Tensor | slice
        if np.array_equal(edges.names, known_names):
            places = slice(-1)  # It is the graph that was trained on, so all but the last apply.
        else:
            places = site.tensor(_places_among(known_names, edges.names))
        region = site.rewired(site.nodes, edges.source, edges.target)
        return _Fused(region, site.tensor(edges.normalised), places)

    def embed_nodes(self, layout: _Fused, encode: Encode) -> Tensor:
        grown = self.grown
        if torch.is_grad_enabled():  # This epoch's K is in it already, and needs only its gradient.
            new = self._new()
            grown = grown + (new - new.detach())
        weight = torch.cat([grown[layout.places], self.remaining * layout.normalised])
        return encode(layout.region, weight)

    def after_step(self) -> None:
        self.grown.mul_(self.options.retention).add_(self._new())
        self.remaining.mul_(self.options.retention)

    def _new(self) -> Tensor:
        """Returns (1 − τ)K, which is what an epoch adds to the graph."""
        return (1 - self.options.retention) * (F.elu(STEEPNESS * self.w - STEEPNESS) + 1)


def _places_among(known: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Returns the place of each name in `known`, or `len(known)` for one that is not there."""
    unknown = len(known)
    order = np.argsort(known, kind="stable")
    # A name beyond the largest known one lands on the entry that is appended.
    candidates = np.append(order, unknown)[np.searchsorted(known[order], names)]
    is_known = np.append(known, 0)[candidates] == names
    return np.where(is_known, candidates, unknown)


def _edges(graph: Graph, k: int) -> _Edges:
    edges_by_k = _edges_by_graph.setdefault(graph, {})
    if k not in edges_by_k:
        neighbours, _ = nearest(graph.features, k)
        source = np.repeat(np.arange(graph.n_nodes), neighbours.shape[1])
        target = neighbours.ravel()
        node_names = _node_names(graph)
        normalised = GCN.operators(graph.adjacency)[0].tocoo()
        edges_by_k[k] = _Edges(
            source=np.r_[source, normalised.col],
            target=np.r_[target, normalised.row],
            names=node_names[source] << 32 | node_names[target],
            normalised=normalised.data,
        )
    return edges_by_k[k]


def _node_names(graph: Graph) -> np.ndarray:
    """Returns 32 bits for each node, which depend only on its features."""
    # A random projection tells nodes apart, and rounding it hides the order of its sum.
    direction = np.random.default_rng(0).normal(size=graph.n_features)
    return (graph.features @ direction).astype(np.float32).view(np.uint32).astype(np.int64)
