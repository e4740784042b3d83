"""How a key is declared: once, with its type, default, help and the condition for it to apply."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

T = TypeVar("T")


class Options(BaseModel):
    """The base class for the keys of your own method, view, head or objective.

    Each field becomes a key that a space can set and search, and needs a default.

    >>> class Mine(Options):
    ...     strength: float = 1.0
    >>> Mine(strength=4).strength
    4.0
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class When:
    """The condition for a key to apply."""

    words: str = ""
    """What it asks of the other keys."""
    holds: Callable[[Any], Any] = lambda draft: True
    """Tests a `conditions.Draft`."""
    methods: Callable[[Any], bool] | None = None
    """Tests whether a method's class can take the key at all, so that its help can name those."""


@dataclass(frozen=True)
class Off:
    """The value that switches a key's part off, and the role of the control that does so."""

    role: str
    value: Any


class Mark(Enum):
    """What planning has to know of a key."""

    DECIDES = "Other keys' conditions read it, so it is drawn first."
    ENCODER = "Each of its values is another pre-training."
    SEALED = "Searching it would read sealed labels."
    IMPOSED = "A method, a task or another key may overrule its value."


ALWAYS = When()


class Part(Options):
    """Keys that share a prefix, and a condition unless they have their own."""

    prefix: ClassVar[str] = ""
    when: ClassVar[When] = ALWAYS


def key(default: Any, help: str, *marks: When | Off | Mark, **limits: Any) -> Any:
    """Declares a field of a `Part` or of `Options`. `limits` are pydantic's, such as `ge=1`."""
    field = Field(default, description=help, **limits)
    field.metadata += marks
    return field


@dataclass(frozen=True)
class Key:
    """A declared key, as planning, errors and the manual read it."""

    field: FieldInfo
    when: When
    off: Off | None
    marks: frozenset[Mark]
    is_a_class_own: bool
    """Whether a method, view, head or objective declares it, and not a `Part`."""

    @property
    def default_text(self) -> str:
        """Its default as a space would spell it, or nothing if it has none."""
        default = None if self.field.is_required() else self.field.default
        return "" if default in (None, {}, ()) else json.dumps(default).replace('"', "")


def keys_of(*models: type[Options], prefix: str = "") -> dict[str, Key]:
    """Returns the models' keys by dotted name. A `Part` brings its own prefix."""
    keys = {}
    for model in models:
        start, usual = (model.prefix, model.when) if issubclass(model, Part) else (prefix, When())
        for name, field in model.model_fields.items():
            by_type = {type(mark): mark for mark in field.metadata}
            marks = frozenset(mark for mark in field.metadata if isinstance(mark, Mark))
            when, off = by_type.get(When, usual), by_type.get(Off)
            keys[start + name] = Key(field, when, off, marks, not issubclass(model, Part))
    return keys


def built(model: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """Builds and validates a `model` from those of the dotted `values` that it declares."""
    assert issubclass(model, Options)
    prefix = model.prefix if issubclass(model, Part) else prefix
    return model(**{n: values[prefix + n] for n in model.model_fields if prefix + n in values})
