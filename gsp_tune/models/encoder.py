"""The GNN that is pre-trained, frozen and prompted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config.trial import Config
from gsp_tune.data.graph import adjacency_of
from gsp_tune.data.receptive import Cut, Operators
from gsp_tune.models.layers import BACKBONES, Block, Layer
from gsp_tune.models.matrix import Matrix
from gsp_tune.storage import Bundle

INPUT_WIDTH = 100
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "leaky_relu": F.leaky_relu_,
    "relu": F.relu_,
    "elu": F.elu_,
    "gelu": F.gelu,
    "tanh": torch.tanh,
}


@dataclass(frozen=True)
class Architecture:
    """An encoder without its weights."""

    backbone: str
    widths: Sequence[int]
    """The input's, then each layer's."""
    activation: str = "leaky_relu"

    @classmethod
    def of(cls, config: Config) -> "Architecture":
        """That of an encoder which the configuration builds, rather than loads."""
        network = config.network
        assert network is not None
        return cls(network.backbone, [INPUT_WIDTH, *[network.hidden] * network.layers])

    @property
    def layer(self) -> type[Layer]:
        """The backbone's class."""
        return BACKBONES[self.backbone]

    @property
    def depth(self) -> int:
        """The number of layers."""
        return len(self.widths) - 1

    def blocks(self, cuts: Sequence[Cut], device: torch.device, copies: int = 1) -> list[Block]:
        """The blocks of one cut, or as a stack those of several, or of `copies` of them."""

        def stacked(per_cut: Sequence[Operators]) -> list[Matrix]:
            return [Matrix(parts, device, copies) for parts in zip(*per_cut, strict=True)]

        blocks: list[Block] = []
        for i in range(self.depth - 1):
            repeats = i > 0 and all(cut.blocks[i] is cut.blocks[i - 1] for cut in cuts)
            blocks.append(blocks[-1] if repeats else Block(stacked([c.blocks[i] for c in cuts])))
        if self.layer.linear:
            # A mean commutes with the last layer, which then transforms one row per item.
            last = Block(stacked([[c.readout @ op for op in c.blocks[-1]] for c in cuts]))
        else:
            readout = Matrix([cut.readout for cut in cuts], device, copies)
            last = Block(stacked([cut.blocks[-1] for cut in cuts]), readout)
        return [*blocks, last]

    def whole_graph(self, adjacency: sp.csr_array, device: torch.device) -> list[Block]:
        """Blocks that give every node's embedding."""
        operators = self.layer.operators(adjacency)
        return [Block([Matrix([operator], device) for operator in operators])] * self.depth


class Encoder(nn.Module):
    """Layers with an activation between them and none after the last."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.layers: Any = nn.ModuleList(
            architecture.layer(*widths) for widths in pairwise(architecture.widths)
        )

    def forward(self, x: Tensor, blocks: Sequence[Block]) -> Tensor:
        """The first block's nodes × `widths[0]`, to the last one's rows × `widths[-1]`."""
        return self.after_first_layer(self.layers[0](x, blocks[0]), blocks)

    def after_first_layer(self, h: Tensor, blocks: Sequence[Block]) -> Tensor:
        """`h` is overwritten."""
        activation = ACTIVATIONS[self.architecture.activation]
        for i in range(1, len(blocks)):
            h = self.layers[i](activation(h), blocks[i])
        return h

    @torch.no_grad()
    def embed(self, x: Tensor, edge_index: Tensor) -> Tensor:
        """Every node's embedding, from arguments as PyG's layers take them."""
        sources, targets = edge_index.cpu().numpy()
        return self(
            x, self.architecture.whole_graph(adjacency_of(sources, targets, len(x)), x.device)
        )

    def bundle(self, **meta: Any) -> Bundle:
        """Its weights and architecture, for saving."""
        return Bundle(
            "encoder", weights_of(self), {"architecture": vars(self.architecture), **meta}
        )

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "Encoder":
        """Frozen."""
        encoder = cls(Architecture(**bundle.meta["architecture"]))
        encoder.load_state_dict({name: torch.tensor(a) for name, a in bundle.arrays.items()})
        return encoder.requires_grad_(False)


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    """Every parameter and buffer, also those that are frozen or not persistent."""
    tensors = dict(module.named_buffers()) | module.state_dict()
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def load_weights(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Those that `arrays` lacks stay as they are. Training may have changed a tensor's shape."""
    for name, array in arrays.items():
        path, _, own = name.rpartition(".")
        owner, tensor = module.get_submodule(path), torch.tensor(array)
        if isinstance(before := getattr(owner, own, None), Tensor):
            before.data = tensor
        else:
            setattr(owner, own, tensor)
