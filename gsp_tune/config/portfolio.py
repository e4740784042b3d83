"""Checks `search.portfolio`, whose settings have to be points of their space."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from gsp_tune.config.dimensions import AUTO, Dimension
from gsp_tune.config.spacefile import flattened
from gsp_tune.errors import GspTuneError

TRAINING_KEYS = ("method", "epochs", "optimizer", "lr", "weight_decay", "lam", "nonzeros", "k")
"""A portfolio's settings have no prompt and do not train, so these mean nothing to them."""


def checked_portfolio(
    checked: Mapping[str, Any], excused: Collection[str], value_of: Callable[[str, Any], Any]
) -> tuple[dict[str, Any], ...]:
    """Returns the portfolio of a space whose other keys are `checked`.

    `value_of` checks one value of a key. Where the space does not allow a setting's value for an
    `excused` key, the setting takes what the space does allow. For any other key that is an error.
    """
    portfolio = []
    for number, written in enumerate(checked["search.portfolio"], 1):
        setting = {}
        for key, raw in flattened(written).items():
            try:
                setting[key] = _allowed_value(key, raw, checked.get(key), value_of)
            except GspTuneError as error:
                if key not in excused:
                    raise GspTuneError(f"in setting {number}, {key} {error}") from None
        portfolio.append(setting)
    return tuple(portfolio)


def _allowed_value(key: str, raw: Any, in_space: Any, value_of: Callable[[str, Any], Any]) -> Any:
    if key in TRAINING_KEYS:
        raise GspTuneError("has no effect, since a portfolio has no prompt and does not train.")
    if not isinstance(in_space, Dimension) or in_space.form in ("each", AUTO):
        raise GspTuneError("is not a key that the space searches. Search it, or leave it out here.")
    if in_space.nearest(value := value_of(key, raw)) != value:
        raise GspTuneError(f"is {value}, which the space does not search. Add it to {key}.")
    return value
