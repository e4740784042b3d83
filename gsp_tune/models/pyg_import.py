"""Encoders that were trained elsewhere with PyG's layers."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from gsp_tune.errors import GspTuneError, suggestion
from gsp_tune.models.encoder import ACTIVATIONS, Architecture, Encoder
from gsp_tune.models.layers import BACKBONES

_TENSOR = re.compile(r"(.*?)((?:lin|lin_l|lin_r)\.(?:weight|bias)|att_src|att_dst|bias)")


def save_encoder(
    state_dict: Mapping[str, Tensor],
    path: str | Path,
    *,
    backbone: str,
    widths: Sequence[int],
    activation: str = "leaky_relu",
) -> Path:
    """Save a stack of `GCNConv`, `SAGEConv` or one-head `GATConv` for `pretrain.checkpoint`.

    `widths` is the input's width, then each layer's. Layers may have any names, and run in the
    order of the numbers in their names (`conv1`, `convs.0`), else in that of `state_dict`.
    """
    for name, value, valid in (
        ("backbone", backbone, BACKBONES),
        ("activation", activation, ACTIVATIONS),
    ):
        if value not in valid:
            raise GspTuneError(f"Unknown {name} '{value}'. {suggestion(value, valid)}")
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
        sage = architecture.backbone == "sage"
        linears = ("lin_l", "lin_r") if sage else ("lin",)
        weights = [take(f"{prefix}{name}.weight", outputs, inputs).T for name in linears]
        layer.weight.copy_(torch.cat(weights))
        layer.bias.copy_(take(prefix + ("lin_l.bias" if sage else "bias"), outputs))
        if architecture.backbone == "gat":
            vectors = [take(prefix + name, 1, 1, outputs) for name in ("att_src", "att_dst")]
            layer.attention.copy_(torch.cat(vectors).flatten(1).T)
    if left:
        raise GspTuneError(
            f"A {architecture.backbone} has no place for {', '.join(left)}. "
            "Pass the GNN layers alone."
        )
    return encoder


def _layer_prefixes(state_dict: Mapping[str, Tensor]) -> list[str]:
    matches = (_TENSOR.fullmatch(name) for name in state_dict)
    prefixes = list(dict.fromkeys(m[1] for m in matches if m and m[2].endswith("weight")))
    # A state dict that went through safetensors has lost its order.
    if len({re.sub(r"\d+", "", prefix) for prefix in prefixes}) == 1:
        prefixes.sort(key=lambda prefix: [int(n) for n in re.findall(r"\d+", prefix)])
    return prefixes
