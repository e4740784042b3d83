"""What a fitted model settles about how data is read for it."""

import math
from dataclasses import dataclass
from typing import Any

RULES = 2
"""A schema names the rules of reading that it was made under. One that names none has rules 1."""
LEAST_REACH = 10


@dataclass(frozen=True)
class ForModel:
    """The model that data is read for. Every field is None when there is no model yet."""

    schema: dict[str, Any] | None = None
    task: str | None = None
    weighted: bool | None = None
    """Whether the model was fitted with edge weights."""

    @property
    def exists(self) -> bool:
        """Whether there is a model. One that was fitted on a benchmark has no schema."""
        return self.schema is not None or self.task is not None

    @property
    def old_rules(self) -> bool:
        """Whether the model was fitted under rules 1. Its data is then still read by those, so that
        its predictions stay the same.

        Under them a header keeps its `:type`, a Matrix Market file is plain text, inner GraphML
        graphs and arrays of names go unread, heavy self-loops stay, and `valid` marks a split.
        """
        return self.exists and "rules" not in (self.schema or {})

    @property
    def reach(self) -> float:
        """How far from zero a scaled number or date of new data may lie.

        The model's own lay no further: none of n values is over √n standard deviations from their
        mean.
        """
        n_rows = self.recorded("rows")
        return max(LEAST_REACH, math.sqrt(n_rows)) if n_rows else math.inf

    def recorded(self, field: str) -> Any:
        """That field of the model's schema, or None."""
        return (self.schema or {}).get(field)

    def new_schema(self, keys: dict[str, Any], recipe: dict[str, Any], **fields: Any) -> Any:
        """The schema of the data that was read. `fields` that are empty or false are left out."""
        schema = {"keys": keys, "features": recipe}
        if self.old_rules:
            return schema if recipe else None
        return schema | {"rules": RULES} | {name: value for name, value in fields.items() if value}
