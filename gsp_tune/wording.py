"""Lists and counts as messages give them."""

from collections.abc import Iterable
from typing import SupportsInt

MOST_LISTED = 8


def listed(names: Iterable[object]) -> str:
    """The first few names in quotes, and how many more there are."""
    quoted = [f"'{str(name)[:60]}'" for name in names]
    more = f" and {len(quoted) - MOST_LISTED:,} more" if len(quoted) > MOST_LISTED else ""
    return ", ".join(quoted[:MOST_LISTED]) + more


def counted(count: SupportsInt, noun: str) -> str:
    """The count with its noun, such as '1 row', '2,000 rows' or '3 classes'."""
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{int(count):,} {noun}"
