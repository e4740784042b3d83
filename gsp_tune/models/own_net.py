"""A user's own backbone, called as PyG's basic models are."""

import inspect
from typing import Any

from torch import Tensor, nn

from gsp_tune.errors import GspTuneError
from gsp_tune.models.layers import Block


class OwnNet(nn.Module):
    """Wraps a user's whole module, so that it stands in for an encoder's first and only layer.

    Its block has one operator: the plain adjacency of the nodes that it runs on.
    """

    def __init__(self, kind: Any, inputs: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.net, self._hidden = kind(inputs, hidden, layers), hidden
        self._weighted = "edge_weight" in inspect.signature(self.net.forward).parameters

    def forward(self, x: Tensor, block: Block) -> Tensor:
        """Maps rows read × inputs to rows written × hidden."""
        if block.copied is not None:
            x = block.copied @ x
        if self._weighted:
            h = self.net(x, block.edge_index, edge_weight=block.edge_weight)
        else:
            h = self.net(x, block.edge_index)
        if not isinstance(h, Tensor) or h.shape != (len(x), self._hidden):
            returned = f"the shape {tuple(h.shape)}" if isinstance(h, Tensor) else type(h).__name__
            raise GspTuneError(
                f"{type(self.net).__name__} returned {returned} for {len(x)} nodes. It has to "
                f"return nodes × hidden_channels, {(len(x), self._hidden)}."
            )
        return block.read_out(h)

    def train(self, mode: bool = True) -> "OwnNet":
        """Sets the mode. A frozen module stays in evaluation: no dropout, and fixed batch norms."""
        return super().train(mode and any(p.requires_grad for p in self.parameters()))
