"""Encoders that were trained elsewhere with PyG's layers."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from gsp_tune.config.registry import BACKBONES, is_plugin, own_source
from gsp_tune.errors import GspTuneError, one_line, suggestion
from gsp_tune.models.encoder import ACTIVATIONS, Architecture, Encoder

LINEARS = {"sage": ("lin_l", "lin_r"), "transformer": ("lin_value", "lin_skip")}
"""Whose weights are stacked into a layer's, where that is not `lin`'s alone."""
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
        BACKBONES.resolve(backbone, {})
        encoder = from_pyg_state(state_dict, Architecture(backbone, list(widths), activation))
    encoder.bundle().write(Path(path))
    return Path(path)


def from_pyg_state(state_dict: Mapping[str, Tensor], architecture: Architecture) -> Encoder:
    """A frozen encoder. Raises at a tensor that does not fit or has no place."""
    prefixes = _layer_prefixes(state_dict)
    if len(prefixes) != architecture.depth:
        raise GspTuneError(
            f"The state dict has {len(prefixes)} layers ({', '.join(prefixes)}), "
            f"but widths describes {architecture.depth}. Pass the GNN layers alone."
        )
    left = dict(state_dict)

    def take(name: str, *shape: int) -> Tensor:
        if name not in left:
            if name.endswith("bias"):
                return torch.zeros(shape)
            raise GspTuneError(f"The state dict lacks {name}. Is it a {architecture.backbone}?")
        if (found := tuple(left[name].shape)) != shape:
            raise GspTuneError(f"{name} has shape {found}, but the architecture needs {shape}.")
        return left.pop(name).detach().cpu().float()

    encoder = Encoder(architecture).requires_grad_(False)
    widths = pairwise(architecture.widths)
    for layer, prefix, (inputs, outputs) in zip(encoder.layers, prefixes, widths, strict=True):
        linears = LINEARS.get(architecture.backbone, ("lin",))
        if architecture.backbone == "gin":  # A `Sequential`, or PyG's `MLP`.
            linears = ("nn.0",) if f"{prefix}nn.0.weight" in left else ("nn.lins.0",)
            second = prefix + ("nn.2" if linears == ("nn.0",) else "nn.lins.1")
            layer.second.copy_(take(f"{second}.weight", outputs, outputs).T)
            layer.second_bias.copy_(take(f"{second}.bias", outputs))
            if left.pop(f"{prefix}eps", torch.zeros(1)).any():
                raise GspTuneError(f"{prefix}eps is not 0. Use the model as your own backbone.")
        weights = [take(f"{prefix}{name}.weight", outputs, inputs).T for name in linears]
        layer.weight.copy_(torch.cat(weights))
        bias = {"sage": "lin_l.", "gin": f"{linears[0]}.", "transformer": "lin_skip."}
        layer.bias.copy_(take(f"{prefix}{bias.get(architecture.backbone, '')}bias", outputs))
        if architecture.backbone == "gat":
            vectors = [take(prefix + name, 1, 1, outputs) for name in ("att_src", "att_dst")]
            layer.attention.copy_(torch.cat(vectors).flatten(1).T)
        if architecture.backbone == "transformer":
            for name in ("query", "key"):
                getattr(layer, name).copy_(take(f"{prefix}lin_{name}.weight", outputs, inputs).T)
            layer.query_bias.copy_(take(f"{prefix}lin_query.bias", outputs))
            layer.value_bias.copy_(take(f"{prefix}lin_value.bias", outputs))
            take(f"{prefix}lin_key.bias", outputs)  # It changes no attention.
    if left:
        raise GspTuneError(
            f"A {architecture.backbone} has no place for {', '.join(left)}. "
            "Pass the GNN layers alone."
        )
    return encoder


def _layer_prefixes(state_dict: Mapping[str, Tensor]) -> list[str]:
    matches = (_TENSOR.fullmatch(name) for name in state_dict)
    prefixes = list(dict.fromkeys(m[1] for m in matches if m))
    # A state dict that went through safetensors has lost its order.
    if len({re.sub(r"\d+", "", prefix) for prefix in prefixes}) == 1:
        prefixes.sort(key=lambda prefix: [int(n) for n in re.findall(r"\d+", prefix)])
    return prefixes
