"""One prompt vector for all nodes: GPF (Fang et al. 2023) and its sparse form, GSFP."""

from typing import Any, ClassVar

from gsp_tune.methods.additive import AdditivePrompt
from gsp_tune.methods.base import Sizes
from gsp_tune.methods.prox import soft_threshold
from gsp_tune.options import GPFOptions, GSFPOptions


class GPF(AdditivePrompt):
    """x + p."""

    Options: ClassVar[Any] = GPFOptions
    stackable = True

    def __init__(self, options: GPFOptions, sizes: Sizes) -> None:
        super().__init__(options, sizes, k=1)


class GSFP(GPF):
    """x + p, with p soft-thresholded by λ after each step."""

    Options = GSFPOptions
    stackable = True

    def after_step(self) -> None:
        self.basis.copy_(soft_threshold(self.basis, self.options.lam))
