"""The keys that the bundled methods and objectives add to a space.

They are kept apart from the classes that use them so that a space is checked without importing
PyTorch.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Options(BaseModel):
    """Base for a method's or an objective's own keys. Every field needs a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class GPFOptions(Options):
    prompt_init: Literal["zeros", "glorot"] = "zeros"
    prompt_space: Literal["latent", "attributes"] = "latent"


class GSFPOptions(GPFOptions):
    lam: float = Field(1e-4, ge=0)


class GPFPlusOptions(GPFOptions):
    k: int = Field(10, ge=1, le=1000)


class GSmFPOptions(GSFPOptions, GPFPlusOptions):
    pass


class AllInOneOptions(Options):
    tokens: int = Field(10, ge=1, le=100)


class GraphMAEOptions(Options):
    mask_rate: float = Field(0.5, gt=0, lt=1)
    gamma: float = Field(2.0, ge=1)


METHOD_OPTIONS = (GSmFPOptions, AllInOneOptions)
OBJECTIVE_OPTIONS = (GraphMAEOptions,)
