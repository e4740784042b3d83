"""GraphPrompt's pre-training (Liu et al. 2023)."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from gsp_tune.models.encoder import Encoder
from gsp_tune.models.layers import with_self_loops
from gsp_tune.models.matrix import Matrix
from gsp_tune.pretrain.base import Objective
from gsp_tune.pretrain.batches import Batch

TEMPERATURE = 0.2
MOST_TRIPLETS = 4096


class GraphPrompt(Objective):
    """By the cosine of neighbourhood sums, a node is nearer to a neighbour than to a stranger."""

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        looped = with_self_loops(batch.adjacency)
        sums = F.normalize(Matrix([looped], batch.x.device) @ encoder(batch.x, batch.blocks))
        pairs = np.hstack([batch.edges, batch.edges[::-1]])
        node, neighbour = pairs[:, batch.rng.permutation(pairs.shape[1])[:MOST_TRIPLETS]]
        other = batch.random_nodes(len(node))
        # A random node that happens to be a neighbour is no stranger, so its triplet is dropped.
        apart = (looped + looped.T)[node, other] == 0 if len(node) else slice(0)
        triplets = batch.tensor(np.stack([node, neighbour, other])[:, apart])
        anchor, near, far = (sums.index_select(0, nodes) for nodes in triplets)
        margin = (anchor * (far - near)).sum(1) / TEMPERATURE
        return F.softplus(margin).sum() / max(1, len(margin))
