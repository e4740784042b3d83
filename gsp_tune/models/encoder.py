"""The GNN that is pre-trained, frozen and prompted."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.config.registry import BACKBONES, is_plugin
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph, adjacency_of
from gsp_tune.data.reading import counted
from gsp_tune.data.receptive import Cut, Operators, renumbered, selection
from gsp_tune.data.subgraphs import graph_means, union_of
from gsp_tune.errors import GspTuneError
from gsp_tune.models.edges import Edges, shares
from gsp_tune.models.layers import Block, Layer, identity
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.own_net import OwnNet
from gsp_tune.storage import Bundle

INPUT_WIDTH = 100
STORED = ("backbone", "widths", "activation")
OWN_PREFIX = "layers.0.net."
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
    source: str = ""
    """The text of a user's backbone. It is never stored, so that a checkpoint runs no code."""
    exposed: bool = False
    """Whether its blocks keep each layer's nodes and edges, for a method that acts on them."""

    @classmethod
    def of(cls, config: Config) -> "Architecture":
        """That of an encoder which the configuration builds, rather than loads."""
        network = config.network
        assert network is not None
        widths = [INPUT_WIDTH, *[network.hidden] * network.layers]
        return cls(network.backbone, widths, source=config.sources.get(network.backbone, ""))

    @classmethod
    def read(cls, encoder: Bundle, sources: Mapping[str, str] | None = None) -> "Architecture":
        """That of a stored one. `sources` has the text of a user's backbone, by name."""
        backbone, widths, activation = map(encoder.meta["architecture"].get, STORED)
        if is_plugin(backbone) and backbone not in (sources or {}):
            raise GspTuneError(
                f"This encoder is a {backbone}, and holds its weights but not its code. Name that "
                f"file too: backbone={backbone}"
            )
        return cls(backbone, widths, activation, (sources or {}).get(backbone, ""))

    @property
    def stored(self) -> dict[str, Any]:
        """What a bundle says of it."""
        return {name: getattr(self, name) for name in STORED}

    @property
    def is_own(self) -> bool:
        """Whether it is a user's module, whose layers are out of reach."""
        return is_plugin(self.backbone)

    @property
    def layer(self) -> type[Layer]:
        """The backbone's layer. Where one is wanted beside a user's module, it is GCN's."""
        return BACKBONES.resolve("gcn" if self.is_own else self.backbone, {})

    @property
    def is_linear(self) -> bool:
        """Whether a layer's operators commute with the adapter, the prompt and the readout."""
        return self.layer.linear and not (self.is_own or self.exposed)

    @property
    def depth(self) -> int:
        """The number of layers."""
        return len(self.widths) - 1

    def operators(self, adjacency: sp.csr_array) -> Operators:
        """The layer's, normalised on that whole graph. Where exposed, the last is the identity."""
        return [*self.layer.operators(adjacency), *([identity(adjacency)] if self.exposed else [])]

    def cut_of_copies(
        self, items: np.ndarray, adjacency: sp.csr_array, copied: np.ndarray, readout: sp.csr_array
    ) -> Cut:
        """For a graph whose rows are copies of the nodes `copied`, each of which is read once."""
        nodes, position = np.unique(copied, return_inverse=True)
        if self.is_own:
            return Cut(items, nodes, [[selection(position, len(nodes))], [adjacency]], readout)
        operators = self.operators(adjacency)
        first = [renumbered(own, position.astype(np.int32), len(nodes)) for own in operators]
        return Cut(items, nodes, [first, *[operators] * (self.depth - 1)], readout)

    def cut_of_subgraphs(
        self, graph: Graph, items: np.ndarray, members: Sequence[np.ndarray]
    ) -> Cut:
        """For items that are each the mean over the subgraph of some `members`."""
        union = union_of(graph.adjacency, members)
        cut = self.cut_of_copies(items, union.adjacency, union.nodes, graph_means(union.offsets))
        return replace(cut, union=union)

    def blocks(self, cuts: Sequence[Cut], device: torch.device, copies: int = 1) -> list[Block]:
        """The blocks of one cut, or as a stack those of several, or of `copies` of them."""

        def stacked(per_cut: Sequence[Operators]) -> list[Matrix]:
            return [Matrix(parts, device, copies) for parts in zip(*per_cut, strict=True)]

        if self.is_linear:
            # A mean commutes with the last layer, which then transforms one row per item.
            last = Block(stacked([[c.readout @ op for op in c.blocks[-1]] for c in cuts]))
        else:
            readout = Matrix([cut.readout for cut in cuts], device, copies)
            last = Block(stacked([cut.blocks[-1] for cut in cuts]), readout)
        if self.is_own:
            return [replace(last, copied=stacked([cut.blocks[0] for cut in cuts])[0])]
        blocks: list[Block] = []
        for i in range(self.depth - 1):
            repeats = i > 0 and all(cut.blocks[i] is cut.blocks[i - 1] for cut in cuts)
            blocks.append(blocks[-1] if repeats else Block(stacked([c.blocks[i] for c in cuts])))
        return [*blocks, last]

    def whole_graph(self, adjacency: sp.csr_array, device: torch.device) -> list[Block]:
        """Blocks that give every node's embedding."""
        if self.is_own:
            return [Block([Matrix([adjacency], device)])]
        return [Block([Matrix([own], device) for own in self.operators(adjacency)])] * self.depth


class Hooks:
    """Where a method can act inside the encoder. As they stand they change nothing."""

    reads_layers: ClassVar[bool] = False
    """Whether the embedding is the encoder's input and every layer's output, side by side."""

    def prompt_layer_weight(self, weight: Tensor, layer: int) -> Tensor:
        """A layer's frozen weight, to the one that it uses. The shape is in `sizes.weights`."""
        return weight

    def prompt_edges(self, edges: Edges, layer: int) -> Tensor:
        """rows written × width: what each node gathers, before the layer's weight."""
        return edges.sum()

    def prompt_layer(self, h: Tensor, layer: int) -> Tensor:
        """A layer's output, nodes × its width, to the same. Treat each row on its own."""
        return h


class Encoder(nn.Module):
    """Layers with an activation between them and none after the last, or a user's module."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, widths = architecture, architecture.widths
        if architecture.is_own:
            kind = BACKBONES.resolve(
                architecture.backbone, {architecture.backbone: architecture.source}
            )
            layers: list[nn.Module] = [OwnNet(kind, widths[0], widths[-1], architecture.depth)]
        else:
            layers = [architecture.layer(*pair) for pair in pairwise(widths)]
        self.layers: Any = nn.ModuleList(layers)

    def __repr__(self) -> str:
        layers = counted(self.architecture.depth, "layer")
        widths = " → ".join(map(str, self.architecture.widths))
        size = counted(sum(parameter.numel() for parameter in self.parameters()), "parameter")
        return f"Encoder({self.architecture.backbone}, {layers}, widths {widths}, {size})"

    def forward(
        self,
        x: Tensor,
        blocks: Sequence[Block],
        hooks: Hooks | None = None,
        edge_weights: Sequence[Tensor] = (),
    ) -> Tensor:
        """The first block's nodes × `widths[0]`, to the last one's rows × `widths[-1]`.

        Where it is exposed, `edge_weights` stand in for the entries of each block's first operator.
        """
        if not self.architecture.exposed:
            return self.after_first_layer(self.layers[0](x, blocks[0]), blocks)
        hooks, activation = hooks or Hooks(), ACTIVATIONS[self.architecture.activation]
        earlier: list[Tensor] = []
        for index, (layer, block) in enumerate(zip(self.layers, blocks, strict=True)):
            if (weight := hooks.prompt_layer_weight(layer.weight, index)) is not layer.weight:
                layer = copy.copy(layer)  # The splits share the frozen one.
                vars(layer)["weight"] = weight
            # A copy, since the activation works in place on what a hook may have returned.
            x, matrix = activation(x.clone()) if index else x, block.operators[0]
            weights = layer.weights(x, block)
            if weights is None:
                weights = edge_weights[index] if edge_weights else matrix.rows.values
            elif edge_weights:
                weights = shares(weights * edge_weights[index], matrix.entry_rows, matrix.shape[0])
            own = block.operators[-1] @ x
            if hooks.reads_layers:
                earlier = [*(block.operators[-1] @ h for h in earlier), own]
            mixed = hooks.prompt_edges(Edges(x, own, weights, matrix), index)
            x = hooks.prompt_layer(layer.finish(mixed, x, replace(block, readout=None)), index)
        return blocks[-1].read_out(torch.cat([*earlier, x], -1) if earlier else x)

    def after_first_layer(self, h: Tensor, blocks: Sequence[Block]) -> Tensor:
        """`h` is overwritten."""
        activation = ACTIVATIONS[self.architecture.activation]
        for i in range(1, len(blocks)):
            h = self.layers[i](activation(h), blocks[i])
        return h

    @torch.no_grad()
    def embed(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Every node's embedding, from arguments as PyG's layers take them."""
        sources, targets = edge_index.cpu().numpy()
        weights = None if edge_weight is None else edge_weight.cpu().numpy()
        adjacency = adjacency_of(sources, targets, len(x), weights)
        return self(x, self.architecture.whole_graph(adjacency, x.device))

    def bundle(self, **meta: Any) -> Bundle:
        """Its weights and architecture, for saving."""
        return Bundle(
            "encoder", weights_of(self), {"architecture": self.architecture.stored, **meta}
        )

    @classmethod
    def from_bundle(cls, bundle: Bundle, sources: Mapping[str, str] | None = None) -> "Encoder":
        """Frozen. `sources` has the text of a user's backbone, by name."""
        encoder = cls(Architecture.read(bundle, sources))
        wanted = {name: array.shape for name, array in weights_of(encoder).items()}
        found = {name: array.shape for name, array in bundle.arrays.items()}
        for name in sorted(wanted.keys() | found.keys()):
            if wanted.get(name) != found.get(name):
                raise GspTuneError(
                    f"The weights do not fit {encoder.architecture.backbone}: "
                    f"{name.removeprefix(OWN_PREFIX)} is {found.get(name, 'absent')} in them, and "
                    f"{wanted.get(name, 'absent')} in it."
                )
        load_weights(encoder, bundle.arrays)
        return encoder.requires_grad_(False).eval()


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
