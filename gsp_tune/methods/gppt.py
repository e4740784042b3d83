"""GPPT (Sun et al. 2022)."""

import torch
from torch import Tensor, nn

from gsp_tune.config.keys import Options
from gsp_tune.methods.base import Method, Sizes
from gsp_tune.models.prototypes import class_means

ORTHOGONALITY = 1e-3
KMEANS_ROUNDS = 10


class GPPT(Method):
    """A neighbourhood mean z is routed to one of C clusters, whose task tokens E give Ez.

    The clusters are k-means of the training items, and z goes to the centre c with the largest c·z.
    """

    acts_on = ("head",)
    tasks = ("node",)
    objective = "edgepred"
    readout = "neighbourhood"
    centres: Tensor

    def __init__(self, options: Options, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        del self.head, self.head_bias
        self.tokens = nn.Parameter(torch.zeros(sizes.classes, sizes.classes, sizes.embedding))
        self.register_buffer("centres", torch.zeros(sizes.classes, sizes.embedding))

    def before_training(self, z: Tensor, labels: Tensor) -> None:
        means = class_means(z, labels, self.sizes.classes)
        self.tokens.copy_(means)
        self.centres.copy_(means)
        for _ in range(KMEANS_ROUNDS):
            self._move_centres(z)

    def logits(self, z: Tensor) -> Tensor:
        by_cluster = (z @ self.tokens.flatten(0, 1).T).unflatten(1, self.tokens.shape[:2])
        routed = (z.detach() @ self.centres.T).argmax(1)
        return by_cluster[torch.arange(len(z), device=z.device), routed]

    def loss(self, z: Tensor, labels: Tensor) -> Tensor:
        # A learned adapter moves the embeddings, and the clusters follow them.
        self._move_centres(z.detach())
        overlap = self.tokens @ self.tokens.mT - torch.eye(self.sizes.classes, device=z.device)
        return super().loss(z, labels) + ORTHOGONALITY * torch.linalg.matrix_norm(overlap).mean()

    def _move_centres(self, z: Tensor) -> None:
        """Does one round of k-means. A centre that no item is nearest to stays where it is."""
        clusters = torch.cdist(z, self.centres).argmin(1)
        means = class_means(z, clusters, self.sizes.classes)
        self.centres.copy_(torch.where(means.any(1, keepdim=True), means, self.centres))
