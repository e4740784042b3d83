"""The keys of a space that are valid alone, but not together."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gsp_tune.config.dimensions import AUTO, Dimension
from gsp_tune.config.trial_keys import CORE_KEYS


def _listed(checked: Mapping[str, Any], key: str) -> list[Any]:
    """Returns the values that a core key is given, or a range's two ends, or else its default."""
    given = checked.get(key, CORE_KEYS[key].field.default)
    return given.values if isinstance(given, Dimension) else [given]


def conflicts(checked: Mapping[str, Any]) -> Iterator[str]:
    """Yields a message for each set of keys that are valid alone but not together."""
    forms = {key: value.form for key, value in checked.items() if isinstance(value, Dimension)}
    sampled = [key for key, form in forms.items() if form not in ("grid", "each", AUTO)]
    if sampled and (grids := [key for key, form in forms.items() if form == "grid"]):
        yield (
            f"{grids[0]}: a grid does not mix with the {forms[sampled[0]]} of {sampled[0]}. "
            "Use grid for both, or choice in place of grid."
        )
    if checked.get("search.sampler") == "grid":
        for key in sampled:
            if checked[key].finite is None:
                yield f"{key}: the grid sampler cannot try all of a {forms[key]}. List the values."
    if forms.get("lam") == AUTO and not sampled and checked.get("search.pruner", "none") != "none":
        yield (
            "search.pruner: cannot be used with lam: auto alone, because each λ must finish "
            "training. Remove one of them."
        )
    if objectives := list(checked.get("search.objectives", ())):
        metric = checked.get("search.metric", "accuracy")
        if objectives not in ([metric], [metric, "sparsity"]):
            yield f"search.objectives: takes the metric and then sparsity, as [{metric}, sparsity]."
        elif objectives[1:] and checked.get("search.pruner", "none") != "none":
            yield "search.pruner: Optuna cannot prune under two objectives. Remove one of the keys."
    if 0 in _listed(checked, "epochs") and (
        _listed(checked, "method") != ["no-prompt"] or "linear" in _listed(checked, "head")
    ):
        yield (
            "epochs: 0 would leave a prompt or a head untrained. It needs method: no-prompt, and a "
            "head that is fitted before training, such as prototypes or logistic."
        )
    if "tracking.alias" in checked and "tracking.register_as" not in checked:
        yield "tracking.alias: needs tracking.register_as, which names the model. Set that too."
    if re.fullmatch(r"(?i)latest|v\d+", checked.get("tracking.alias", "")):
        yield "tracking.alias: MLflow reserves 'latest' and names such as 'v1'. Choose another."
    if "tracking.register_as" in checked and checked.get("checkpoints") is False:
        yield (
            "tracking.register_as: there is no model to register with checkpoints: false. Remove "
            "one of them."
        )
