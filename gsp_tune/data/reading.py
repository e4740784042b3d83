"""How a dataset was read: what `inspect` shows, and all that was left out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final, NamedTuple, SupportsInt

LEFT_OUT: Final = "left out"
MOST_LISTED = 8


class Column(NamedTuple):
    """A column of a table, or an array of a graph object, and what was made of it."""

    table: str
    name: str
    role: str
    why: str


@dataclass
class Reading:
    """Filled in by the readers as they go."""

    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What else was skipped, merged or assumed."""
    edges: int | None = None
    """As many as were given, where the graph holds each in both directions."""
    label_file: str = ""
    objection: str = ""
    """Why the labels must not be trained on. Pre-training and predicting do not need them."""

    def add(self, table: str, name: str, role: str, why: str) -> None:
        """Records a column's role."""
        self.columns.append(Column(table, name, role, why))

    def named(self, *roles: str) -> list[str]:
        """The columns that have one of these roles."""
        return [column.name for column in self.columns if column.role in roles]

    @property
    def remarks(self) -> list[str]:
        """The columns that were left out, by table and reason, and then the notes."""
        groups: dict[tuple[str, str], list[str]] = {}
        for column in self.columns:
            if column.role == LEFT_OUT:
                groups.setdefault((column.table, column.why), []).append(column.name)
        lines = [f"Left out of {t}: {listed(names)} ({why})." for (t, why), names in groups.items()]
        return lines + self.notes


def listed(names: Iterable[object]) -> str:
    """The first few in quotes, and how many more there are."""
    quoted = [f"'{str(name)[:60]}'" for name in names]
    more = f" and {len(quoted) - MOST_LISTED:,} more" if len(quoted) > MOST_LISTED else ""
    return ", ".join(quoted[:MOST_LISTED]) + more


def counted(count: SupportsInt, noun: str) -> str:
    """Such as '1 row' and '2,000 rows'."""
    return f"{int(count):,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
