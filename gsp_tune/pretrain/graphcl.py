"""GraphCL (You et al. 2020)."""

import numpy as np
from torch import Tensor

from gsp_tune.models.encoder import Encoder
from gsp_tune.pretrain.batches import Batch
from gsp_tune.pretrain.contrastive import Contrastive

PERTURBED_SHARE = 0.1


class GraphCL(Contrastive):
    """Match two perturbed copies of each graph, with nodes, edges and features dropped."""

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        return self.nt_xent(_perturbed(encoder, batch), _perturbed(encoder, batch))


def _perturbed(encoder: Encoder, batch: Batch) -> Tensor:
    """Returns each graph's mean embedding, after dropping nodes, edges and features at random."""

    def kept(*shape: int) -> np.ndarray:
        return batch.rng.random(shape, np.float32) >= PERTURBED_SHARE

    is_node_kept = kept(len(batch.x))
    edges = batch.edges[:, is_node_kept[batch.edges].all(0) & kept(batch.edges.shape[1])]
    z = encoder(batch.x * batch.tensor(kept(*batch.x.shape)), batch.blocks_with(edges))
    present = batch.tensor(is_node_kept[:, None]).float()
    return batch.pool(z * present) / batch.pool(present).clamp_min(1e-6)
