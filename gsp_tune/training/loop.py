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
from gsp_tune.models.runtime import seeded
from gsp_tune.storage import digest
from gsp_tune.training.capture import Captured
from gsp_tune.training.first_layer import fastest_forward
from gsp_tune.training.model import Model, gather, stack, unstack
from gsp_tune.training.sizing import can_pack, shape_of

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
        self._seed = config.seed
        self.model = stack([*models] * self.copies)
        self.forwards = [fastest_forward(self.model, field) for field in fields]
        every = labels * self.copies
        self.labels = pad_sequence(every, True, UNLABELLED) if len(every) > 1 else every[0]
        with torch.no_grad():
            z = self.embed()
            self._fit_heads(z, labels)
            self.model.method.before_training(z, self.labels)
        unstack(self.model, models, self.copies)
        head = self.model.head
        self._held_still = list(head.parameters()) if head and not head.trains else []
        self._lasting_loss: Tensor | None = None
        """The loss of every step, where neither a prompt nor the head can move."""
        only_head_could_move = len(self._held_still) == len(_trainable(self.model))
        if self._held_still and only_head_could_move and not self.model.prompts:
            self._lasting_loss = self.model.loss(z, self.labels).detach()
        self.optimizer = self._new_optimizer(configs)
        # The share of the epochs that is done stays where a replayed step can read it.
        self._epoch, self._progress = 0, z.new_zeros(())
        self.captured = None
        if z.is_cuda and can_pack(config):
            kind = digest(shape_of(config.values), config.sources)
            self.captured = Captured([*self.optimizer.tensors, self._progress], kind)

    def _fit_heads(self, z: Tensor, labels: list[Tensor]) -> None:
        """Each split's head is fitted once. A pack's trials all start from that one."""
        heads = [model.head for model in self.members if model.head]
        if not self.model.head:
            return
        by_split = z.reshape(-1, *z.shape[-2:])[: len(heads)]
        for head, padded, known in zip(heads, by_split, labels, strict=True):
            with seeded(self._seed, 5):
                head.fit(padded[: len(known)], known)
        gather(self.model.head, heads * self.copies)

    def _new_optimizer(self, configs: Sequence[Config]) -> Optimizer:
        config, method = configs[0], self.model.method
        per_model = [each for each in configs for _ in self.members]
        if (rule := method.sparsity_rule) and self.copies > 1:
            kind, sizes = config.method_class, method.sizes
            rules = [kind(built(kind.Options, each.own), sizes).sparsity_rule for each in configs]
            rules = [rule for rule in rules for _ in self.members]
            rule = method.sparsity_rule = joined(rules, self.labels.device)
        proximal: dict[Tensor, Callable[[Tensor], Tensor]] = {}
        if rule and config.optimizer == "prox-adam":
            proximal[method.get_parameter(rule.parameter)] = rule.pooled
        rates = [each.lr for each in per_model]
        decays = [each.weight_decay or 0.0 for each in per_model]
        return Optimizer(self.model.parameters(), config.optimizer, rates, decays, proximal)

    def embed(self) -> Tensor:
        """Returns the training items × embedding. Several models add a leading axis."""
        if len(self.forwards) == 1:
            return self.forwards[0]()
        if len(self.forwards) <= FIELDS_KEPT or not torch.is_grad_enabled():
            return torch.cat([forward() for forward in self.forwards], -2)
        return torch.cat([checkpoint(f, use_reentrant=False) for f in self.forwards], -2)

    def step(self) -> Tensor:
        """Returns each model's loss, until the next step. Nothing here waits for the device."""
        if self._lasting_loss is not None:
            return self._lasting_loss
        loss = self.captured(self._step) if self.captured else self._step()
        self._epoch += 1
        return loss

    def _step(self) -> Tensor:
        method = self.model.method
        loss = self.model.loss(self.embed(), self.labels)
        # Without a prompt, a user's head that has only buffers leaves nothing to train.
        if loss.requires_grad or not self.model.head:
            self.optimizer.step(loss.sum(), [*method.resting(self._epoch), *self._held_still])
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

    def totals(self, loss: Tensor) -> dict[str, Tensor]:
        """Returns each trial's `loss` and `sparsity`, as sums over this stack's splits."""
        totals = {"loss": loss.reshape(self.copies, -1).sum(1)}
        if (untouched := self.model.untouched(self.copies)) is not None:
            totals["sparsity"] = untouched.double().mean(1) * len(self.members)
        return totals

    @torch.no_grad()
    def pause(self) -> None:
        """Makes the members ready to predict."""
        self.model.method.after_training(self.embed(), self.labels)
        unstack(self.model, self.members, self.copies)


def _trainable(model: Model) -> list[Tensor]:
    return [parameter for parameter in model.parameters() if parameter.requires_grad]


def stacked(cuts: list[list[Cut]], can_stack: bool, device: torch.device) -> list[list[int]]:
    """Groups the splits into stacks, given their cuts. Like sizes keep the padding small."""
    if not can_stack or any(len(of_split) > 1 for of_split in cuts):
        return [[split] for split in range(len(cuts))]
    rows = [cut.blocks[0][0].shape[0] if cut.blocks else len(cut.items) for (cut,) in cuts]
    stacks: list[list[int]] = []
    for split in np.argsort(rows, kind="stable").tolist():
        if stacks and (len(stacks[-1]) + 1) * rows[split] <= STACK_ROWS[device.type]:
            stacks[-1].append(split)
        else:
            stacks.append([split])
    return stacks
