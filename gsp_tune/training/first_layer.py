"""Exact shortcuts through the encoder's first layer, O (X A + S Pᵀ) W + b.

O are the field's operators, X its features, A the adapter, S Pᵀ the prompt, and W and b the layer.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gsp_tune.models.field import Field
from gsp_tune.models.layers import Block
from gsp_tune.models.matrix import Matrix, cost
from gsp_tune.models.unpadded import as_one_graph, as_stack, pays_to_unpad, unpadded_blocks
from gsp_tune.training.model import Model


def fastest_forward(model: Model, field: Field) -> Callable[[], Tensor]:
    """Returns `model(field)` as a function, in the order that leaves least to do at each step."""
    if not (model.encoder and model.is_additive):
        return partial(model, field)
    is_linear, is_frozen = model.encoder.architecture.is_linear, not model.method.tunes_encoder
    unpads = is_frozen and pays_to_unpad(field)
    if is_linear and is_frozen and not model.adapter.requires_grad:
        if unpads and model.prompts and model.factors(field)[0] is None:
            return _unpadded_low_rank(model, field)
        constant = model.encoder.layers[0](field.features @ model.adapter, field.blocks[0])
        first = partial(_low_rank, model, field, constant)
    elif is_linear and pays_to_aggregate(field):
        operators, features = field.blocks[0].operators, field.features.parts
        products = ([op @ x for op, x in zip(o.parts, features, strict=True)] for o in operators)
        first = partial(_aggregated, model, field, list(map(field.matrix, products)))
    elif unpads:
        return partial(_unpadded, model, field, unpadded_blocks(field))
    else:
        return partial(model, field)
    return lambda: model.with_views(field, model.encoder.after_first_layer(first(), field.blocks))


def _unpadded(model: Model, field: Field, blocks: list[Block]) -> Tensor:
    """Prompts the stack as it is, and encodes each trial's splits as one graph."""
    encoded = model.encoder(as_one_graph(field, model.prompted(field)), blocks)
    return model.with_views(field, as_stack(field, encoded))


def _unpadded_low_rank(model: Model, field: Field) -> Callable[[], Tensor]:
    """Does `_low_rank` on each trial's splits as one graph, where a prompt is a single vector.

    S then has a column for each split, which holds ones in that split's rows.
    """
    blocks, layer = unpadded_blocks(field), model.encoder.layers[0]
    constant = layer(as_one_graph(field, field.features @ model.adapter), blocks[0])
    if field.copies > 1:
        constant = constant[0].clone()  # All trials have the same, and one copy stays in the cache.
    mixture = torch.eye(len(field.cuts)).repeat_interleave(field.features.shape[0], 0)
    shares = torch.cat([operator @ mixture for operator in blocks[0].operators], -1)
    weights = layer.weight.chunk(len(blocks[0].operators))
    add_product = torch.baddbmm if field.copies > 1 else torch.addmm

    def forward() -> Tensor:
        _, vectors = model.factors(field)
        # Products of a row each are several times as quick as one product of so few rows.
        products = (torch.bmm(vectors, weight.expand(len(vectors), -1, -1)) for weight in weights)
        lifted = torch.cat([as_one_graph(field, product) for product in products], -2)
        encoded = model.encoder.after_first_layer(add_product(constant, shares, lifted), blocks)
        return model.with_views(field, as_stack(field, encoded))

    return forward


def pays_to_aggregate(field: Field) -> bool:
    """Whether O X is cheaper to multiply by than X and O in turn."""
    in_turn, at_once = sum(map(cost, field.features.parts)), 0
    for operator in field.blocks[0].operators:
        for op, x in zip(operator.parts, field.features.parts, strict=True):
            in_turn += cost(op)
            # An upper bound, since forming the product could be what does not fit in memory.
            at_once += np.minimum(np.diff(op.indptr) * (cost(x) / x.shape[0]), x.shape[1]).sum()
    return len(field.blocks) > 1 and at_once < in_turn


def _low_rank(model: Model, field: Field, constant: Tensor) -> Tensor:
    """With A and W frozen: `constant` + (O S)(Pᵀ W), where `constant` is O X A W + b."""
    if not model.prompts:
        return constant.clone()
    shares, vectors = _shares(model, field)
    weights = model.encoder.layers[0].weight.chunk(len(shares), -2)
    lifted = torch.cat([vectors @ weight for weight in weights], -2)
    add_product = torch.baddbmm if lifted.dim() == 3 else torch.addmm
    return add_product(constant, torch.cat(shares, -1), lifted)


def _aggregated(model: Model, field: Field, products: list[Matrix]) -> Tensor:
    """With `products` O X: ((O X) A + (O S) Pᵀ) W + b."""
    inputs = [product @ model.adapter for product in products]
    if model.prompts:
        shares, vectors = _shares(model, field)
        inputs = [x + share @ vectors for x, share in zip(inputs, shares, strict=True)]
    return model.encoder.layers[0].transform(inputs)


def _shares(model: Model, field: Field) -> tuple[list[Tensor], Tensor]:
    """O S for each operator, and Pᵀ."""
    mixture, vectors = model.factors(field)
    operators = field.blocks[0].operators
    return [op.row_sums if mixture is None else op @ mixture for op in operators], vectors
