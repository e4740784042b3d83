"""EdgePrompt and EdgePrompt+ (Fu et al. 2025).

On another backbone than GCN, Â is that backbone's own weights or attention.
The prompts start at zero, so that a sparsity rule selects by their gradients.
"""

from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.config.options import DenseOptions
from gsp_tune.methods.base import Method, Sizes
from gsp_tune.methods.sparsity import L21
from gsp_tune.models.edges import Edges
from gsp_tune.models.layers import linear_weight


class EdgePrompt(Method):
    """Each layer adds its own vector to every message: Σⱼ Âᵢⱼ W(hⱼ + p)."""

    Options = DenseOptions
    acts_on = ("layers",)

    def __init__(self, options: DenseOptions, sizes: Sizes, k: int = 1) -> None:
        super().__init__(options, sizes)
        widths = sizes.layers[:-1] or [sizes.features]
        self._rows = [
            slice(end - width, end) for width, end in zip(widths, accumulate(widths), strict=True)
        ]
        # All layers' inputs × k in one matrix, so that one budget covers them.
        self.anchors = nn.Parameter(torch.zeros(sum(widths), k))
        self.sparsity_rule = L21.of("anchors", options)

    def prompt_edges(self, edges: Edges, layer: int) -> Tensor:
        shares = edges.total(self.mixture(edges, layer))
        return edges.sum() + shares @ self.anchors[self._rows[layer]].T

    def mixture(self, edges: Edges, layer: int) -> Tensor:
        """Returns each anchor's share in a message: edges × k, or 1 × k for all edges alike."""
        return edges.weight.new_ones(1, 1)

    def prompt_matrix(self) -> Tensor:
        return self.anchors


class EdgePromptPlus(EdgePrompt):
    """The vector is each edge's own mix of anchors, by softmax(LeakyReLU(U[hⱼ ‖ hᵢ] + c))."""

    class Options(DenseOptions):
        anchors: int = keys.key(10, "How many prompt vectors each layer has.", ge=1, le=1000)

    def __init__(self, options: Options, sizes: Sizes) -> None:
        k = options.anchors
        super().__init__(options, sizes, k)
        widths = (rows.stop - rows.start for rows in self._rows)
        self.scorers = nn.ParameterList(linear_weight(2 * width, k) for width in widths)
        self.offsets = nn.Parameter(torch.zeros(len(self._rows), k))

    def mixture(self, edges: Edges, layer: int) -> Tensor:
        # Nodes are scored first and gathered second, since there are fewer of them than edges.
        source_scorer, target_scorer = self.scorers[layer].chunk(2)
        scores = (edges.sources @ source_scorer).index_select(0, edges.source)
        target_scores = edges.targets @ target_scorer + self.offsets[layer]
        scores = scores + target_scores.index_select(0, edges.target)
        # Along a short last axis PyTorch's CPU softmax is several times slower.
        return F.leaky_relu(scores).T.softmax(0).T
