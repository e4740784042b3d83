"""How a dataset was read: what `inspect` shows, and all that was left out."""

from dataclasses import dataclass, field
from typing import Final, NamedTuple

from gsp_tune.wording import listed

LEFT_OUT: Final = "left out"


class Column(NamedTuple):
    """A column of a table, or an array of a graph object, and what was made of it."""

    table: str
    name: str
    role: str
    why: str


@dataclass
class Reading:
    """The record of how a dataset was read, which the readers fill in as they go."""

    columns: list[Column] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What else was skipped, merged or assumed."""
    edges: int | None = None
    """How many edges were given. The graph may hold each of them in both directions."""
    label_file: str = ""
    advice: str = ""
    """A key that would probably give a better model of this data."""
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
        lines = [
            f"Left out of {table}: {listed(names)} ({why})."
            for (table, why), names in groups.items()
        ]
        return lines + self.notes
