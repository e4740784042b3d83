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
from gsp_tune.data.receptive import Cut, Operators, renumbered, selection
from gsp_tune.data.subgraphs import graph_means, union_of
from gsp_tune.errors import GspTuneError
from gsp_tune.models.edges import Edges, shares
from gsp_tune.models.layers import Block, Layer, identity
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.own_net import OwnNet
from gsp_tune.storage import Bundle
from gsp_tune.wording import counted

INPUT_WIDTH = 100
STORED = ("backbone", "widths", "activation")
CLASSIFIER = "classifier."
"""In an encoder's file, the prefix of the arrays that supervised pre-training leaves beside it."""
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
    """The width of the input, and then that of each layer."""
    activation: str = "leaky_relu"
    source: str = ""
    """The text of a user's backbone. It is never stored, so that a checkpoint runs no code."""
    exposed: bool = False
    """Whether its blocks keep each layer's nodes and edges, for a method that acts on them."""

    @classmethod
    def of(cls, config: Config) -> "Architecture":
        """Returns the architecture of a configuration that builds its encoder and loads none."""
        network = config.network
        assert network is not None
        widths = [INPUT_WIDTH, *[network.hidden] * network.layers]
        return cls(network.backbone, widths, source=config.sources.get(network.backbone, ""))

    @classmethod
    def read(cls, encoder: Bundle, sources: Mapping[str, str] | None = None) -> "Architecture":
        """Returns a stored encoder's architecture. `sources` has users' backbones by name."""
        backbone, widths, activation = map(encoder.meta["architecture"].get, STORED)
        if is_plugin(backbone) and backbone not in (sources or {}):
            raise GspTuneError(
                f"This encoder uses the backbone {backbone}, and its file holds the weights but "
                f"not the code. Name that file too: backbone={backbone}"
            )
        return cls(backbone, widths, activation, (sources or {}).get(backbone, ""))

    @property
    def stored(self) -> dict[str, Any]:
        """The fields that an encoder's file records."""
        return {name: getattr(self, name) for name in STORED}

    @property
    def is_own(self) -> bool:
        """Whether it is a user's module, whose layers are out of reach."""
        return is_plugin(self.backbone)

    @property
    def layer(self) -> type[Layer]:
        """The backbone's layer class. GCN's stands in where the backbone is a user's module."""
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
        """Returns the layer's operators, normalised on that whole graph.

        An exposed architecture gets the identity as a last one, which gives each target's own row.
        """
        operators = list(self.layer.operators(adjacency))
        if self.exposed:
            operators.append(identity(adjacency))
        return operators

    def cut_of_copies(
        self, items: np.ndarray, adjacency: sp.csr_array, copied: np.ndarray, readout: sp.csr_array
    ) -> Cut:
        """Returns the cut of a graph whose rows are copies of the nodes in `copied`.

        A node may be copied many times, but its features are read once.
        """
        nodes, position = np.unique(copied, return_inverse=True)
        if self.is_own:
            return Cut(items, nodes, [[selection(position, len(nodes))], [adjacency]], readout)
        operators = self.operators(adjacency)
        first_layer = [
            renumbered(operator, position.astype(np.int32), len(nodes)) for operator in operators
        ]
        return Cut(items, nodes, [first_layer, *[operators] * (self.depth - 1)], readout)

    def cut_of_subgraphs(
        self, graph: Graph, items: np.ndarray, members: Sequence[np.ndarray]
    ) -> Cut:
        """Returns the cut in which each item is the mean over the subgraph of its `members`."""
        union = union_of(graph.adjacency, members)
        cut = self.cut_of_copies(items, union.adjacency, union.nodes, graph_means(union.offsets))
        return replace(cut, union=union)

    def blocks(self, cuts: Sequence[Cut], device: torch.device, copies: int = 1) -> list[Block]:
        """Returns a block for each layer. Several cuts, or `copies` of them, make a stack."""

        def stacked(per_cut: Sequence[Operators]) -> list[Matrix]:
            return [Matrix(parts, device, copies) for parts in zip(*per_cut, strict=True)]

        def operators_at(layer: int) -> list[Matrix]:
            return stacked([cut.blocks[layer] for cut in cuts])

        if self.is_linear:
            # A mean commutes with the last layer, which then transforms one row per item.
            folded = [[cut.readout @ operator for operator in cut.blocks[-1]] for cut in cuts]
            last = Block(stacked(folded))
        else:
            readout = Matrix([cut.readout for cut in cuts], device, copies)
            last = Block(operators_at(-1), readout)
        if self.is_own:
            return [replace(last, copied=operators_at(0)[0])]
        blocks: list[Block] = []
        for i in range(self.depth - 1):
            # Layers with the same operators share a block, so that the device holds it once.
            repeats = i > 0 and all(cut.blocks[i] is cut.blocks[i - 1] for cut in cuts)
            blocks.append(blocks[-1] if repeats else Block(operators_at(i)))
        return [*blocks, last]

    def whole_graph(self, adjacency: sp.csr_array, device: torch.device) -> list[Block]:
        """Returns the blocks that give every node's embedding."""
        if self.is_own:
            return [Block([Matrix([adjacency], device)])]
        block = Block([Matrix([operator], device) for operator in self.operators(adjacency)])
        return [block] * self.depth


class Hooks:
    """The places inside the encoder where a method can act. By default they change nothing."""

    reads_layers: ClassVar[bool] = False
    """Whether the embedding is the encoder's input and every layer's output, side by side."""

    def prompt_layer_weight(self, weight: Tensor, layer: int) -> Tensor:
        """Returns the weight to use for a layer's frozen one. `sizes.weights` has its shape."""
        return weight

    def prompt_edges(self, edges: Edges, layer: int) -> Tensor:
        """Returns what each target gathers before the layer's weight, as targets × width."""
        return edges.sum()

    def prompt_layer(self, h: Tensor, layer: int) -> Tensor:
        """Returns the prompted output of a layer, nodes × width. Treat each row on its own."""
        return h


class Encoder(nn.Module):
    """Layers with an activation between them and none after the last, or a user's module."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, widths = architecture, architecture.widths
        if architecture.is_own:
            net_class = BACKBONES.resolve(
                architecture.backbone, {architecture.backbone: architecture.source}
            )
            layers: list[nn.Module] = [OwnNet(net_class, widths[0], widths[-1], architecture.depth)]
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
        """Maps the first block's nodes × `widths[0]` to the last block's rows × `widths[-1]`.

        `hooks` and `edge_weights` act only in an exposed architecture. `edge_weights` has a tensor
        for each block, which stands in for the entries of that block's first operator.
        """
        if self.architecture.exposed:
            return self._forward_exposed(x, blocks, hooks or Hooks(), edge_weights)
        return self.after_first_layer(self.layers[0](x, blocks[0]), blocks)

    def _forward_exposed(
        self, x: Tensor, blocks: Sequence[Block], hooks: Hooks, edge_weights: Sequence[Tensor]
    ) -> Tensor:
        """Runs each layer in steps, so that the hooks can act between them."""
        activation = ACTIVATIONS[self.architecture.activation]
        layer_inputs: list[Tensor] = []
        for index, (frozen_layer, block) in enumerate(zip(self.layers, blocks, strict=True)):
            layer = _with_weight(
                frozen_layer, hooks.prompt_layer_weight(frozen_layer.weight, index)
            )
            if index:
                # A copy, since the activation works in place on what a hook may have returned.
                x = activation(x.clone())
            weights = _weights_of_edges(
                layer, x, block, edge_weights[index] if edge_weights else None
            )
            keep_targets = block.operators[-1]
            targets = keep_targets @ x
            if hooks.reads_layers:
                layer_inputs = [*(keep_targets @ h for h in layer_inputs), targets]
            gathered = hooks.prompt_edges(Edges(x, targets, weights, block.operators[0]), index)
            # The readout waits until the end, since `prompt_layer` acts on nodes and not on items.
            x = layer.finish(gathered, x, replace(block, readout=None))
            x = hooks.prompt_layer(x, index)
        if layer_inputs:
            x = torch.cat([*layer_inputs, x], -1)
        return blocks[-1].read_out(x)

    def after_first_layer(self, h: Tensor, blocks: Sequence[Block]) -> Tensor:
        """Runs the remaining layers on the first one's output `h`, which is overwritten."""
        activation = ACTIVATIONS[self.architecture.activation]
        for i in range(1, len(blocks)):
            h = self.layers[i](activation(h), blocks[i])
        return h

    @torch.no_grad()
    def embed(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Returns every node's embedding. The arguments are as PyG's layers take them."""
        sources, targets = edge_index.cpu().numpy()
        weights = None if edge_weight is None else edge_weight.cpu().numpy()
        adjacency = adjacency_of(sources, targets, len(x), weights)
        return self(x, self.architecture.whole_graph(adjacency, x.device))

    def bundle(self, **meta: Any) -> Bundle:
        """Returns the weights and the architecture, ready to be saved with `meta`."""
        return Bundle(
            "encoder", weights_of(self), {"architecture": self.architecture.stored, **meta}
        )

    @classmethod
    def from_bundle(cls, bundle: Bundle, sources: Mapping[str, str] | None = None) -> "Encoder":
        """Returns the stored encoder, frozen. `sources` has users' backbones by name."""
        encoder, bundle = cls(Architecture.read(bundle, sources)), network_alone(bundle)
        needed = {name: array.shape for name, array in weights_of(encoder).items()}
        stored = {name: array.shape for name, array in bundle.arrays.items()}
        for name in sorted(needed.keys() | stored.keys()):
            if needed.get(name) != stored.get(name):
                raise GspTuneError(
                    f"The weights do not fit {encoder.architecture.backbone}: "
                    f"{name.removeprefix(OWN_PREFIX)} is {stored.get(name, 'absent')} in the "
                    f"stored weights, and {needed.get(name, 'absent')} in the backbone. Use the "
                    "backbone as it was when the weights were saved."
                )
        load_weights(encoder, bundle.arrays)
        return encoder.requires_grad_(False).eval()


def network_alone(encoder: Bundle) -> Bundle:
    """Returns an encoder's weights and architecture, without its input or its classifier."""
    weights = {name: array for name, array in encoder.arrays.items() if name.startswith("layers.")}
    return Bundle("encoder", weights, {"architecture": encoder.meta["architecture"]})


def _with_weight(layer: Any, weight: Tensor) -> Layer:
    """Returns the layer with that weight. The frozen layer stays as it is: the splits share it."""
    if weight is not layer.weight:
        layer = copy.copy(layer)
        # Plain assignment would write to the table of parameters, which the copy shares.
        vars(layer)["weight"] = weight
    return layer


def _weights_of_edges(layer: Layer, x: Tensor, block: Block, given: Tensor | None) -> Tensor:
    """Returns the weight of each edge of the block, with a method's `given` weights applied."""
    edges = block.operators[0]
    attention = layer.weights(x, block)
    if attention is None:
        return edges.rows.values if given is None else given
    if given is None:
        return attention
    return shares(attention * given, edges.entry_rows, edges.shape[0])


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    """Returns a copy of every parameter and buffer, even a frozen or non-persistent one."""
    tensors = dict(module.named_buffers()) | module.state_dict()
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def load_weights(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """Puts `arrays` into the module, and leaves its other tensors as they are.

    Unlike `load_state_dict` it accepts a new shape, since training may have changed one.
    """
    for name, array in arrays.items():
        path, _, attribute = name.rpartition(".")
        owner = module.get_submodule(path)
        existing = getattr(owner, attribute, None)
        if isinstance(existing, Tensor):
            existing.data = torch.tensor(array)
        else:
            setattr(owner, attribute, torch.tensor(array))
