"""The one way from trained models to class probabilities: in validation, testing and predicting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gsp_tune.config.trial import Config
from gsp_tune.heads.base import Head
from gsp_tune.models.field import Cutter, Field
from gsp_tune.training.model import Model
from gsp_tune.training.spreading import Seeds, spread


@dataclass(frozen=True)
class Scorer:
    """Applies models of one configuration to one graph."""

    config: Config
    models: Sequence[Model]
    cutter: Cutter
    copies: int = 1
    """The trials of a pack. With several, each model's parameters have a leading axis of them."""
    refined: Sequence[tuple[Tensor, Head]] = ()
    """After `refining`, each model's embedding of all items, and the head to use on it."""

    def probabilities(self, items: np.ndarray, seeds: Seeds | None = None) -> np.ndarray:
        """Returns copies × models × items × classes, not yet calibrated.

        Where the configuration has `diffusion`, the `seeds` spread with the predictions.
        """
        views, graph = self.config.views, self.cutter.graph
        if not (views and views.diffusion):
            return self._of_heads(items)
        with np.errstate(all="ignore"):  # A trial that has diverged is NaN throughout.
            return np.stack([spread(each, seeds, graph, views)[:, items] for each in self._of_all])

    @torch.no_grad()
    def embeddings(self, items: np.ndarray) -> list[Tensor]:
        """Returns each model's items × embedding, which is what its head reads."""
        distinct = self.models[:1] if self._embed_alike else self.models
        chunks = [[model.eval()(field) for model in distinct] for field in self._fields(items)]
        embeddings = [torch.cat(parts, -2) for parts in zip(*chunks, strict=True)]
        return embeddings * len(self.models) if self._embed_alike else embeddings

    @torch.no_grad()
    def refining(self, label_counts: Sequence[np.ndarray]) -> "Scorer":
        """Returns it with heads that the unlabelled items have adjusted, if the keys ask for that.

        The models keep their own heads, so that their training can go on. `label_counts` has each
        model's training labels by class.
        """
        if not (rounds := self.config.views and self.config.views.refinements):
            return replace(self)  # A copy forgets what the models said before they trained on.
        embeddings, refined = self.embeddings(np.arange(self.cutter.graph.n_items)), []
        for model, z, counts in zip(self.models, embeddings, label_counts, strict=True):
            assert model.head
            refined.append(
                (z, model.head.refined(z, counts if self.config.epochs else None, rounds))
            )
        return replace(self, refined=refined)

    @property
    def _embed_alike(self) -> bool:
        first = self.models[0]
        return bool(first.views and not first.prompts)

    @cached_property
    def _of_all(self) -> np.ndarray:
        """What the heads say of every item, which is smoothed again for each set of seeds."""
        return self._of_heads(np.arange(self.cutter.graph.n_items))

    @torch.no_grad()
    def _of_heads(self, items: np.ndarray) -> np.ndarray:
        if self.refined:
            rows = items.copy()  # PyTorch warns of an array that is read-only, as Ray's are.
            logits = [head.scores(z[..., rows, :]) for z, head in self.refined]
            chunks = [torch.stack(logits, -3)]
        else:
            # A field is cut once for all models, and no embedding outlives its field.
            chunks = [self._logits(field) for field in self._fields(items)]
        return torch.cat(chunks, -2).softmax(-1).expand(self.copies, -1, -1, -1).cpu().numpy()

    def _logits(self, field: Field) -> Tensor:
        """Returns … × models × items × classes."""
        models = [model.eval() for model in self.models]
        if self._embed_alike:
            return models[0](field, lambda z: torch.stack([m.logits(z) for m in models], -3))
        return torch.stack([model(field, model.logits) for model in models], -3)

    def _fields(self, items: np.ndarray) -> Iterator[Field]:
        return fields_for(self.models[0], self.cutter, items, self.copies)


def fields_for(model: Model, cutter: Cutter, items: np.ndarray, copies: int = 1) -> Iterator[Field]:
    """Yields fields of bounded size whose items, one field after another, are `items`."""
    for cut in cutter.cuts(items, model.readout, model.encoder):
        yield Field(cutter.graph, [cut], model.encoder, model.adapter.device, copies)
