"""Adapter, method, encoder and views as one module, and several splits' modules as one stack."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gsp_tune.config.keys import built
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph
from gsp_tune.methods.additive import AdditivePrompt, spread
from gsp_tune.methods.base import LAYER_HOOKS, Method, Sizes, linear_weight
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.field import Field
from gsp_tune.models.regions import Region, Site
from gsp_tune.models.runtime import CPU, seeded
from gsp_tune.training.views import Mixer


class Model(nn.Module):
    """One split's pipeline. Without `encoder` or `views`, that part is absent."""

    def __init__(
        self,
        config: Config,
        encoder: Any,
        adapter: Tensor,
        views: Mixer | None,
        n_classes: int,
    ) -> None:
        """`adapter` is features × the encoder's input width, and is copied."""
        super().__init__()
        kind = config.method_class
        self.adapter = nn.Parameter(adapter.clone(), requires_grad=config.adapter == "learned")
        self.in_attributes = (
            issubclass(kind, AdditivePrompt) and config.own["prompt_space"] != "latent"
        )
        self.views, self.readout = views, kind.readout or config.readout
        embedding = views.width if views else encoder.architecture.widths[-1] if encoder else 0
        features, layers = (
            adapter.shape[not self.in_attributes],
            encoder.architecture.widths if encoder else (),
        )
        embedding = sum(layers) if kind.reads_layers else embedding
        exposed = encoder and kind.has_hooks()
        weights = [layer.weight.shape for layer in encoder.layers] if exposed else ()
        sizes = Sizes(features, embedding, n_classes, config.epochs, layers, weights)
        self.method: Method = kind(built(kind.Options, config.own), sizes)
        if exposed:
            encoder.architecture = replace(encoder.architecture, exposed=True)
        self.encoder = copy.deepcopy(encoder).requires_grad_() if kind.tunes_encoder else encoder
        # Without an encoder nothing reads a projection's zero padding: it is no feature to select.
        self.n_prompted = views.filled if views and not (encoder or self.in_attributes) else None
        self._lays_out = kind.lays_out()
        self.prompts = kind.overrides("prompt") or kind.needs_encoder()
        self._embeds = kind.overrides("embed") or kind.needs_encoder()
        self._encodes_alike = not (kind.tunes_encoder or kind.overrides("prompt", *LAYER_HOOKS))
        self.is_additive = not self._embeds and kind.prompt in (
            Method.prompt,
            AdditivePrompt.prompt,
        )
        """Whether all that the method does to the encoder's input is to add S Pᵀ, or nothing."""

    @classmethod
    def for_splits(
        cls,
        count: int,
        config: Config,
        graph: Graph,
        encoder: Encoder | None,
        projection: np.ndarray | None,
        n_classes: int,
        device: torch.device = CPU,
    ) -> list["Model"]:
        """A model for each split, with that split's random start. They share unfitted views.

        `projection` is the frozen adapter, or where a learned one starts; None for a random start.
        """
        given: Any = None if projection is None else torch.tensor(projection).contiguous()
        width, *_, embedding = encoder.architecture.widths if encoder else (given.shape[1], 0)
        given = torch.eye(width) if config.adapter == "none" else given
        views, models = None, []
        if config.views and given is not None:
            views = Mixer(config, graph, given.to(device), embedding, n_classes)
        for split in range(count):
            with seeded(config.seed, 2, split):
                # Drawn in either case, so that the method's start does not depend on the adapter.
                drawn = linear_weight(graph.n_features, width).data
                adapter = drawn if given is None else given
                model = cls(config, encoder, adapter, views, n_classes)
                model.method.see_graph(graph)
                models.append(model.to(device))
        return models

    def forward(self, field: Field) -> Tensor:
        """items × embedding, by the plain order of the steps."""
        return self.with_views(field, self._encoded(field) if self.encoder else None)

    def with_views(self, field: Field, encoded: Any) -> Tensor:
        """The embedding, given the encoder's output for the field's items."""
        if (views := self.views) is None:
            return encoded
        mixture = vectors = None
        if self.in_attributes and isinstance(self.method, AdditivePrompt):
            mixture = self.method.mixture(field.item_features.__matmul__)
            vectors = self.method.basis.mT @ self.adapter

        def added(rows: slice) -> Tensor | float:
            if vectors is not None:
                return spread(None if mixture is None else mixture[..., rows, :], vectors)
            x = views.unprompted("raw", field.items[..., rows]) if self.prompts else None
            return 0.0 if x is None else self.method.prompt(x) - x

        return views(field.items, added, encoded)

    def factors(self, field: Field) -> tuple[Tensor | None, Tensor]:
        """Of an additive prompt: S (nodes × k), and the k vectors as they are after the adapter."""
        method = self.method
        assert isinstance(method, AdditivePrompt)
        if self.in_attributes:
            return method.mixture(field.features.__matmul__), method.basis.mT @ self.adapter
        return method.mixture(lambda w: field.features @ (self.adapter @ w)), method.basis.mT

    def _encoded(self, field: Field) -> Tensor:
        if self._lays_out:
            return self._laid_out(field)
        x = field.features @ self.adapter
        if self._embeds:
            return self.method.embed(x, field, self.encoder)
        # Each rebinding of x frees a matrix with a row per node before the next is made.
        x = x + spread(*self.factors(field)) if self.in_attributes else self.method.prompt(x)
        x = self.encoder.layers[0](x, field.blocks[0])
        return self.encoder.after_first_layer(x, field.blocks)

    def _laid_out(self, field: Field) -> Tensor:
        if field.layout is None:
            site = Site(field)
            field.layout = self.method.lay_out(site), site.means
        layout, means = field.layout
        z = self.method.embed_nodes(layout, self._encode)
        return z if means is None else means @ z

    def _encode(self, region: Region, weight: Tensor | None = None) -> Tensor:
        """Under a frozen adapter, what no split can change is computed once for all."""
        kept = {} if self.adapter.requires_grad else region.kept
        if (constant := weight is None and self._encodes_alike) and "output" in kept:
            return kept["output"]
        x = kept["input"] if "input" in kept else region.field.features @ self.adapter
        weights = region.edge_weights(weight)
        z = self.encoder(self.method.prompt(x), region.field.blocks, self.method, weights)
        kept |= {"output": z} if constant else {"input": x}
        return z

    @property
    def can_stack(self) -> bool:
        """A stack has a copy for each split only of the parameters that train."""
        method = self.method
        loose = (v for m in method.modules() for v in vars(m).values() if isinstance(v, Tensor))
        tensors = (*method.parameters(), *method.buffers(), *loose)
        own_backbone = self.encoder and self.encoder.architecture.is_own
        plain = not (method.needs_encoder() or own_backbone)
        return method.stackable and plain and all(tensor.requires_grad for tensor in tensors)

    def prompt_matrix(self) -> Tensor | None:
        """features × k, without a projection's unread padding."""
        matrix = self.method.prompt_matrix()
        return None if matrix is None else matrix[..., : self.n_prompted, :]

    @torch.no_grad()
    def untouched(self) -> Tensor | None:
        """For each feature, whether the prompt leaves it as it is."""
        matrix = self.prompt_matrix()
        return None if matrix is None else (matrix == 0).all(-1)


def stack(models: Sequence[Model]) -> Model:
    """One model whose trainable parameters have a leading axis."""
    if len(models) == 1:
        return models[0]
    frozen = {id(p): p for p in models[0].parameters() if not p.requires_grad}
    joint = copy.deepcopy(models[0], frozen)
    own = {model: list(model.parameters()) for model in set(models)}
    for index, together in enumerate(joint.parameters()):
        if together.requires_grad:
            together.data = torch.stack([own[model][index].data for model in models])
    return joint


def unstack(joint: Model, models: Sequence[Model], copies: int) -> None:
    """Give each of `models` its part of what a stack of their `copies` has learned. With several
    copies, its parameters keep a leading axis of them."""
    for together, *apart in zip(joint.parameters(), *(m.parameters() for m in models), strict=True):
        if together.requires_grad and joint is not models[0]:
            by_model = together.data.unflatten(0, (copies, -1)).unbind(1)
            for p, own in zip(apart, by_model, strict=True):
                p.data = own.squeeze(0)
