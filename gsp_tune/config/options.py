"""The keys that several prompts share. A method declares any others in its own file."""

from typing import Literal

from gsp_tune.config.keys import Options, When, key

PENALISED = When("unless `nonzeros` is set")


class GPFOptions(Options):
    """The keys of every prompt that adds vectors to the features."""

    prompt_init: Literal["zeros", "glorot"] = key(
        "zeros", "How the prompt starts: `zeros`, or `glorot` for small random values."
    )
    prompt_space: Literal["latent", "attributes"] = key(
        "latent",
        "Where the prompt is added: to the `latent` features after the adapter, or to the data's "
        "own `attributes` before it, so that the features which it selects have names.",
    )


class SparseOptions(Options):
    """The keys of a sparse prompt. `L1.of` and `L21.of` make its rule from them.

    Args:
        lam: λ, the strength of the penalty.
        nonzeros: The most features that may be prompted, in place of a penalty.

    >>> class Mine(SparseOptions):
    ...     strength: float = 1.0
    >>> Mine(nonzeros=20).nonzeros
    20
    """

    lam: float = key(
        1e-4,
        "λ, the strength of the penalty: the larger it is, the fewer features the prompt changes. "
        "`auto` finds the range in which that happens.",
        PENALISED,
        ge=0,
    )
    nonzeros: int = key(None, "The most features that the prompt may change; replaces `lam`.", ge=0)


class GSFPOptions(SparseOptions, GPFOptions):
    """The keys of a sparse prompt with one vector."""


class GPFPlusOptions(GPFOptions):
    """The keys of a prompt with several vectors."""

    k: int = key(
        10,
        "How many prompt vectors each node mixes. On a graph task the default is 20.",
        ge=1,
        le=1000,
    )


class GSmFPOptions(GSFPOptions, GPFPlusOptions):
    """The keys of a sparse prompt with several vectors."""


class DenseOptions(SparseOptions):
    """The keys of a prompt that is dense as it was published, and that `lam` can make sparse."""

    lam: float = key(0.0, "λ, the strength of the penalty. At 0 there is none.", PENALISED, ge=0)
