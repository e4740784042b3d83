"""Prompts of the form x + S Pᵀ, which the model can apply without forming the prompted features."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gsp_tune.config.options import GPFOptions
from gsp_tune.methods.base import Method, Sizes


class AdditivePrompt(Method):
    """x + S Pᵀ, where P is features × k and S is nodes × k."""

    acts_on = ("features",)

    def __init__(self, options: GPFOptions, sizes: Sizes, k: int) -> None:
        super().__init__(options, sizes)
        # Drawn in either case, so that what is drawn next does not depend on `prompt_init`.
        drawn = nn.init.xavier_uniform_(torch.empty(sizes.features, k))
        self.basis = nn.Parameter(drawn if options.prompt_init == "glorot" else drawn.zero_())

    def mixture(self, times: Callable[[Tensor], Tensor]) -> Tensor | None:
        """Returns S, or None for a column of ones. `times(w)` is x @ w, without forming x."""
        return None

    def prompt(self, x: Tensor) -> Tensor:
        return x + mixed(self.mixture(x.matmul), self.basis.mT)

    def prompt_matrix(self) -> Tensor:
        return self.basis


def mixed(mixture: Tensor | None, vectors: Tensor) -> Tensor:
    """Returns S times the k `vectors`, or a single row to broadcast when S is all ones."""
    return vectors if mixture is None else mixture @ vectors
