"""What is known of the classes without a label of the target, and heads that start from that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gsp_tune.data.features import unit_rows
from gsp_tune.data.language.cache import cached_vectors
from gsp_tune.data.language.model import LanguageModel
from gsp_tune.data.readers.tables import loosely
from gsp_tune.models.encoder import CLASSIFIER
from gsp_tune.models.prototypes import SHARPNESS
from gsp_tune.storage import Bundle, under
from gsp_tune.training.model import Model

NO_SIGNAL = (
    "The source's classifier does no better than chance on the source's own held-out labels, so "
    "it gives all classes the same score. Check those labels."
)


@dataclass(frozen=True, eq=False)
class KnownClasses:
    """A linear classifier on rows of length one: the adapter's output, or the encoder's."""

    classes: list[str]
    weight: np.ndarray
    """width × classes."""
    bias: np.ndarray
    warning: str = ""

    @classmethod
    def of_names(
        cls, described: dict[str, str], model: LanguageModel, projection: np.ndarray
    ) -> Self:
        """Takes each class's description through the text model, and then the projection."""
        texts = np.array([text.replace("_", " ") for text in described.values()], object)
        vectors = cached_vectors(model, texts).astype(np.float32)
        # What all names have in common, such as being short, says nothing of any class.
        directions = unit_rows(vectors - vectors.mean(0))
        weight = SHARPNESS * (directions @ projection[-vectors.shape[1] :]).T
        return cls(list(described), weight, np.zeros(len(described), np.float32))

    @classmethod
    def of_source(cls, encoder: Bundle) -> Self:
        """Takes the classifier that supervised pre-training left beside the encoder."""
        arrays, meta = under(CLASSIFIER, encoder.arrays), encoder.meta["classifier"]
        if meta["beats_chance"]:
            return cls(meta["classes"], arrays["weight"], arrays["bias"])
        return cls(meta["classes"], 0 * arrays["weight"], 0 * arrays["bias"], NO_SIGNAL)

    def for_classes(self, classes: list[str]) -> Self:
        """Returns it with a column for each of those classes. One that it lacks gets zeros."""
        place = {loosely(name): index for index, name in enumerate(self.classes)}
        columns = [place.get(loosely(name), -1) for name in classes]
        weight, bias = np.pad(self.weight, ((0, 0), (0, 1))), np.pad(self.bias, (0, 1))
        return type(self)(classes, weight[:, columns], bias[columns], self.warning)


@torch.no_grad()
def start_heads(models: Sequence[Model], known: KnownClasses, encoded: Tensor | None) -> None:
    """Gives the splits' heads their weights. `encoded` is the encoder's output for all items."""
    views, head = models[0].views, models[0].head
    assert views and head
    weight, bias = (views.centre.new_tensor(array) for array in (known.weight, known.bias))
    # The classifier reads the mean of the views that have its columns, and none of the others.
    is_read = [
        view.needs_encoder if head.knows == "source" else not (view.width or view.needs_encoder)
        for view in views.views
    ]
    weight = torch.cat(
        [
            weight / sum(is_read) if reads else weight.new_zeros(width, len(bias))
            for reads, width in zip(is_read, views.widths, strict=True)
        ]
    )
    if head.keeps_columns:  # The head gets the same columns, standardised, so this undoes that.
        scales = views.axes.diagonal()[:, None]
        weight, bias = torch.where(scales > 0, weight / scales, 0), bias + views.centre @ weight
    else:
        sums = sum(
            views.embedded(rows).T @ (rows @ weight + bias).softmax(1)
            for rows in views.unprompted_chunks(encoded)
        )
        weight, bias = F.normalize(torch.as_tensor(sums), dim=0) * weight.any(0), 0 * bias
    for model in models:
        assert model.head
        model.head.weight.data, model.head.bias.data = weight.clone(), bias[None].clone()
        model.head.warning = known.warning
