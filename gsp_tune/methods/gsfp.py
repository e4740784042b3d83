"""One prompt vector for all nodes: GPF (Fang et al. 2023) and its sparse form, GSFP."""

from gsp_tune.config.options import GPFOptions, GSFPOptions
from gsp_tune.methods.additive import AdditivePrompt
from gsp_tune.methods.base import Sizes
from gsp_tune.methods.sparsity import L1


class GPF(AdditivePrompt):
    """x + p."""

    Options = GPFOptions
    packable = True

    def __init__(self, options: GPFOptions, sizes: Sizes) -> None:
        super().__init__(options, sizes, k=1)


class GSFP(GPF):
    """x + p, with p soft-thresholded by λ after each step."""

    Options = GSFPOptions
    packable = True

    def __init__(self, options: GSFPOptions, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        self.sparsity_rule = L1.of("basis", options)
