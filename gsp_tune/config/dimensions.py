"""The sets of values that a space may give a key."""

from dataclasses import dataclass
from typing import Any

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.datasets import dataset_name

LISTS = ("choice", "grid", "each")
RANGES = ("uniform", "loguniform", "int")
AUTO = "auto"
"""The form of `lam: auto`, whose one value stands in for those that the search will find."""
DATASET_KEYS = ("dataset", "pretrain.dataset")
PATH_KEYS = (*DATASET_KEYS, "pretrain.checkpoint")


@dataclass(frozen=True)
class Dimension:
    """A key's values under one `form`, such as `choice` or `loguniform`."""

    form: str
    values: list[Any]
    """The listed values, or a range's two ends. Empty for `fold: each`, which the data decides."""

    @property
    def finite(self) -> list[Any] | range | None:
        """Every value, unless the range is continuous."""
        if self.form == "int":
            return range(self.values[0], self.values[1] + 1)
        return self.values if self.form in LISTS else None

    def nearest(self, value: Any) -> Any:
        """Returns `value` if the dimension holds it, else the closest end or the first listed."""
        if self.form not in RANGES or value is None:
            return value if value in self.values else self.values[0]
        return min(max(value, self.values[0]), self.values[1])


def shown(key: str, value: Any) -> Any:
    """Returns a value as tables and cell names give it.

    A path is shown by its last part, which stays the same when its folder is moved.
    """
    if key not in PATH_KEYS or value is None or benchmark_named(value):
        return value
    if isinstance(value, list):
        return "+".join(shown(key, entry) for entry in value)
    return value if isinstance(value, str) and ":/" in value else dataset_name(value)
