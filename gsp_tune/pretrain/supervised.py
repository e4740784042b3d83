"""Pre-training on a source graph's own labels, which leaves a classifier beside the encoder."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gsp_tune.data.graph import UNLABELLED
from gsp_tune.metrics import NORMAL_95
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.layers import linear_weight
from gsp_tune.models.prototypes import SHARPNESS
from gsp_tune.pretrain.base import Objective
from gsp_tune.pretrain.batches import Batch
from gsp_tune.storage import digest

# These labels of the source are not trained on. They calibrate the classifier, and show whether it
# has learned anything. With fewer than the least, all are trained on.
HELD_OUT_SHARE, LEAST_HELD_OUT, MOST_HELD_OUT = 0.1, 20, 1000
TEMPERATURES = np.geomspace(0.5, 20, 33).tolist()
UNTESTED_TEMPERATURE = 2.0


@dataclass(frozen=True, eq=False)
class SourceLabels:
    """For each graph that is pre-trained on, each item's place in `classes`, or `UNLABELLED`."""

    by_graph: tuple[np.ndarray, ...]
    classes: list[str]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the classes and the labels."""
        return digest(self.classes, *self.by_graph)

    def divided(self, seed: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Returns each graph's labels to train on, and those to hold out."""
        labels = np.concatenate(self.by_graph)
        known = np.random.default_rng([seed, 3]).permutation(np.flatnonzero(labels != UNLABELLED))
        count = min(int(HELD_OUT_SHARE * len(known)), MOST_HELD_OUT)
        is_held_out = np.zeros(len(labels), bool)
        is_held_out[known[: count if count >= LEAST_HELD_OUT else 0]] = True
        ends = np.cumsum([len(of_graph) for of_graph in self.by_graph])[:-1]
        trained, held_out = (np.where(m, labels, UNLABELLED) for m in (~is_held_out, is_held_out))
        return np.split(trained, ends), np.split(held_out, ends)


class Supervised(Objective):
    """Predict the labels of another graph, which `pretrain.dataset` names."""

    reads_labels = True

    def __init__(self, options: Any, architecture: Any, n_classes: int) -> None:
        super().__init__(options, architecture)
        self.weight = linear_weight(architecture.widths[-1], n_classes)
        self.bias = nn.Parameter(torch.zeros(n_classes))

    def loss(self, encoder: Encoder, batch: Batch) -> Tensor:
        logits, labels = self._of_labelled(encoder, batch)
        return F.cross_entropy(logits, labels, reduction="sum") / max(len(labels), 1)

    @torch.no_grad()
    def classifier(
        self, encoder: Encoder, held_out: list[Batch]
    ) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Returns its calibrated `weight` and `bias`, and how it does on the held-out labels."""
        temperature, figures = UNTESTED_TEMPERATURE, {"accuracy": None, "beats_chance": True}
        if held_out:
            pairs = (self._of_labelled(encoder, batch) for batch in held_out)
            temperature, figures = _judged(*map(torch.cat, zip(*pairs, strict=True)))
        # Centred over the classes, so that a class which it does not know can have zeros.
        parts = {"weight": self._scaled_weight(), "bias": self.bias}
        centred = {name: part - part.mean(-1, keepdim=True) for name, part in parts.items()}
        return {name: (part / temperature).cpu().numpy() for name, part in centred.items()}, figures

    def _scaled_weight(self) -> Tensor:
        return SHARPNESS * F.normalize(self.weight, dim=0)

    def _of_labelled(self, encoder: Encoder, batch: Batch) -> tuple[Tensor, Tensor]:
        """It goes by an embedding's direction, which varies less between graphs than its length."""
        assert batch.labels is not None
        z = encoder(batch.x, batch.blocks)
        if len(batch.labels) != len(z):
            z = batch.pool(z)
        known = np.flatnonzero(batch.labels != UNLABELLED)
        logits = F.normalize(z.index_select(0, batch.tensor(known))) @ self._scaled_weight()
        return logits + self.bias, batch.tensor(batch.labels[known])


def _judged(logits: Tensor, labels: Tensor) -> tuple[float, dict[str, Any]]:
    """Returns the best temperature, and whether it then does better than the classes' shares."""
    losses = [F.cross_entropy(logits / t, labels, reduction="none") for t in TEMPERATURES]
    best = int(torch.stack(losses).mean(1).argmin())
    gains = -(labels.bincount() / len(labels)).log()[labels] - losses[best]
    beats_chance = bool(gains.mean() > NORMAL_95 * gains.std() / len(gains) ** 0.5)
    accuracy = (logits.argmax(1) == labels).float().mean().item()
    return TEMPERATURES[best], {"accuracy": accuracy, "beats_chance": beats_chance}
