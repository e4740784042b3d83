"""Adapter, method and encoder as one module, with the exact shortcuts that their algebra allows."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gsp_tune.config import Config
from gsp_tune.data.graph import Graph
from gsp_tune.methods.additive import AdditivePrompt, Multipliable, spread
from gsp_tune.methods.base import Method, Sizes, linear_weight
from gsp_tune.methods.views import Added, Views
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.field import Field
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.runtime import CPU, seeded


@dataclass(frozen=True)
class _Adapted:
    """X A, left unformed: what multiplies it is much narrower than A."""

    features: Matrix
    adapter: Tensor

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.features @ (self.adapter @ other)


class Model(nn.Module):
    def __init__(
        self,
        config: Config,
        encoder: Encoder,
        n_features: int,
        n_classes: int,
        projection: np.ndarray | None,
        views: Views | None = None,
    ) -> None:
        """`projection` is the frozen adapter, or where a learned one starts."""
        super().__init__()
        width, *_, embedding = encoder.architecture.widths
        start = linear_weight(n_features, width).data
        if config.adapter == "none" or projection is not None:
            start = given_adapter(config, width, projection)
        self.adapter = nn.Parameter(start, requires_grad=config.adapter == "learned")
        self.in_attributes = config.values.get("prompt_space") == "attributes"
        self.views = views
        embedding = views.width if views else embedding
        prompted = n_features if self.in_attributes else width
        sizes = Sizes(prompted, embedding, n_classes, config.epochs)
        self.method: Method = config.method_class(config.method_options, sizes)
        tunes = self.method.tunes_encoder
        self.encoder = copy.deepcopy(encoder).requires_grad_() if tunes else encoder
        # Without an encoder nothing reads a projection's zero padding: it is no feature to select.
        unread = "encoded" not in config.view_names and not self.in_attributes
        self.n_prompted = views.filled if views and unread else None
        kind = type(self.method)
        self._additive = kind.embed is Method.embed and (
            kind.prompt in (Method.prompt, AdditivePrompt.prompt)
        )

    @classmethod
    def for_split(cls, split: int, config: Config, *parts: Any) -> "Model":
        """With that split's random start, which so is the same again when a model is loaded."""
        with seeded(config.seed, 2, split):
            return cls(config, *parts)

    @property
    def can_stack(self) -> bool:
        """A stack has a copy for each split only of the parameters that train."""
        method = self.method
        loose = (v for m in method.modules() for v in vars(m).values() if isinstance(v, Tensor))
        tensors = (*method.parameters(), *method.buffers(), *loose)
        return method.stackable and all(tensor.requires_grad for tensor in tensors)

    def forward(self, field: Field) -> Tensor:
        """One embedding per item."""
        if self.views is None:
            return self._encoded(field)
        encoded = self._encoded(field) if "encoded" in self.views.names else None
        return self.views(field.items, self._added(field, self.views), encoded)

    def _added(self, field: Field, views: Views) -> Added:
        if self.in_attributes and isinstance(self.method, AdditivePrompt):
            mixture = self.method.mixture(field.item_features)
            vectors = self.method.basis.mT @ self.adapter
            return lambda rows: vectors if mixture is None else mixture[..., rows, :] @ vectors

        def added(rows: slice) -> Tensor:
            x = views.unprompted("raw", field.items[..., rows])
            return self.method.prompt(x) - x

        return added

    def _encoded(self, field: Field) -> Tensor:
        if self._additive and self.encoder.architecture.layer.linear and self.training:
            return self.encoder.after_first_layer(self._first_layer(field), field.blocks)
        x = field.features @ self.adapter
        if not self._additive:
            return self.method.embed(x, field, self.encoder)
        # Each rebinding of x frees a matrix with a row per node before the next is made.
        if self.in_attributes:
            mixture, vectors = self._prompt(field)
            x = x if vectors is None else x + spread(mixture, vectors)
        else:
            x = self.method.prompt(x)
        x = self.encoder.layers[0](x, field.blocks[0])
        return self.encoder.after_first_layer(x, field.blocks)

    def _prompt(self, field: Field) -> tuple[Tensor | None, Tensor | None]:
        """S, and the k vectors that it mixes, as they are after the adapter."""
        if not isinstance(self.method, AdditivePrompt):
            return None, None
        vectors = self.method.basis.mT
        if self.in_attributes:
            return self.method.mixture(field.features), vectors @ self.adapter
        adapted: Multipliable = _Adapted(field.features, self.adapter)
        return self.method.mixture(adapted), vectors

    def _first_layer(self, field: Field) -> Tensor:
        """O (X A + S Pᵀ) W + b, multiplied in the order that leaves least to do at each step."""
        layer, operators = self.encoder.layers[0], field.blocks[0].operators
        fixed = not (self.adapter.requires_grad or layer.weight.requires_grad)
        if not fixed and field.aggregated is None and not self.in_attributes:
            return layer(self.method.prompt(field.features @ self.adapter), field.blocks[0])

        mixture, vectors = self._prompt(field)
        shares = [op.row_sums if mixture is None else op @ mixture for op in operators]
        if fixed:
            if field.constant is None:
                field.constant = layer(field.features @ self.adapter, field.blocks[0])
            if vectors is None:
                return field.constant.clone()
            lifted = torch.cat([vectors @ w for w in layer.weight.chunk(len(operators), -2)], -2)
            add_product = torch.baddbmm if lifted.dim() == 3 else torch.addmm
            return add_product(field.constant, torch.cat(shares, -1), lifted)

        if field.aggregated is None:
            x = field.features @ self.adapter
            views = [operator @ x for operator in operators]
        else:
            views = [matrix @ self.adapter for matrix in field.aggregated]
        if vectors is not None:
            views = [view + share @ vectors for view, share in zip(views, shares, strict=True)]
        return layer.transform(views)

    def prompt_matrix(self) -> Tensor | None:
        matrix = self.method.prompt_matrix()
        return None if matrix is None else matrix[..., : self.n_prompted, :]

    @torch.no_grad()
    def sparsity(self) -> Tensor | None:
        """The share of features that the prompt leaves untouched; in a stack, the mean."""
        matrix = self.prompt_matrix()
        return None if matrix is None else (matrix == 0).all(-1).double().mean()


def given_adapter(config: Config, width: int, projection: np.ndarray | None) -> Tensor:
    return torch.eye(width) if config.adapter == "none" else torch.tensor(projection).contiguous()


def views_of(
    config: Config,
    graph: Graph,
    encoder: Encoder,
    n_classes: int,
    projection: np.ndarray | None,
    device: torch.device = CPU,
) -> Views | None:
    """Not yet fitted; None where the configuration has no views."""
    if not config.views:
        return None
    width, *_, embedding = encoder.architecture.widths
    adapter = given_adapter(config, width, projection).to(device)
    return Views(config, graph, adapter, embedding, n_classes)


def stack(models: Sequence[Model]) -> Model:
    """One model whose trainable parameters have a leading axis."""
    if len(models) == 1:
        return models[0]
    frozen = {id(p): p for p in models[0].parameters() if not p.requires_grad}
    joint = copy.deepcopy(models[0], frozen)
    for together, *apart in zip(joint.parameters(), *(m.parameters() for m in models), strict=True):
        if together.requires_grad:
            together.data = torch.stack([p.data for p in apart])
    return joint


def unstack(joint: Model, models: Sequence[Model]) -> None:
    """Give each of `models` its part of what their stack has learned."""
    if len(models) == 1:
        return
    for together, *apart in zip(joint.parameters(), *(m.parameters() for m in models), strict=True):
        if together.requires_grad:
            for p, view in zip(apart, together.data, strict=True):
                p.data = view
