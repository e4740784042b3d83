"""What GraphCL and SimGRACE share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config.keys import Options
from gsp_tune.models.encoder import Architecture
from gsp_tune.pretrain.base import Objective

TEMPERATURE = 0.2


class Contrastive(Objective):
    """An objective that matches two embeddings of each graph."""

    pooled = True

    def __init__(self, options: Options, architecture: Architecture) -> None:
        super().__init__(options, architecture)
        width = architecture.widths[-1]
        self.projector = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def nt_xent(self, first: Tensor, second: Tensor) -> Tensor:
        """Returns the cross-entropy of picking each graph's other embedding out of the batch."""
        similarity = F.normalize(self.projector(first)) @ F.normalize(self.projector(second)).T
        partners = torch.arange(len(first), device=first.device)
        logits = similarity / TEMPERATURE
        return (F.cross_entropy(logits, partners) + F.cross_entropy(logits.T, partners)) / 2
