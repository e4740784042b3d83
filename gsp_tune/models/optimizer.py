"""Adam and plain gradient descent, without `torch.optim`'s bookkeeping.

A step here takes a fraction of a millisecond, about what `Optimizer.step` and `zero_grad` add; and
building an `Optimizer` imports the compiler stack, which delays each worker by seconds.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

Rate = float | Sequence[float]
"""One for all, or one for each index of the parameters' leading axis."""


@dataclass(frozen=True, eq=False)
class _State:
    """What the optimiser keeps for one parameter: its rates, and Adam's moments and step count."""

    parameter: Tensor
    lr: Tensor | float
    weight_decay: Tensor | float
    pooled: Callable[[Tensor], Tensor] | None
    mean: Tensor
    square: Tensor
    steps: Tensor


class Optimizer:
    """`kind` is `sgd`, or else Adam.

    `proximal` maps a parameter to how its second moments are pooled. Such a parameter leaves the
    size of its last step in `step_sizes`, for a prox to scale its penalty by.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        kind: str,
        lr: Rate,
        weight_decay: Rate,
        proximal: dict[Tensor, Callable[[Tensor], Tensor]] | None = None,
    ) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        for parameter in self.parameters:
            # The fused kernel walks raw memory, so all that it is given must be laid out alike.
            parameter.data = parameter.data.contiguous()
        self.kind = kind
        self.step_sizes: dict[Tensor, Tensor] = {}
        self._states = [
            _State(
                parameter,
                lr=_along(lr, parameter),
                weight_decay=_along(weight_decay, parameter),
                pooled=proximal.get(parameter) if proximal else None,
                mean=parameter.new_zeros(parameter.shape),
                square=parameter.new_zeros(parameter.shape),
                steps=torch.zeros((), device=parameter.device),
            )
            for parameter in self.parameters
        ]

    @property
    def tensors(self) -> list[Tensor]:
        """All that a step changes."""
        return [t for s in self._states for t in (s.parameter, s.mean, s.square, s.steps)]

    def step(self, loss: Tensor, resting: Collection[Tensor] = ()) -> None:
        """Descend on `loss`, leaving the `resting` parameters as they are."""
        all_grads = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        resting_ids = set(map(id, resting))
        states, grads = [], []
        with torch.no_grad():
            for state, grad in zip(self._states, all_grads, strict=True):
                if grad is None or id(state.parameter) in resting_ids:
                    continue
                if state.pooled:
                    self._proximal_step(state, grad.contiguous(), state.pooled)
                else:
                    states.append(state)
                    grads.append(grad)
            if not states:
                return
            lr, decay = states[0].lr, states[0].weight_decay
            if isinstance(lr, float) and isinstance(decay, float):
                self._descend([state.parameter for state in states], states, grads, lr, decay)
            else:
                self._descend_at_several_rates(states, grads)

    def _descend_at_several_rates(self, states: list[_State], grads: list[Tensor]) -> None:
        """The kernel takes one rate. At 1 and from zero it gives the step, to be scaled here."""
        steps = [torch.zeros_like(state.mean) for state in states]
        decayed = [
            grad + state.weight_decay * state.parameter
            for state, grad in zip(states, grads, strict=True)
        ]
        self._descend(steps, states, decayed, 1, 0)
        for state, step in zip(states, steps, strict=True):
            state.parameter.add_(step.mul_(state.lr))

    def _descend(
        self,
        targets: list[Tensor],
        states: list[_State],
        grads: list[Tensor],
        lr: float,
        decay: float,
    ) -> None:
        if self.kind == "sgd":
            for target, grad in zip(targets, grads, strict=True):
                target.add_(grad, alpha=-lr)
            return
        for target in targets:  # A method may have replaced a parameter's data since.
            if not target.is_contiguous():
                target.data = target.data.contiguous()
        # Given by keyword, step counts on a GPU would make PyTorch import its compiler.
        adam(
            targets,
            [grad.contiguous() for grad in grads],
            [state.mean for state in states],
            [state.square for state in states],
            [],
            [state.steps for state in states],
            fused=True,
            lr=lr,
            beta1=BETA1,
            beta2=BETA2,
            weight_decay=decay,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def _proximal_step(
        self, state: _State, grad: Tensor, pooled: Callable[[Tensor], Tensor]
    ) -> None:
        grad = grad + state.weight_decay * state.parameter
        state.mean.lerp_(grad, 1 - BETA1)
        state.square.lerp_(grad.square(), 1 - BETA2)
        steps = state.steps.add_(1)
        size = state.lr / ((pooled(state.square) / (1 - BETA2**steps)).sqrt() + EPSILON)
        state.parameter.addcmul_(size, state.mean / (1 - BETA1**steps), value=-1)
        self.step_sizes[state.parameter] = size


def _along(rate: Rate, parameter: Tensor) -> Tensor | float:
    """A number where all are equal, else a tensor that broadcasts against the parameter."""
    rates = rate if isinstance(rate, Sequence) else [rate]
    if len(set(rates)) == 1:
        return float(rates[0])
    return parameter.new_tensor(rates).view(-1, *[1] * (parameter.dim() - 1))
