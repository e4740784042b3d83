"""DAGPrompT (github.com/Cqkkkkkk/DAGPrompT).

Where it leaves its source:
- It reads out as `readout` says. The source pools subgraphs that it fills by the centre's label.
- It runs on any objective's encoder; the source pre-trains its own, on links.
- The gates start at one and the offsets at zero, not at random, so that a sparsity rule selects by
  their gradients. The layers' weights in a prediction do not train, nor does any edge's weight.
- The low-rank update is to the weight that follows a layer's sum over the edges. GIN's second
  weight, and attention's own, stay as they are.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.config.options import DenseOptions
from gsp_tune.methods.base import Method, Sizes
from gsp_tune.methods.sparsity import L1
from gsp_tune.models.layers import linear_weight
from gsp_tune.models.prototypes import SHARPNESS, class_means


class DAGPrompT(Method):
    """Weights W + AB; every layer's output is gated, and scored by cosine to its own prototypes.

    A prototype is its class's mean plus an offset. The loss is the sum of the layers'
    cross-entropies on cosine / 0.1, and a prediction weighs layer l's cosines by α(1 − α)ˡ.
    """

    class Options(DenseOptions):
        rank: int = keys.key(8, "The rank of the update to each frozen weight.", ge=1, le=1000)
        alpha: float = keys.key(
            0.5, "α: in a prediction, layer l counts α(1 − α)ˡ. The input is layer 0.", gt=0, lt=1
        )

    acts_on = ("layers", "head")
    reads_layers = True
    means: Tensor

    def __init__(self, options: Options, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        del self.head, self.head_bias
        self.down = nn.ParameterList(linear_weight(n, options.rank) for n, _ in sizes.weights)
        self.up = nn.ParameterList(torch.zeros(options.rank, n) for _, n in sizes.weights)
        # Each gate minus one, for all layers side by side, so that zero leaves a feature as it is.
        self.gates = nn.Parameter(torch.zeros(sizes.embedding))
        self.offsets = nn.Parameter(torch.zeros(sizes.classes, sizes.embedding))
        self.register_buffer("means", torch.zeros(sizes.classes, sizes.embedding))
        self.sparsity_rule = L1.of("gates", options)

    def prompt_layer_weight(self, weight: Tensor, layer: int) -> Tensor:
        return torch.addmm(weight, self.down[layer], self.up[layer])

    def logits(self, z: Tensor) -> Tensor:
        cosines = self._cosines(z, self.means)
        weights = (1 - self.options.alpha) ** torch.arange(len(cosines), device=z.device)
        return SHARPNESS * torch.tensordot(weights / weights.sum(), cosines, 1)

    def loss(self, z: Tensor, labels: Tensor) -> Tensor:
        cosines = self._cosines(z, class_means(z, labels, self.sizes.classes))
        layers = len(cosines)
        return layers * F.cross_entropy(SHARPNESS * cosines.flatten(0, 1), labels.repeat(layers))

    def after_training(self, z: Tensor, labels: Tensor) -> None:
        self.means.copy_(class_means(z, labels, self.sizes.classes))

    def _cosines(self, z: Tensor, means: Tensor) -> Tensor:
        """Returns each layer's cosines to its prototypes, as layers × items × classes.

        The readout is a mean, so gating an item's embedding is the same as gating each of its
        nodes.
        """
        gates = 1 + self.gates
        rows = torch.cat([gates * z, gates * means + self.offsets])
        units = (F.normalize(layer) for layer in rows.split(list(self.sizes.layers), 1))
        return torch.stack([layer[: len(z)] @ layer[len(z) :].T for layer in units])
