"""What a self-supervised objective is."""

from typing import Any, ClassVar

from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.models.encoder import Architecture, Encoder
from gsp_tune.pretrain.batches import Batch


class Objective(nn.Module):
    """A loss without labels. Its own parameters train with the encoder and are then discarded."""

    Options: ClassVar[Any] = keys.Options
    """Its keys, which a space sets under `pretrain`."""
    pooled: ClassVar[bool] = False
    """Whether it compares whole graphs, so that one large graph must be cut into subgraphs."""

    def __init__(self, options: Any, architecture: Architecture) -> None:
        super().__init__()
        self.options = options

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        """A scalar. `encoder(batch.x, batch.blocks)` gives nodes × embedding."""
        raise NotImplementedError


class Untrained(Objective):
    """No pre-training: a random, frozen encoder."""
