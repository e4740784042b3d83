"""k prompt vectors, mixed per node: GPF-plus (Fang et al. 2023) and its sparse form, GSmFP."""

from collections.abc import Callable

from torch import Tensor

from gsp_tune.config.options import GPFPlusOptions, GSmFPOptions
from gsp_tune.methods.additive import AdditivePrompt
from gsp_tune.methods.base import Sizes
from gsp_tune.methods.sparsity import L21
from gsp_tune.models.layers import linear_weight


class GPFPlus(AdditivePrompt):
    """x + softmax(Bᵀx) Pᵀ."""

    Options = GPFPlusOptions
    packable = True

    def __init__(self, options: GPFPlusOptions, sizes: Sizes) -> None:
        super().__init__(options, sizes, options.k)
        self.attention = linear_weight(sizes.features, options.k)

    def mixture(self, times: Callable[[Tensor], Tensor]) -> Tensor:
        # Along a short last axis PyTorch's CPU softmax is several times slower.
        return times(self.attention).mT.softmax(-2).mT


class GSmFP(GPFPlus):
    """x + softmax(Bᵀx) Pᵀ, with the rows of P shrunk by λ after each step."""

    Options = GSmFPOptions
    packable = True

    def __init__(self, options: GSmFPOptions, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        self.sparsity_rule = L21.of("basis", options)
