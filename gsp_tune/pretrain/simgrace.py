"""SimGRACE (Xia et al. 2022)."""

import torch
from torch import Tensor
from torch.func import functional_call

from gsp_tune.models.encoder import Encoder
from gsp_tune.pretrain.batches import Batch
from gsp_tune.pretrain.contrastive import Contrastive

NOISE = 0.1


class SimGRACE(Contrastive):
    """Match each graph to its embedding under weights with noise of each tensor's own scale."""

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        with torch.no_grad():
            noisy = {
                name: p + NOISE * p.std(correction=0) * torch.randn(p.shape).to(p.device)
                for name, p in encoder.named_parameters()
            }
            second = functional_call(encoder, noisy, (batch.x, batch.blocks))
        return self.nt_xent(batch.pool(encoder(batch.x, batch.blocks)), batch.pool(second))
