"""Sparsity rules. A method keeps one beside its prompt, and training applies it after each step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gsp_tune.config.options import SparseOptions


@dataclass(frozen=True)
class Rule:
    """A way to make a method's `parameter` sparse, which is features, or features × k."""

    parameter: str

    def prox(self, y: Tensor, step: Tensor | float = 1.0, progress: Tensor | float = 1.0) -> Tensor:
        """Makes y sparse. `step` scales the penalty; `progress` is the share of the epochs done."""
        raise NotImplementedError

    def pooled(self, squares: Tensor) -> Tensor:
        """Returns Adam's second moments, made equal wherever `prox` needs one step size."""
        return squares


@dataclass(frozen=True)
class L1(Rule):
    """The penalty λ‖p‖₁, which sets single values of a parameter to zero.

    Args:
        parameter: The name of the method's parameter that is made sparse.
        lam: λ. After each step, every value moves this far towards zero.

    >>> L1("gate", lam=1.0).prox(torch.tensor([3.0, 0.5, -2.0]))
    tensor([ 2.,  0., -1.])
    """

    lam: Any
    """A number; in a pack, a tensor with one for each model."""

    @classmethod
    def of(cls, parameter: str, options: SparseOptions) -> Rule:
        """Returns the penalty at the options' `lam`, or `AtMost` if they set `nonzeros`."""
        if options.nonzeros is None:
            return cls(parameter, options.lam)
        return AtMost(parameter, options.nonzeros)

    def prox(self, y: Tensor, step: Tensor | float = 1.0, progress: Tensor | float = 1.0) -> Tensor:
        """Returns sign(y)·max(|y| − λ, 0), in y's shape. It is the paper's Eq. 11."""
        limit = self.lam * step
        return y - y.clamp(-limit, limit)


class L21(L1):
    """The penalty λ‖P‖₂,₁, which sets whole rows of a parameter to zero.

    Args:
        parameter: The name of the method's parameter, which is features × k.
        lam: λ. After each step, every row becomes this much shorter.

    >>> L21("basis", lam=2.5).prox(torch.tensor([[3.0, 4.0], [1.0, 1.0]])).tolist()
    [[1.5, 2.0], [0.0, 0.0]]
    """

    def prox(self, y: Tensor, step: Tensor | float = 1.0, progress: Tensor | float = 1.0) -> Tensor:
        """Shortens each row by λ, or zeroes it if it is no longer. It is the paper's Eq. 14."""
        length = torch.linalg.vector_norm(y, dim=-1, keepdim=True)
        return y * (1 - self.lam * step / length).nan_to_num(nan=1).clamp_min(0)

    def pooled(self, squares: Tensor) -> Tensor:
        return squares.mean(-1, keepdim=True)


@dataclass(frozen=True)
class AtMost(Rule):
    """A limit on the rows of a parameter that are not zero. It is the paper's Eq. 6.

    Args:
        parameter: The name of the method's parameter, which is features × k.
        m: The most rows that may differ from zero at the end of training.

    >>> AtMost("basis", m=1).prox(torch.tensor([[1.0, 1.0], [0.0, -2.0]])).tolist()
    [[0.0, 0.0], [0.0, -2.0]]
    """

    m: Any
    """A number; in a pack, a tensor with one for each model."""

    def prox(self, y: Tensor, step: Tensor | float = 1.0, progress: Tensor | float = 1.0) -> Tensor:
        """Keeps the longest rows, and zeroes the others.

        Their number falls to m over the first half of training, since Adam's first steps are
        equally long and say nothing of which rows matter.
        """
        extra_rows = torch.as_tensor(1 - 2 * progress).clamp_min(0) ** 3 * (y.shape[-2] - self.m)
        length = torch.linalg.vector_norm(y, dim=-1, keepdim=True)
        rank = length.argsort(dim=-2, descending=True, stable=True).argsort(dim=-2)
        return y * (rank < self.m + extra_rows)


def joined(rules: Sequence[Rule], device: torch.device) -> Rule:
    """Makes one rule for a stack of prompts from the rule of each."""
    values_by_field = {name: [vars(rule)[name] for rule in rules] for name in vars(rules[0])}
    differing: dict[str, Any] = {
        name: torch.tensor(values, device=device)[:, None, None]
        for name, values in values_by_field.items()
        if len(set(values)) > 1
    }
    return replace(rules[0], **differing)
