"""The sampler and the pruner that a space names, as Optuna's objects."""

import inspect
import warnings
from typing import Any

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler

from gsp_tune.cluster.jobs import LAST_STEP
from gsp_tune.config.registry import PRUNERS, SAMPLERS, Registry, explain
from gsp_tune.config.space import Space
from gsp_tune.errors import GspTuneError

# `constant_liar` keeps proposals away from running trials, and so spreads a pack out.
_TPE = {"multivariate": True, "group": True, "constant_liar": True}
_HALVING = {"min_resource": 1, "reduction_factor": 3}
USUAL_ARGUMENTS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["tpe", "stepwise"], _TPE),
    **dict.fromkeys(["halving", "asha"], _HALVING),
    "hyperband": _HALVING | {"max_resource": LAST_STEP},
    "qmc": {"scramble": True},
    "nsga2": {"population_size": 10},  # Optuna's 50 would be most sweeps' whole budget.
}


def sampler_of(space: Space, seed: int) -> BaseSampler:
    """Builds `search.sampler`. It gets the `seed` if it takes one, and the space gives it none."""
    search = space.settings.search
    kind = SAMPLERS.resolve(search.sampler, space.sources)
    seed += 2 * (search.sampler == "random")  # The cell draws its fallbacks with `seed + 1`.
    seeded = {"seed": seed} if "seed" in inspect.signature(kind).parameters else {}
    return _built(SAMPLERS, search.sampler, seeded | search.sampler_args, space)


def pruner_of(space: Space) -> BasePruner:
    """Builds `search.pruner`."""
    search = space.settings.search
    return _built(PRUNERS, search.pruner, search.pruner_args, space)


def _built(registry: Registry, name: str, arguments: dict[str, Any], space: Space) -> Any:
    kind = registry.resolve(name, space.sources)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            return kind(**USUAL_ARGUMENTS.get(name, {}) | arguments)
    except Exception as error:
        raise GspTuneError(
            f"search.{registry.kind}: {name} cannot be made ({explain(error)}). Check "
            f"search.{registry.kind}_args."
        ) from error
