"""Spans of time as people write them, such as `90`, `10m` or `1h30m`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator
from pydantic_core import PydanticCustomError

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"(\d+(?:\.\d+)?) *([smhd]) *"


def in_seconds(span: Any) -> Any:
    """Returns the seconds in a text that has units, and anything else as it is."""
    if not isinstance(span, str) or not re.search(r"[a-z]\s*$", span, re.I):
        return span
    if not re.fullmatch(f"({_PART})+", text := span.strip().casefold()):
        raise PydanticCustomError("duration", "seconds, or a time such as 10m, 2h or 1h30m")
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(_PART, text))


Seconds = Annotated[float, BeforeValidator(in_seconds)]
