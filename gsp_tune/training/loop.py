"""The one training step, for a stack of splits: every method, on node and graph tasks alike."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from gsp_tune.config.trial import Config
from gsp_tune.data.graph import UNLABELLED
from gsp_tune.data.receptive import Cut
from gsp_tune.models.field import Field
from gsp_tune.models.optimizer import Optimizer
from gsp_tune.models.prototypes import class_means
from gsp_tune.training.first_layer import fastest_forward
from gsp_tune.training.model import Model, stack, unstack

# Splits train as one batch while its padded rows stay below this. Past it, on CPU, padding and
# cache misses cost more than the calls saved; on a GPU the limit only bounds memory.
STACK_ROWS = {"cpu": 2048, "cuda": 500_000}
# With more fields than this, their activations are computed twice instead of kept.
FIELDS_KEPT = 16


class Stack:
    """Splits that take their steps together."""

    def __init__(
        self, config: Config, models: Sequence[Model], fields: list[Field], labels: list[Tensor]
    ) -> None:
        self.model, self.members = stack(models), models
        self.forwards = [fastest_forward(self.model, field) for field in fields]
        self.labels = pad_sequence(labels, True, UNLABELLED) if len(labels) > 1 else labels[0]
        with torch.no_grad():
            method, z = self.model.method, self.embed()
            if config.views and config.views.head == "prototypes":
                means = class_means(z, self.labels, method.sizes.classes)
                method.head.copy_(F.normalize(means, dim=-1).mT)
            method.before_training(z, self.labels)
        unstack(self.model, models)
        decay = config.weight_decay or 0.0
        self.optimizer = Optimizer(self.model.parameters(), config.optimizer, config.lr, decay)

    def embed(self) -> Tensor:
        """The training items × embedding, after the axis of splits if there are several."""
        if len(self.forwards) == 1:
            return self.forwards[0]()
        if len(self.forwards) <= FIELDS_KEPT or not torch.is_grad_enabled():
            return torch.cat([forward() for forward in self.forwards])
        return torch.cat([checkpoint(forward, use_reentrant=False) for forward in self.forwards])

    def step(self, epoch: int) -> Tensor:
        """Returns the splits' summed loss. Nothing here waits for the device."""
        method = self.model.method
        loss = method.loss(self.embed(), self.labels).sum()
        self.optimizer.step(loss, method.resting(epoch))
        with torch.no_grad():
            if rule := method.sparsity_rule:
                prompt = method.get_parameter(rule.parameter)
                prompt.copy_(rule.prox(prompt))
            method.after_step()
        return loss.detach()

    @torch.no_grad()
    def pause(self) -> None:
        """Make the members ready to predict."""
        self.model.method.after_training(self.embed(), self.labels)
        unstack(self.model, self.members)


def stacked(cuts: list[list[Cut]], can_stack: bool, device: torch.device) -> list[list[int]]:
    """The splits of each stack, given each split's cuts. Like sizes keep the padding small."""
    if not can_stack or any(len(own) > 1 for own in cuts):
        return [[split] for split in range(len(cuts))]
    rows = [cut.blocks[0][0].shape[0] if cut.blocks else len(cut.items) for (cut,) in cuts]
    stacks: list[list[int]] = []
    for split in np.argsort(rows, kind="stable").tolist():
        if stacks and (len(stacks[-1]) + 1) * rows[split] <= STACK_ROWS[device.type]:
            stacks[-1].append(split)
        else:
            stacks.append([split])
    return stacks
