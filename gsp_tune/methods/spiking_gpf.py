"""SpikingGPF (arXiv 2601.02662).

Its source gives no surrogate gradient. Here a firing rate has that of the ramp under its stairs.
"""

from torch import Tensor

from gsp_tune.config import keys
from gsp_tune.config.options import DenseOptions
from gsp_tune.methods.base import Method, Sizes
from gsp_tune.methods.sparsity import L21
from gsp_tune.models.layers import glorot, linear_weight


class SpikingGPF(Method):
    """x + sign(u)·fire(|u|, γ), with u = softmax(fire(Wx, μ)) B."""

    class Options(DenseOptions):
        atoms: int = keys.key(
            10, "How many prompt vectors, or atoms, each node mixes.", ge=1, le=1000
        )
        spike_steps: int = keys.key(4, "T: every firing rate is a multiple of 1 / T.", ge=1)
        atom_threshold: float = keys.key(
            0.1, "μ: the potential at which an atom fires at every step.", gt=0
        )
        prompt_threshold: float = keys.key(
            0.3, "γ: the potential at which a value of the prompt fires at every step.", gt=0
        )

    acts_on = ("features",)
    packable = True

    def __init__(self, options: Options, sizes: Sizes) -> None:
        super().__init__(options, sizes)
        self.attention = linear_weight(sizes.features, options.atoms)
        self.basis = glorot(sizes.features, options.atoms)
        self.sparsity_rule = L21.of("basis", options)

    def prompt(self, x: Tensor) -> Tensor:
        shares = self._fire(x @ self.attention, self.options.atom_threshold).mT.softmax(-2).mT
        u = shares @ self.basis.mT
        return x + u.sign() * self._fire(u.abs(), self.options.prompt_threshold)

    def _fire(self, potential: Tensor, threshold: float) -> Tensor:
        """clip(⌊T·a / θ⌋, 0, T) / T."""
        ramp, steps = (potential / threshold).clamp(0, 1), self.options.spike_steps
        return ramp + ((steps * ramp).floor() / steps - ramp).detach()
