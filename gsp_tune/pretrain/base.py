"""What a self-supervised objective is."""

from typing import Any, ClassVar

from torch import Tensor, nn

from gsp_tune.config import keys
from gsp_tune.models.encoder import Architecture, Encoder
from gsp_tune.pretrain.batches import Batch


class Objective(nn.Module):
    """A loss that pre-trains the encoder without labels. Subclass it and override `loss`.

    Its own parameters, such as a decoder's, train with the encoder and are then discarded. Name it
    in a space as `pretrain.objective: my_file.py:Class`.

    Args:
        options: The values of the keys that its `Options` class declares.
        architecture: The encoder's shape. Its `widths` are the input's and then each layer's.

    This one rebuilds the features from a noisy copy:

    >>> import torch
    >>> class Denoise(gsp_tune.Objective):
    ...     def __init__(self, options, architecture):
    ...         super().__init__(options, architecture)
    ...         self.decoder = torch.nn.Linear(architecture.widths[-1], architecture.widths[0])
    ...
    ...     def loss(self, encoder, batch):
    ...         noisy = batch.x + 0.1 * torch.randn_like(batch.x)
    ...         return (self.decoder(encoder(noisy, batch.blocks)) - batch.x).square().mean()
    """

    Options: ClassVar[Any] = keys.Options
    """Its keys, which a space sets under `pretrain`."""
    pooled: ClassVar[bool] = False
    """Whether it compares whole graphs, so that one large graph must be cut into subgraphs."""
    reads_labels: ClassVar[bool] = False
    """Whether it is the bundled `supervised`. No other objective is given any label."""

    def __init__(self, options: Any, architecture: Architecture) -> None:
        super().__init__()
        self.options = options

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        """The loss on one batch. `encoder(batch.x, batch.blocks)` embeds all its nodes."""
        raise NotImplementedError


class Untrained(Objective):
    """No pre-training: a random, frozen encoder."""
