"""Adam and plain gradient descent, without `torch.optim`'s bookkeeping.

A step here takes a fraction of a millisecond, about what `Optimizer.step` and `zero_grad` add; and
building an `Optimizer` imports the compiler stack, which delays each worker by seconds.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

import torch
from torch import Tensor

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

Rate = float | Sequence[float]
"""One for all, or one for each index of the parameters' leading axis."""


class Optimizer:
    """`kind` is `sgd`, or else Adam. The only user of PyTorch's private kernels.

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
        self.parameters = [p for p in parameters if p.requires_grad]
        self.kind, self._proximal = kind, proximal or {}
        self.step_sizes: dict[Tensor, Tensor] = {}
        self._rates = {p: (_along(lr, p), _along(weight_decay, p)) for p in self.parameters}
        self._state = {
            p: (p.new_zeros(p.shape), p.new_zeros(p.shape), torch.zeros((), device=p.device))
            for p in self.parameters
        }

    def step(self, loss: Tensor, resting: Collection[Tensor] = ()) -> None:
        """Descend on `loss`, leaving the `resting` parameters as they are."""
        grads = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        moving = {
            p: grad.contiguous()
            for p, grad in zip(self.parameters, grads, strict=True)
            if grad is not None and not any(p is other for other in resting)
        }
        with torch.no_grad():
            for p in moving.keys() & self._proximal.keys():
                self._proximal_step(p, moving.pop(p))
            if not moving:
                return
            lr, decay = self._rates[next(iter(moving))]
            if not (isinstance(lr, Tensor) or isinstance(decay, Tensor)):
                self._descend(list(moving), moving, lr, decay)
                return
            # The kernels take one rate. At 1 and from zero they give the step, to be scaled here.
            steps = [torch.zeros_like(p) for p in moving]
            self._descend(steps, {p: g + self._rates[p][1] * p for p, g in moving.items()}, 1, 0)
            for p, step in zip(moving, steps, strict=True):
                p.add_(step.mul_(self._rates[p][0]))

    def _descend(
        self, targets: list[Tensor], grads: dict[Tensor, Tensor], lr: float, decay: float
    ) -> None:
        if self.kind == "sgd":
            torch._foreach_add_(targets, list(grads.values()), alpha=-lr)
            return
        for p in targets:
            # The fused kernel walks raw memory, so all that it is given must be laid out alike.
            if not p.is_contiguous():
                p.data = p.data.contiguous()
        means, squares, steps = map(list, zip(*(self._state[p] for p in grads), strict=True))
        torch._foreach_add_(steps, 1)
        torch._fused_adam_(
            targets,
            [grad.contiguous() for grad in grads.values()],
            means,
            squares,
            [],
            steps,
            lr=lr,
            beta1=BETA1,
            beta2=BETA2,
            weight_decay=decay,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def _proximal_step(self, p: Tensor, grad: Tensor) -> None:
        (mean, square, step), (lr, decay) = self._state[p], self._rates[p]
        grad = grad + decay * p
        mean.lerp_(grad, 1 - BETA1)
        square.lerp_(grad.square(), 1 - BETA2)
        step += 1
        size = lr / ((self._proximal[p](square) / (1 - BETA2**step)).sqrt() + EPSILON)
        p.addcmul_(size, mean / (1 - BETA1**step), value=-1)
        self.step_sizes[p] = size


def _along(rate: Rate, p: Tensor) -> Tensor | float:
    """A number where all are equal, else a tensor that broadcasts against `p`."""
    rates = rate if isinstance(rate, Sequence) else [rate]
    return p.new_tensor(rates).view(-1, *[1] * (p.dim() - 1)) if len(set(rates)) > 1 else rates[0]
