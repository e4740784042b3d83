"""The keys that the paper's four prompts share. Any other method declares its own, in its file."""

from typing import Literal

from gsp_tune.config.keys import Options, key


class GPFOptions(Options):
    """Of every additive prompt."""

    prompt_init: Literal["zeros", "glorot"] = key("zeros", "Or `glorot`")
    prompt_space: Literal["latent", "attributes"] = key(
        "latent", "Or `attributes`: before the adapter, on named columns"
    )


class GSFPOptions(GPFOptions):
    """Of a sparse one."""

    lam: float = key(1e-4, "λ, the threshold of the prox", ge=0)


class GPFPlusOptions(GPFOptions):
    """Of one with several vectors."""

    k: int = key(10, "Prompt vectors; 20 on graph tasks", ge=1, le=1000)


class GSmFPOptions(GSFPOptions, GPFPlusOptions):
    """Of one that is both."""
