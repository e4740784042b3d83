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
    """Base for a method's or an objective's own keys. Every field needs a default.

    >>> class Mine(Options):
    ...     strength: float = 1.0
    >>> Mine(strength=4).strength
    4.0
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class When:
    """A condition in words, and as a function of all keys' values and the method's class."""

    words: str
    holds: Callable[[Mapping[str, Any], Any], Any] = lambda values, method: True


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


ALWAYS = When("")


class Part(Options):
    """Keys that share a prefix, and a condition unless they have their own."""

    prefix: ClassVar[str] = ""
    when: ClassVar[When] = ALWAYS


def key(default: Any, help: str, *marks: When | Off | Mark, **limits: Any) -> Any:
    """A field of a `Part`. `limits` are pydantic's, such as `ge=1`."""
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

    @property
    def default_text(self) -> str:
        """As a space would spell it; empty if there is none."""
        default = None if self.field.is_required() else self.field.default
        return "" if default in (None, {}) else json.dumps(default).replace('"', "")


def keys_of(*models: type[Options], prefix: str = "") -> dict[str, Key]:
    """By dotted name. A `Part` has its own prefix; other options belong to their class."""

    found, own = {}, When(f"under {'objectives' if prefix else 'methods'} that have it")
    for model in models:
        start, when = (model.prefix, model.when) if issubclass(model, Part) else (prefix, own)
        for name, field in model.model_fields.items():
            by_type = {type(mark): mark for mark in field.metadata}
            marks = frozenset(mark for mark in field.metadata if isinstance(mark, Mark))
            found[start + name] = Key(field, by_type.get(When, when), by_type.get(Off), marks)
    return found


def built(model: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """A `model`, validated, from those of the dotted `values` that it declares."""
    assert issubclass(model, Options)
    prefix = model.prefix if issubclass(model, Part) else prefix
    return model(**{n: values[prefix + n] for n in model.model_fields if prefix + n in values})
