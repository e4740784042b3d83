"""A cell's searched keys as Optuna's parameters: their names, distributions and values."""

from collections.abc import Callable, Mapping
from typing import Any

import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from gsp_tune.config.dimensions import AUTO, LISTS, shown
from gsp_tune.errors import GspTuneError
from gsp_tune.search.cells import DECIDING, MOST_COMBINATIONS, Cell

# Optuna's name for where a trial lies on the path, or in the range, of `lam: auto`.
POSITION = "lam_position"

Distribution = CategoricalDistribution | FloatDistribution | IntDistribution
Drawn = dict[str, Any]
"""Values of searched keys. Under `lam: auto`, `lam` is a position and not yet a λ."""


class Parameters:
    """Translates between a cell's `Drawn` values and the `params` of Optuna's trials."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self.names = {key: key for key in cell.searched}
        if cell.finds_lambda:
            self.names["lam"] = POSITION
        self.distributions = {key: _distribution(cell, key) for key in cell.searched}

    def value(self, key: str, param: Any) -> Any:
        """The key's value that Optuna knows as `param`. It knows a file by its name alone."""
        distribution = self.distributions[key]
        if isinstance(distribution, CategoricalDistribution):
            return self._cell.searched[key].values[distribution.choices.index(param)]
        return int(param) if isinstance(distribution, IntDistribution) else float(param)

    def drawn(self, params: Mapping[str, Any]) -> Drawn:
        """The values of a trial that has these `params`."""
        names = self.names.items()
        return {key: self.value(key, params[name]) for key, name in names if name in params}

    def check(self, params: Mapping[str, Any]) -> None:
        """Raises unless the cell searches each of these `params` over a set that has its value."""
        keys = {name: key for key, name in self.names.items()}
        for name, param in params.items():
            if name not in keys:
                raise GspTuneError(
                    f"{name} is not one of the study's parameters ({', '.join(keys) or 'none'})."
                )
            if allowed := _allowed_instead(param, self.distributions[keys[name]]):
                raise GspTuneError(f"{name} is {param!r}, and the space allows only {allowed}.")

    def draw(self, given: Drawn, sample: Callable[[str], Any]) -> Drawn:
        """A value for each key that applies: the `given` one, or else what `sample` returns."""
        drawn: Drawn = {}
        # The keys that decide whether others apply come first.
        for key, dimension in self._cell.searched.items():
            values = dimension.values if key in DECIDING else dimension.values[:1]
            if any(key in self._cell.applying(drawn | {key: value}) for value in values):
                drawn[key] = given[key] if key in given else sample(key)
        return drawn

    def params(self, drawn: Drawn) -> dict[str, Any]:
        """The inverse of `drawn`."""
        return {self.names[key]: shown(key, value) for key, value in drawn.items()}

    def suggest(self, trial: optuna.Trial, key: str) -> None:
        """Has the trial take a value for the key from its study's sampler, and store it."""
        name, distribution = self.names[key], self.distributions[key]
        if isinstance(distribution, CategoricalDistribution):
            trial.suggest_categorical(name, distribution.choices)
        elif isinstance(distribution, IntDistribution):
            trial.suggest_int(name, distribution.low, distribution.high)
        else:
            trial.suggest_float(name, distribution.low, distribution.high, log=distribution.log)


def _distribution(cell: Cell, key: str) -> Distribution:
    dimension = cell.searched[key]
    if dimension.form in LISTS:
        return CategoricalDistribution([shown(key, value) for value in dimension.values])
    if dimension.form == AUTO:
        return IntDistribution(0, MOST_COMBINATIONS) if cell.is_grid else FloatDistribution(0, 1)
    if dimension.form == "int":
        return IntDistribution(*dimension.values)
    low, high = dimension.values
    return FloatDistribution(low, high, log=dimension.form == "loguniform")


def _allowed_instead(param: Any, distribution: Distribution) -> str:
    """The distribution's values in words, or nothing if `param` is one of them."""
    if isinstance(distribution, CategoricalDistribution):
        choices = distribution.choices
        return "" if param in choices else ", ".join(map(repr, choices))
    low, high = distribution.low, distribution.high
    in_range = isinstance(param, int | float) and low <= param <= high
    if isinstance(distribution, IntDistribution):
        return "" if in_range and param == int(param) else f"whole numbers from {low} to {high}"
    return "" if in_range else f"numbers from {low} to {high}"
