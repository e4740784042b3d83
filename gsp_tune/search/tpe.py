"""Optuna's TPE, proposing a whole pack from one fit. The only user of Optuna's private names."""

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial

# Each proposal is the best of this many draws. The members of a pack cannot see each other, so
# with TPE's usual 24 they would crowd around one point.
CANDIDATES = 4


class PackTPE(optuna.samplers.TPESampler):
    """Keeps the densities of good and of other trials that it fitted for its last proposal."""

    def __init__(self, seed: int) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            super().__init__(seed=seed, multivariate=True, group=True, constant_liar=True)
        self._draws = np.random.RandomState(seed + 1)
        self._fitted: list[tuple[Any, Any]] = []

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        self._fitted = []
        super().before_trial(study, trial)

    def _compute_acquisition_func(self, samples: Any, mpe_below: Any, mpe_above: Any) -> np.ndarray:
        self._fitted.append((mpe_below, mpe_above))
        return super()._compute_acquisition_func(samples, mpe_below, mpe_above)

    def beside(self, last: optuna.Trial, free: Collection[str], count: int) -> list[dict[str, Any]]:
        """Values of the `free` keys for more trials that are otherwise like the `last` proposal.
        Keys that it has no fit for, as before its first ten trials, are left out."""
        found: list[dict[str, Any]] = [{} for _ in range(count)]
        distributions, params = last.distributions, last.params
        for good, others in self._fitted:
            samples = good.sample(self._draws, count * CANDIDATES)
            for name in samples.keys() & params.keys() - set(free):
                samples[name][:] = distributions[name].to_internal_repr(params[name])
            merit = super()._compute_acquisition_func(samples, good, others)
            best = merit.reshape(count, CANDIDATES).argmax(1) + CANDIDATES * np.arange(count)
            for name in samples.keys() & set(free):
                for own, value in zip(found, samples[name][best].tolist(), strict=True):
                    own[name] = distributions[name].to_external_repr(value)
        return found
