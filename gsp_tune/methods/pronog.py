"""ProNoG (github.com/Jaygagaga/ProNoG).

Where it leaves its source:
- The embeddings are fixed only under a frozen adapter. A learned one trains, as under any method.
- Of more than `reach` nodes within two hops, a sample is read.
- There is no dropout, and no gate on the embeddings before they are mixed.
- The cosines are the logits; the source puts a softmax before its cross-entropy.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.methods.base import Method, Sizes
from gsp_tune.models.edges import shares
from gsp_tune.models.prototypes import class_means
from gsp_tune.models.regions import Encode, Region, Site

BOTTLENECK = 64
"""The hidden width of the MLP."""
STRENGTH = 0.1
"""The factor on the MLP's output."""


@dataclass
class _Surroundings:
    """The nodes to embed, each paired with every other node within two hops of it."""

    region: Region
    centres: Tensor
    """The region's row for each node to embed."""
    owner: Tensor
    """For each pair, its centre's place in `centres`."""
    others: Tensor
    """For each pair, the region's row of the other node."""
    _last: tuple[Tensor, Tensor, Tensor] | None = None
    """The last `h` that `conditions` was given, and the two tensors that it returned."""

    def conditions(self, h: Tensor) -> tuple[Tensor, Tensor]:
        """Returns hᵥ and cᵥ for each centre.

        Fixed embeddings come as the same tensor each time, and so are mixed only once.
        """
        if self._last is None or self._last[0] is not h:
            h_centres, h_others = h.index_select(0, self.centres), h.index_select(0, self.others)
            unit_centres = F.normalize(h_centres).index_select(0, self.owner)
            cosines = (unit_centres * F.normalize(h_others)).sum(1)
            weights = shares(cosines.exp(), self.owner, len(h_centres))
            mixed = h_centres.index_add(0, self.owner, weights[:, None] * h_others)
            self._last = h, h_centres, mixed
        return self._last[1:]


class ProNoG(Method):
    """Cosine of hᵥ + 0.1·MLP(cᵥ) to the class means, where cᵥ is a mix of v's surroundings.

    cᵥ = hᵥ + Σᵤ softmaxᵤ(cos(hᵥ, hᵤ)) hᵤ, over the other nodes within two hops. A graph's embedding
    is the mean of its nodes'.
    """

    class Options(keys.Options):
        reach: int = keys.key(
            300, "The most nodes that are read within two hops of a node.", ge=2, le=10_000
        )

    acts_on = ("graph", "head")
    readout = "centre"
    means: Tensor

    def __init__(self, options: Options, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        del self.head, self.head_bias
        self.down = nn.Linear(sizes.embedding, BOTTLENECK)
        self.up = nn.Linear(BOTTLENECK, sizes.embedding)
        self.register_buffer("means", torch.zeros(sizes.classes, sizes.embedding))

    def lay_out(self, site: Site) -> _Surroundings:
        owner, members = site.within(2, self.options.reach)
        nodes, row = np.unique(members, return_inverse=True)
        is_centre = members == site.nodes[owner]
        return _Surroundings(
            region=site.region(nodes),
            centres=site.tensor(row[is_centre]),
            owner=site.tensor(owner[~is_centre]),
            others=site.tensor(row[~is_centre]),
        )

    def embed_nodes(self, layout: _Surroundings, encode: Encode) -> Tensor:
        h, condition = layout.conditions(encode(layout.region))
        return h.add(self.up(self.down(condition).tanh()), alpha=STRENGTH)

    def logits(self, z: Tensor) -> Tensor:
        return F.normalize(z) @ F.normalize(self.means).T

    def loss(self, z: Tensor, labels: Tensor) -> Tensor:
        means = class_means(z, labels, self.sizes.classes)
        return F.cross_entropy(F.normalize(z) @ F.normalize(means).T, labels)

    def after_training(self, z: Tensor, labels: Tensor) -> None:
        self.means.copy_(class_means(z, labels, self.sizes.classes))
