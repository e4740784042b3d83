"""GraphTOP (arXiv 2510.22451).

Where it leaves its source:
- Of more than `reach` nodes within two hops, a sample is kept.
- A learned adapter trains through the rewired subgraphs, and not through the edges' probabilities.

Choices made here: the MLP has one hidden layer with a ReLU, the temperature falls geometrically,
the head reads the centre, and a prediction takes the last temperature and no noise.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.methods.base import Method, Sizes
from gsp_tune.models.regions import Encode, Region, Site

SCORE_SCALE, LAST_TEMPERATURE = 0.2, 0.03
# The weights of the two terms that the loss adds for each subgraph.
ENTROPY, BALANCE = 2, 10


class _Subgraphs(NamedTuple):
    """The subgraphs of the nodes to embed. A spoke joins a centre to another node of its own."""

    unprompted: Region
    rewired: Region
    """Its edges are the spokes inwards, the spokes outwards, and the `others`."""
    others: Tensor
    """The weights of the edges that stay."""
    ends: Tensor
    """2 × spokes, as rows of `unprompted`."""
    owner: Tensor
    """Each spoke's subgraph."""
    spokes: Tensor
    """The number of spokes in each subgraph."""
    first_node: int
    """Part of the seed of the noise, so that each chunk of nodes gets its own."""


class GraphTOP(Method):
    """In v's two-hop subgraph, a learned edge to each other node u replaces v's own edges.

    Its probability is p = σ(MLP(hᵥ + hᵤ) / 0.2) on the unprompted embeddings, and its weight
    σ((logit p + logistic noise) / τ), with τ falling from 1 to 0.03. For each subgraph the loss
    adds 2 · mean entropy(p) + 10 · (mean p − 0.5)², which travels as the embedding's last column.
    """

    class Options(keys.Options):
        reach: int = keys.key(
            300, "The most nodes that are read within two hops of a node.", ge=2, le=10_000
        )

    acts_on = ("graph", "head")
    tasks = ("node",)
    readout = "centre"
    rewires = True

    def __init__(self, options: Options, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        width = sizes.embedding
        self.scorer = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
        self.seed, self.epoch = int(torch.randint(2**31, ())), 0

    def lay_out(self, site: Site) -> _Subgraphs:
        owner, members = site.within(2, self.options.reach)
        edges = site.induced(owner, members)
        is_centre = members == site.nodes[owner]
        centres = np.flatnonzero(is_centre)
        # Each spoke runs between its hub, which is a centre, and a node on the rim.
        rims = np.flatnonzero(~is_centre)
        hubs = centres[owner[rims]]
        # The spokes replace every edge between a centre and another node.
        stays = is_centre[edges.row] == is_centre[edges.col]
        source = np.r_[rims, hubs, edges.col[stays]]
        target = np.r_[hubs, rims, edges.row[stays]]
        nodes, row = np.unique(members, return_inverse=True)
        return _Subgraphs(
            unprompted=site.region(nodes),
            rewired=site.rewired(centres, source, target, copied=members),
            others=site.tensor(edges.data[stays]),
            ends=site.tensor(row[np.stack([hubs, rims])]),
            owner=site.tensor(owner[rims]),
            spokes=site.tensor(np.bincount(owner) - 1.0),
            first_node=int(site.nodes[0]),
        )

    def embed_nodes(self, layout: _Subgraphs, encode: Encode) -> Tensor:
        with torch.no_grad():
            h = encode(layout.unprompted)
            pairs = h.index_select(0, layout.ends[0]) + h.index_select(0, layout.ends[1])
        logit = self.scorer(pairs).squeeze(1) / SCORE_SCALE
        weight = self._spoke_weights(logit, layout.first_node)
        z = encode(layout.rewired, torch.cat([weight, weight, layout.others]))
        return torch.cat([z, _penalties(logit, layout)[:, None]], 1)

    def _spoke_weights(self, logit: Tensor, first_node: int) -> Tensor:
        if not self.training:
            return (logit / LAST_TEMPERATURE).sigmoid()
        # The noise has its own generator, so that a pause in training changes no draw.
        rng = np.random.default_rng([self.seed, self.epoch, first_node])
        noise = logit.new_tensor(rng.logistic(size=len(logit)))
        progress = min(1, self.epoch / max(1, self.sizes.epochs - 1))
        temperature = LAST_TEMPERATURE**progress
        return ((logit + noise) / temperature).sigmoid()

    def logits(self, z: Tensor) -> Tensor:
        return super().logits(z[:, :-1])

    def loss(self, z: Tensor, labels: Tensor) -> Tensor:
        return super().loss(z, labels) + z[:, -1].mean()

    def after_step(self) -> None:
        self.epoch += 1


def _penalties(logit: Tensor, layout: _Subgraphs) -> Tensor:
    """Returns 2 · mean entropy(p) + 10 · (mean p − 0.5)² over the spokes of each subgraph."""
    p = logit.sigmoid()
    terms = torch.stack([F.softplus(logit) - p * logit, p - 0.5])
    sums = terms.new_zeros(2, len(layout.spokes)).index_add(1, layout.owner, terms)
    entropy, excess = sums / layout.spokes.clamp_min(1)
    return ENTROPY * entropy + BALANCE * excess.square()
