"""Link prediction."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gsp_tune.models.encoder import Encoder
from gsp_tune.pretrain.base import Objective
from gsp_tune.pretrain.batches import Batch

HIDDEN_SHARE = 0.15
MOST_HIDDEN = 8192


class EdgePred(Objective):
    """Tell hidden edges from random pairs by zᵤ·zᵥ, with binary cross-entropy."""

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        edges = batch.edges[:, batch.rng.permutation(batch.edges.shape[1])]
        n_hidden = min(MOST_HIDDEN, int(np.ceil(HIDDEN_SHARE * edges.shape[1])))
        z = encoder(batch.x, batch.blocks_with(edges[:, n_hidden:]))
        negatives = [batch.random_nodes(max(n_hidden, 1)) for _ in range(2)]
        u, v = batch.tensor(np.hstack([edges[:, :n_hidden], negatives]))
        logits = (z.index_select(0, u) * z.index_select(0, v)).sum(1)
        linked = torch.arange(len(u), device=z.device) < n_hidden
        return F.binary_cross_entropy_with_logits(logits, linked.float())
