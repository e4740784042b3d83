"""Encoders that were trained elsewhere with PyG's layers."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gsp_tune.config.registry import BACKBONES, is_plugin, own_source
from gsp_tune.errors import GspTuneError, one_line, suggestion
from gsp_tune.models.encoder import ACTIVATIONS, Architecture, Encoder

LINEARS = {"sage": ("lin_l", "lin_r"), "transformer": ("lin_value", "lin_skip")}
"""By backbone, the PyG modules whose weights make up a layer's. For the others it is `lin`."""
BIASES = {"sage": "lin_l.bias", "transformer": "lin_skip.bias"}
"""By backbone, PyG's name for a layer's bias. For the others it is `bias`."""
_LINEAR = r"(?:lin|lin_[lr]|lin_(?:key|query|value|skip)|nn\.(?:lins\.)?\d)"
_TENSOR = re.compile(rf"(.*?)({_LINEAR}\.weight)")


def save_encoder(
    state_dict: Mapping[str, Tensor],
    path: str | Path,
    *,
    backbone: str,
    widths: Sequence[int],
    activation: str = "leaky_relu",
) -> Path:
    """Save an encoder that was trained elsewhere, so that `pretrain.checkpoint` can name it.

    Args:
        state_dict: The weights of a stack of PyG layers, or of your own module. Layers may have any
            names. They run in the order of the numbers in their names (`conv1`, `convs.0`), or
            else in the order of the dictionary.
        path: The file to write.
        backbone: The kind of layer (`gcn`, `sage`, `gat`, `gin` or `transformer`), or your own
            module as `file.py:Class`.
        widths: The width of the input, and then that of each layer.
        activation: What stands between the layers: `leaky_relu`, `relu`, `elu`, `gelu` or `tanh`.

    Returns:
        The path that was written.

    >>> weights = {"conv1.lin.weight": torch.ones(8, 3), "conv2.lin.weight": torch.ones(8, 8)}
    >>> path = gsp_tune.save_encoder(weights, "gcn.safetensors", backbone="gcn", widths=[3, 8, 8])
    >>> gsp_tune.load_encoder(path)
    Encoder(gcn, 2 layers, widths 3 → 8 → 8, 104 parameters)
    """
    if activation not in ACTIVATIONS:
        raise GspTuneError(
            f"Unknown activation '{activation}'. {suggestion(activation, ACTIVATIONS)}"
        )
    if is_plugin(backbone):
        name, source = own_source(backbone)
        encoder = Encoder(Architecture(name, list(widths), source=source))
        try:
            encoder.layers[0].net.load_state_dict(state_dict)
        except RuntimeError as error:
            raise GspTuneError(f"The state dict does not fit {name}. {one_line(error)}") from error
    else:
        BACKBONES.resolve(backbone, {})  # Raises if there is no such backbone.
        encoder = from_pyg_state(state_dict, Architecture(backbone, list(widths), activation))
    encoder.bundle().write(Path(path))
    return Path(path)


def from_pyg_state(state_dict: Mapping[str, Tensor], architecture: Architecture) -> Encoder:
    """Returns a frozen encoder with those weights. Raises unless every tensor fits in it."""
    prefixes = _layer_prefixes(state_dict)
    if len(prefixes) != architecture.depth:
        raise GspTuneError(
            f"The state dict has {len(prefixes)} layers ({', '.join(prefixes)}), but widths "
            f"describes {architecture.depth}. Correct widths, or pass the GNN layers alone."
        )
    importer = _Importer(state_dict, architecture.backbone)
    encoder = Encoder(architecture).requires_grad_(False)
    widths = pairwise(architecture.widths)
    for layer, prefix, (inputs, outputs) in zip(encoder.layers, prefixes, widths, strict=True):
        importer.fill(layer, prefix, inputs, outputs)
    if importer.unused:
        raise GspTuneError(
            f"A {architecture.backbone} has no place for {', '.join(importer.unused)}. Pass the "
            "GNN layers alone, or name your module as the backbone: file.py:Class."
        )
    return encoder


class _Importer:
    """Copies PyG's tensors into bundled layers, and keeps track of those that are still unused."""

    def __init__(self, state_dict: Mapping[str, Tensor], backbone: str) -> None:
        self.unused = dict(state_dict)
        self._backbone = backbone

    def fill(self, layer: Any, prefix: str, inputs: int, outputs: int) -> None:
        """Fills `layer` from the tensors whose names start with `prefix`."""
        if self._backbone == "gin":
            self._fill_gin(layer, prefix, inputs, outputs)
            return
        linears = LINEARS.get(self._backbone, ("lin",))
        weights = [self._take(f"{prefix}{name}.weight", outputs, inputs).T for name in linears]
        layer.weight.copy_(torch.cat(weights))
        bias = BIASES.get(self._backbone, "bias")
        layer.bias.copy_(self._take(prefix + bias, outputs))
        if self._backbone == "gat":
            vectors = [self._take(prefix + name, 1, 1, outputs) for name in ("att_src", "att_dst")]
            layer.attention.copy_(torch.cat(vectors).flatten(1).T)
        elif self._backbone == "transformer":
            layer.query.copy_(self._take(f"{prefix}lin_query.weight", outputs, inputs).T)
            layer.key.copy_(self._take(f"{prefix}lin_key.weight", outputs, inputs).T)
            layer.query_bias.copy_(self._take(f"{prefix}lin_query.bias", outputs))
            layer.value_bias.copy_(self._take(f"{prefix}lin_value.bias", outputs))
            self._take(f"{prefix}lin_key.bias", outputs)  # Dropped: it changes no attention.

    def _fill_gin(self, layer: Any, prefix: str, inputs: int, outputs: int) -> None:
        if f"{prefix}nn.0.weight" in self.unused:  # A `Sequential`.
            first, second = f"{prefix}nn.0", f"{prefix}nn.2"
        else:  # PyG's `MLP`.
            first, second = f"{prefix}nn.lins.0", f"{prefix}nn.lins.1"
        layer.second.copy_(self._take(f"{second}.weight", outputs, outputs).T)
        layer.second_bias.copy_(self._take(f"{second}.bias", outputs))
        if self.unused.pop(f"{prefix}eps", torch.zeros(1)).any():
            raise GspTuneError(
                f"{prefix}eps is not 0, which is all that the bundled gin supports. Name your "
                "module as the backbone: file.py:Class."
            )
        layer.weight.copy_(self._take(f"{first}.weight", outputs, inputs).T)
        layer.bias.copy_(self._take(f"{first}.bias", outputs))

    def _take(self, name: str, *shape: int) -> Tensor:
        """Removes and returns a tensor of that shape. A missing bias counts as zeros."""
        if name not in self.unused:
            if name.endswith("bias"):
                return torch.zeros(shape)
            raise GspTuneError(
                f"The state dict lacks {name}, which a {self._backbone} needs. Check backbone."
            )
        actual = tuple(self.unused[name].shape)
        if actual != shape:
            raise GspTuneError(
                f"{name} has shape {actual}, but the architecture needs {shape}. Check widths and "
                "backbone."
            )
        return self.unused.pop(name).detach().cpu().float()


def _layer_prefixes(state_dict: Mapping[str, Tensor]) -> list[str]:
    """Returns what the names of each layer's tensors start with, in the order of the layers."""
    matches = (_TENSOR.fullmatch(name) for name in state_dict)
    prefixes = list(dict.fromkeys(m[1] for m in matches if m))
    # A state dict that went through safetensors has lost its order.
    if len({re.sub(r"\d+", "", prefix) for prefix in prefixes}) == 1:
        prefixes.sort(key=lambda prefix: [int(n) for n in re.findall(r"\d+", prefix)])
    return prefixes
