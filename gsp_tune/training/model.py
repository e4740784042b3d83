"""Adapter, method, encoder, views and head as one module, and several of those as one stack."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gsp_tune.config.keys import built
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph
from gsp_tune.heads.base import Head
from gsp_tune.methods.additive import AdditivePrompt, mixed
from gsp_tune.methods.base import Method, Sizes, mean_cross_entropy
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.field import Field
from gsp_tune.models.layers import linear_weight
from gsp_tune.models.regions import Region, Site
from gsp_tune.models.runtime import CPU, moved, seeded
from gsp_tune.views.mixer import Mixer, Then


class Model(nn.Module):
    """One split's pipeline. It may lack the `encoder`, or the `views` and their `head`."""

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
        self.views, self.readout = views, kind.readout or config.readout
        self.in_attributes = (
            issubclass(kind, AdditivePrompt) and config.own["prompt_space"] == "attributes"
        )
        """Whether the prompt is added before the adapter."""
        self.prompts = "features" in kind.acts_on or kind.needs_encoder()
        """Whether the method can change an embedding, so that the splits' embeddings differ."""
        self.is_additive = _is_additive(kind)
        """Whether all that the method does to an embedding is to add S Pᵀ to the input, or less."""

        self.head: Head | None = None
        if views:
            # What the head draws must not change where the method starts.
            with torch.random.fork_rng(devices=[]):
                options = built(config.head_class.Options, config.own)
                self.head = config.head_class(options, views.width, n_classes)
        sizes = self._sizes(config, encoder, n_classes)
        self.method: Method = kind(built(kind.Options, config.own), sizes)
        if views:
            del self.method.head, self.method.head_bias

        if encoder and kind.opens_layers():
            encoder.architecture = replace(encoder.architecture, exposed=True)
        self.encoder = copy.deepcopy(encoder).requires_grad_() if kind.tunes_encoder else encoder
        # Without an encoder nothing reads a projection's zero padding: it is no feature to select.
        self.n_prompted = views.filled if views and not (encoder or self.in_attributes) else None

    def _sizes(self, config: Config, encoder: Any, n_classes: int) -> Sizes:
        kind = config.method_class
        features = self.adapter.shape[0 if self.in_attributes else 1]
        layers: Any = encoder.architecture.widths if encoder else ()
        if self.views:
            embedding = self.views.width
        else:
            embedding = sum(layers) if kind.reads_layers else layers[-1]
        is_open = encoder and kind.opens_layers()
        weights = [layer.weight.shape for layer in encoder.layers] if is_open else ()
        return Sizes(features, embedding, n_classes, config.epochs, layers, weights)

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
        """Makes a model for each split, with that split's random start. They share their views.

        `projection` is the frozen adapter, or where a learned one starts; None for a random start.
        """
        start: Any = None if projection is None else torch.tensor(projection).contiguous()
        input_width = encoder.architecture.widths[0] if encoder else start.shape[1]
        if config.adapter == "none":
            start = torch.eye(input_width)
        views = None
        if config.views:
            encoded_width = encoder.architecture.widths[-1] if encoder else 0
            with seeded(config.seed, 4):
                views = Mixer(config, graph, start.to(device), encoded_width, n_classes)
        models = []
        for split in range(count):
            with seeded(config.seed, 2, split):
                # Drawn in either case, so that the method's start does not depend on the adapter.
                drawn = linear_weight(graph.n_features, input_width).data
                model = cls(config, encoder, drawn if start is None else start, views, n_classes)
                model.method.see_graph(graph)
                models.append(moved(model, device))
        return models

    def forward(self, field: Field, then: Then | None = None) -> Tensor:
        """Returns items × embedding by the plain order of the steps, or what `then` makes of it."""
        return self.with_views(field, self._encoded(field) if self.encoder else None, then)

    def logits(self, z: Tensor) -> Tensor:
        """Maps items × embedding to items × classes."""
        return self.head.scores(z) if self.head else self.method.logits(z)

    def loss(self, z: Tensor, labels: Tensor) -> Tensor:
        """Returns what training minimises; in a stack, one loss for each model."""
        if self.head:
            return mean_cross_entropy(self.head.scores(z), labels)
        return self.method.loss(z, labels)

    def with_views(self, field: Field, encoded: Any, then: Then | None = None) -> Tensor:
        """Returns the embedding, given the encoder's output for the field's items."""
        if (views := self.views) is None:
            return then(encoded) if then else encoded
        mixture = vectors = None
        if self.in_attributes and isinstance(self.method, AdditivePrompt):
            mixture = self.method.mixture(field.item_features.__matmul__)
            vectors = self.method.basis.mT @ self.adapter

        def added(rows: slice) -> Tensor | float:
            if vectors is not None:
                return mixed(None if mixture is None else mixture[..., rows, :], vectors)
            if not self.prompts:
                return 0.0
            x = views.features(field.items[..., rows])
            return self.method.prompt(x) - x

        return views(field.items, added, encoded, then)

    def factors(self, field: Field) -> tuple[Tensor | None, Tensor]:
        """Returns an additive prompt's S (nodes × k), and its k vectors after the adapter."""
        method = self.method
        assert isinstance(method, AdditivePrompt)
        if self.in_attributes:
            return method.mixture(field.features.__matmul__), method.basis.mT @ self.adapter
        return method.mixture(lambda w: field.features @ (self.adapter @ w)), method.basis.mT

    def prompted(self, field: Field) -> Tensor:
        """Returns the encoder's input: the field's features after the adapter and the prompt."""
        x = field.features @ self.adapter
        return x + mixed(*self.factors(field)) if self.in_attributes else self.method.prompt(x)

    def _encoded(self, field: Field) -> Tensor:
        method = self.method
        if "graph" in method.acts_on:
            return self._encoded_by_layout(field)
        if "embedding" in method.acts_on or method.opens_layers():
            return method.embed(field.features @ self.adapter, field, self.encoder)
        return self._through_layers(lambda: self.prompted(field), field)

    def unprompted(self, field: Field) -> Tensor:
        """Returns the encoder's output for the field's items, as if there were no method."""
        if self.encoder.architecture.exposed:
            return self.encoder(field.features @ self.adapter, field.blocks)
        return self._through_layers(lambda: field.features @ self.adapter, field)

    def _through_layers(self, make_input: Callable[[], Tensor], field: Field) -> Tensor:
        # The input has a row for each node. Called on its own, the first layer lets it be freed.
        hidden = self.encoder.layers[0](make_input(), field.blocks[0])
        return self.encoder.after_first_layer(hidden, field.blocks)

    def _encoded_by_layout(self, field: Field) -> Tensor:
        if field.layout is None:
            site = Site(field)
            field.layout = self.method.lay_out(site), site.means
        layout, means = field.layout
        z = self.method.embed_nodes(layout, self._encode_region)
        return z if means is None else means @ z

    def _encode_region(self, region: Region, weight: Tensor | None = None) -> Tensor:
        """Under a frozen adapter, what no split can change is computed once for all of them."""
        method = self.method
        kept = {} if self.adapter.requires_grad else region.kept
        is_prompted = "features" in method.acts_on or "layers" in method.acts_on
        is_constant = weight is None and not (is_prompted or method.tunes_encoder)
        if is_constant and "output" in kept:
            return kept["output"]
        x = kept["input"] if "input" in kept else region.field.features @ self.adapter
        z = self.encoder(method.prompt(x), region.field.blocks, method, region.edge_weights(weight))
        kept |= {"output": z} if is_constant else {"input": x}
        return z

    @property
    def can_stack(self) -> bool:
        """Whether it can train in one batch with other splits' models."""
        method = self.method
        has_users_backbone = self.encoder and self.encoder.architecture.is_own
        if not method.stackable or method.needs_encoder() or has_users_backbone:
            return False
        if self.head and not self.head.stackable:
            return False
        # A stack has a copy for each split only of the parameters that train.
        parts = [*method.modules(), *(self.head.modules() if self.head else ())]
        tensors = [
            value
            for part in parts
            for value in (*part.parameters(False), *part.buffers(False), *vars(part).values())
            if isinstance(value, Tensor)
        ]
        return all(tensor.requires_grad for tensor in tensors)

    def prompt_matrix(self) -> Tensor | None:
        """Returns features × k, without a projection's unread padding. None if nothing trains."""
        matrix = self.method.prompt_matrix() if self.method.sizes.epochs else None
        return None if matrix is None else matrix[..., : self.n_prompted, :]

    @torch.no_grad()
    def untouched(self, copies: int) -> Tensor | None:
        """Returns `copies` × features: whether the prompt leaves each feature as it is."""
        if (matrix := self.prompt_matrix()) is None:
            return None
        mask = (matrix == 0).all(-1)
        return mask.expand(copies, -1) if mask.dim() == 1 else mask.reshape(copies, -1)


def _is_additive(kind: type[Method]) -> bool:
    if kind.needs_encoder() or "embedding" in kind.acts_on:
        return False
    return "features" not in kind.acts_on or kind.prompt is AdditivePrompt.prompt


def stack(models: Sequence[Model]) -> Model:
    """Makes one model whose trainable parameters have a leading axis, with a row for each."""
    if len(models) == 1:
        return models[0]
    frozen = {id(p): p for p in models[0].parameters() if not p.requires_grad}
    joint = copy.deepcopy(models[0], frozen)
    gather(joint, models)
    return joint


def gather(joint: nn.Module, parts: Sequence[nn.Module]) -> None:
    """Sets the trainable parameters of a stack, or of one module in it, from its members'."""
    if joint is parts[0]:
        return
    parameters = {part: list(part.parameters()) for part in set(parts)}
    for index, together in enumerate(joint.parameters()):
        if together.requires_grad:
            together.data = torch.stack([parameters[part][index].data for part in parts])


def unstack(joint: Model, models: Sequence[Model], copies: int) -> None:
    """Gives each of the `models` its part of what a stack of their `copies` has learned.

    With several copies, a model's parameters keep a leading axis of them.
    """
    if joint is models[0]:
        return
    for together, *apart in zip(joint.parameters(), *(m.parameters() for m in models), strict=True):
        if together.requires_grad:
            by_model = together.data.unflatten(0, (copies, -1)).unbind(1)
            for parameter, learned in zip(apart, by_model, strict=True):
                parameter.data = learned.squeeze(0)
