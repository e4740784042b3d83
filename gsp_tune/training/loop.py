"""The one training step, for a stack of models: every method, on node and graph tasks alike."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from gsp_tune.config.keys import built
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import UNLABELLED
from gsp_tune.data.receptive import Cut
from gsp_tune.methods.sparsity import joined
from gsp_tune.models.field import Field
from gsp_tune.models.optimizer import Optimizer
from gsp_tune.training.capture import Captured
from gsp_tune.training.first_layer import fastest_forward
from gsp_tune.training.heads import SOLVED, start_head
from gsp_tune.training.model import Model, stack, unstack
from gsp_tune.training.packing import can_pack

# Splits train as one batch while its padded rows stay below this. Past it, on CPU, padding and
# cache misses cost more than the calls saved; on a GPU the limit only bounds memory.
STACK_ROWS = {"cpu": 2048, "cuda": 500_000}
# With more fields than this, their activations are computed twice instead of kept.
FIELDS_KEPT = 16


class Stack:
    """Splits that take their steps together, once for each of a pack's `configs`."""

    def __init__(
        self,
        configs: Sequence[Config],
        models: Sequence[Model],
        fields: list[Field],
        labels: list[Tensor],
    ) -> None:
        config, self.members, self.copies = configs[0], models, len(configs)
        self.model, labels = stack([*models] * self.copies), labels * self.copies
        self.forwards = [fastest_forward(self.model, field) for field in fields]
        self.labels = pad_sequence(labels, True, UNLABELLED) if len(labels) > 1 else labels[0]
        with torch.no_grad():
            method, z = self.model.method, self.embed()
            head = config.views.head if config.views else "linear"
            self.converged = start_head(method, head, z, self.labels, self.copies)
            method.before_training(z, self.labels)
        unstack(self.model, models, self.copies)
        self._held = [method.head, method.head_bias] if head in SOLVED else []

        each = [own for own in configs for _ in models]
        proximal: dict[Tensor, Callable[[Tensor], Tensor]] = {}
        if (rule := method.sparsity_rule) and self.copies > 1:
            kind, sizes = config.method_class, method.sizes
            rules = [kind(built(kind.Options, own.own), sizes).sparsity_rule for own in configs]
            rule = method.sparsity_rule = joined([r for r in rules for _ in models], z.device)
        if rule and config.optimizer == "prox-adam":
            proximal[method.get_parameter(rule.parameter)] = rule.pooled
        rates = [own.lr for own in each], [own.weight_decay or 0.0 for own in each]
        self.optimizer = Optimizer(self.model.parameters(), config.optimizer, *rates, proximal)
        # The share of the epochs that is done stays where a replayed step can read it.
        self._epoch, self._progress = 0, z.new_zeros(())
        self.captured = Captured() if z.is_cuda and can_pack(config) else None

    def embed(self) -> Tensor:
        """The training items × embedding, after the stack's axis if it has several models."""
        if len(self.forwards) == 1:
            return self.forwards[0]()
        if len(self.forwards) <= FIELDS_KEPT or not torch.is_grad_enabled():
            return torch.cat([forward() for forward in self.forwards], -2)
        return torch.cat([checkpoint(f, use_reentrant=False) for f in self.forwards], -2)

    def step(self) -> Tensor:
        """Returns each model's loss, until the next step. Nothing here waits for the device."""
        loss = self.captured(self._step) if self.captured else self._step()
        self._epoch += 1
        return loss

    def _step(self) -> Tensor:
        method = self.model.method
        loss = method.loss(self.embed(), self.labels)
        self.optimizer.step(loss.sum(), [*method.resting(self._epoch), *self._held])
        with torch.no_grad():
            if rule := method.sparsity_rule:
                prompt: Tensor = method.get_parameter(rule.parameter)
                size = self.optimizer.step_sizes.get(prompt, 1.0)
                if prompt.dim() == self.labels.dim():  # A vector, which rules take as one column.
                    size = size[..., None] if isinstance(size, Tensor) else size
                    prompt = prompt[..., None]
                prompt.copy_(rule.prox(prompt, size, self._progress.add_(1 / method.sizes.epochs)))
            method.after_step()
        return loss.detach()

    @torch.no_grad()
    def pause(self) -> None:
        """Make the members ready to predict."""
        self.model.method.after_training(self.embed(), self.labels)
        unstack(self.model, self.members, self.copies)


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
