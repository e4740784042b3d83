"""GraphMAE (Hou et al. 2022)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.models.encoder import Architecture, Encoder
from gsp_tune.pretrain.base import Objective
from gsp_tune.pretrain.batches import Batch


class GraphMAE(Objective):
    """Rebuild masked nodes' features from their neighbours: mean (1 − cos)^γ over them."""

    class Options(keys.Options):
        mask_rate: float = keys.key(
            0.5, "The share of the nodes whose features are hidden.", gt=0, lt=1
        )
        gamma: float = keys.key(
            2.0, "The exponent of the loss. The larger it is, the more hard nodes count.", ge=1
        )

    def __init__(self, options: Options, architecture: Architecture) -> None:
        super().__init__(options, architecture)
        self.token = nn.Parameter(torch.zeros(architecture.widths[0]))
        self.decoder = architecture.layer(architecture.widths[-1], architecture.widths[0])

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        count = max(1, round(self.options.mask_rate * len(batch.x)))
        masked = batch.tensor(batch.rng.permutation(len(batch.x))[:count])
        z = encoder(batch.x.index_put((masked,), self.token), batch.blocks)
        rebuilt = self.decoder(z.index_fill(0, masked, 0), batch.layer_block)
        error = 1 - F.cosine_similarity(rebuilt.index_select(0, masked), batch.x[masked])
        # Rounding can put a cosine above one, and a fractional power of a negative is NaN.
        return error.clamp_min(0).pow(self.options.gamma).mean()
