"""Adam and plain gradient descent, without `torch.optim`'s bookkeeping.

A step here takes a fraction of a millisecond, about what `Optimizer.step` and `zero_grad` add; and
building an `Optimizer` imports the compiler stack, which delays each worker by seconds.
"""

from collections.abc import Collection, Iterable

import torch
from torch import Tensor


class Optimizer:
    """`kind` is `adam` or `sgd`. The only user of PyTorch's private kernels."""

    def __init__(
        self, parameters: Iterable[Tensor], kind: str, lr: float, weight_decay: float
    ) -> None:
        self.parameters = [p for p in parameters if p.requires_grad]
        self.kind, self.lr, self.weight_decay = kind, lr, weight_decay
        self._state = [
            (p.new_zeros(p.shape), p.new_zeros(p.shape), torch.zeros((), device=p.device))
            for p in self.parameters
        ]

    def step(self, loss: Tensor, resting: Collection[Tensor] = ()) -> None:
        """Descend on `loss`, leaving the `resting` parameters as they are."""
        grads = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        moving = [
            (p, grad.contiguous(), *state)
            for p, grad, state in zip(self.parameters, grads, self._state, strict=True)
            if grad is not None and not any(p is other for other in resting)
        ]
        if not moving:
            return
        parameters, gradients, means, squares, steps = map(list, zip(*moving, strict=True))
        with torch.no_grad():
            if self.kind == "sgd":
                torch._foreach_add_(parameters, gradients, alpha=-self.lr)
                return
            for p in parameters:
                # The fused kernel walks raw memory, so all that it is given must be laid out alike.
                if not p.is_contiguous():
                    p.data = p.data.contiguous()
            torch._foreach_add_(steps, 1)
            torch._fused_adam_(
                parameters,
                gradients,
                means,
                squares,
                [],
                steps,
                lr=self.lr,
                beta1=0.9,
                beta2=0.999,
                weight_decay=self.weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
