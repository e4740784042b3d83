"""k prompt vectors, mixed per node: GPF-plus (Fang et al. 2023) and its sparse form, GSmFP."""

from typing import Any, ClassVar

from torch import Tensor

from gsp_tune.methods.additive import AdditivePrompt, Multipliable
from gsp_tune.methods.base import Sizes, linear_weight
from gsp_tune.methods.prox import shrink_rows
from gsp_tune.options import GPFPlusOptions, GSmFPOptions


class GPFPlus(AdditivePrompt):
    """x + softmax(Bᵀx) Pᵀ."""

    Options: ClassVar[Any] = GPFPlusOptions
    stackable = True

    def __init__(self, options: GPFPlusOptions, sizes: Sizes) -> None:
        super().__init__(options, sizes, options.k)
        self.attention = linear_weight(sizes.features, options.k)

    def mixture(self, x: Multipliable) -> Tensor:
        # Along a short last axis PyTorch's CPU softmax is several times slower.
        return (x @ self.attention).mT.softmax(-2).mT


class GSmFP(GPFPlus):
    """x + softmax(Bᵀx) Pᵀ, with the rows of P shrunk by λ after each step."""

    Options = GSmFPOptions
    stackable = True

    def after_step(self) -> None:
        self.basis.copy_(shrink_rows(self.basis, self.options.lam))
