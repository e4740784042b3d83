"""Deep Graph Infomax (Veličković et al. 2019)."""

import torch.nn.functional as F
from torch import Tensor

from gsp_tune.config.keys import Options
from gsp_tune.models.encoder import Architecture, Encoder
from gsp_tune.models.layers import glorot
from gsp_tune.pretrain.base import Objective
from gsp_tune.pretrain.batches import Batch


class DGI(Objective):
    """Tell nodes from those of a graph with shuffled features, by z·W·(the graph's summary)."""

    def __init__(self, options: Options, architecture: Architecture) -> None:
        super().__init__(options, architecture)
        self.discriminator = glorot(architecture.widths[-1], architecture.widths[-1])

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        real = encoder(batch.x, batch.blocks)
        shuffled = batch.x[batch.tensor(batch.rng.permutation(len(batch.x)))]
        fake = encoder(shuffled, batch.blocks)
        probes = batch.pool(real).sigmoid() @ self.discriminator
        probes = probes.index_select(0, batch.tensor(batch.owner))
        return (F.softplus(-(real * probes).sum(1)) + F.softplus((fake * probes).sum(1))).mean()
