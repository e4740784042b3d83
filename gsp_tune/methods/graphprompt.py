"""GraphPrompt (Liu et al. 2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config.keys import Options
from gsp_tune.methods.base import Method, Sizes
from gsp_tune.models.prototypes import class_means

TEMPERATURE = 0.1


class GraphPrompt(Method):
    """Cosine of readout(p ⊙ h) to each class's prototype, the mean of its shots."""

    acts_on = ("head",)
    objective = "graphprompt"
    prototypes: Tensor

    def __init__(self, options: Options, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        del self.head, self.head_bias
        self.gate = nn.Parameter(torch.ones(sizes.embedding))
        self.register_buffer("prototypes", torch.zeros(sizes.classes, sizes.embedding))

    def logits(self, z: Tensor) -> Tensor:
        return self._similarity(z, self.prototypes)

    def loss(self, z: Tensor, labels: Tensor) -> Tensor:
        prototypes = class_means(z, labels, self.sizes.classes)
        return F.cross_entropy(self._similarity(z, prototypes), labels)

    def after_training(self, z: Tensor, labels: Tensor) -> None:
        self.prototypes.copy_(class_means(z, labels, self.sizes.classes))

    def _similarity(self, z: Tensor, prototypes: Tensor) -> Tensor:
        # The readout is a mean, so gating its result is gating every node.
        return F.normalize(self.gate * z) @ F.normalize(self.gate * prototypes).T / TEMPERATURE
