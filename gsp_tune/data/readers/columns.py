"""A dataset's open tables, and the one role that each of their columns has."""

from typing import Any

import pyarrow as pa

from gsp_tune.config.datasets import COLUMN_KEYS, DatasetKeys
from gsp_tune.data.readers.delimited import IsHeader
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.formats import read_table
from gsp_tune.data.readers.ids import id_column, without_missing_ids
from gsp_tune.data.readers.parts import parts_of_table
from gsp_tune.data.readers.tables import Table, folded
from gsp_tune.data.readers.typed_headers import marked_ignore, without_types
from gsp_tune.data.reading import LEFT_OUT, Reading
from gsp_tune.errors import GspTuneError, suggestion

KINDS = ("categorical", "numeric", "text")
"""The keys that declare what kind of feature a column is."""
WHOLE_FILE = "features"
"""In `dataset.numeric`, it stands for all that a matrix or a long-form file holds."""


class Columns:
    """Opens the tables, and records which of their columns have been given a role."""

    def __init__(self, keys: DatasetKeys, model: ForModel, reading: Reading) -> None:
        self.keys, self.model, self.reading = keys, model, reading
        self.recipe = model.recorded("features")
        given = {k: v for k, v in keys.given.items() if k in (*COLUMN_KEYS, "unlabelled")}
        self.lasting_keys = (model.recorded("keys") or {}) | given
        """What a model keeps for new data, which need not have those columns."""
        self.open: dict[str, Table] = {}
        self._taken: dict[str, set[int]] = {}

    def read(self, source: Any, role: str, is_header: IsHeader) -> Table:
        """The table of that role, such as `nodes`."""
        table = read_table(source, role, self.keys, is_header, self.reading.notes)
        return table if self.model.old_rules else without_types(table)

    def with_ids(
        self, role: str, names: tuple[str, ...], used: pa.Array, source: Any = None
    ) -> tuple[Table, int]:
        """Opens a table that has a column of ids, some of which are `used`."""
        words = [*names, "label", "split", "graph", "feature", "value"]
        words += [self.lasting_keys.get(key, "") for key in COLUMN_KEYS]
        known = {folded(word) for word in words if word and not word.isdecimal()}
        source = getattr(self.keys, role) if source is None else source
        table = self.read(source, role, lambda row: len(known & {*row}) > 1)
        if not len(table):
            raise GspTuneError(f"{table.name} has no rows. Add the {role} below a header.")
        given = self.lasting_keys.get("id")
        if given and table.find(given) is None and (role != "nodes" or self.keys.id is None):
            given = None
        table, column, why = id_column(table, given, names, used, by_place=role == "features")
        if self.keys.missing_ids == "drop":
            table = without_missing_ids(table, column, self.reading)
        self.open[role] = table
        self.take(role, column, "id", why)
        return table, column

    def find(self, role: str, key: str, required: bool = True) -> int | None:
        """The free column that the key names, or that is called as the key is."""
        table, name = self.open[role], self.lasting_keys.get(key, key)
        if required and key in self.keys.given:
            return table.require(name)
        column = table.find(name)
        return column if column in self.free(role) else None

    def named(self, role: str, key: str, required: bool = True) -> int | None:
        """The column that has the key's role, if there is one."""
        if (column := self.find(role, key, required)) is not None:
            why = f"dataset.{key}" if key in self.keys.given else "its name"
            self.take(role, column, key, why)
        return column

    def take(self, role: str, column: int, what: str, why: str) -> None:
        """Gives the column its role, `what`."""
        table = self.open[role]
        self._taken.setdefault(role, set()).add(column)
        self.reading.add(table.short_name, table.title(column), what, why)

    def free(self, role: str) -> list[int]:
        """The columns that have no role yet. Those that `ignore` lists get theirs here."""
        table = self.open[role]
        for column in sorted(self.listed(table, "ignore") - self._taken[role]):
            self.take(role, column, LEFT_OUT, "dataset.ignore")
        if not self.model.old_rules:
            for column in sorted(marked_ignore(table) - self._taken[role]):
                self.take(role, column, LEFT_OUT, "its header says so")
        return [column for column in range(len(table.headers)) if column not in self._taken[role]]

    def mark_taken(self, role: str, columns: set[int]) -> None:
        """For columns whose role the reading has been told already."""
        self._taken[role] |= columns

    def vouched(self, table: Table) -> set[Any]:
        """The columns that the user, or the model, has as features whatever they look like."""
        known = {table.find(step["name"]) for step in (self.recipe or {}).get("columns", [])}
        return known | self.listed(table, *KINDS)

    def refuse_split(self, role: str) -> None:
        """Raises if that table, which has no labels, has a split."""
        table, free = self.open[role], [] if self.recipe else self.free(role)
        if taken := parts_of_table(table, None, free, self.vouched(table), self.model, Reading())[
            1
        ]:
            labelled = "nodes" if self.keys.graphs is None else "graphs"
            raise GspTuneError(
                f"'{table.title(taken[0])}' in {table.name} is a split. Move it beside the labels, "
                f"in the {labelled} table, or list it in dataset.ignore."
            )

    def account_for_the_rest(self) -> None:
        """No column goes unmentioned, and no key names a column that is not there."""
        why = {
            "edges": "edges have only ends and a weight; dataset.weight names its column",
            "graphs": "a graph's features are its nodes'",
            "nodes": "the features come from their own file",
            "features": "a long-form table has one column of values",
        }
        for role, table in self.open.items():
            for column in self.free(role):
                reason = why[role] if table.headers[column] else "it has no name"
                self.take(role, column, LEFT_OUT, reason)
        steps = (self.recipe or {}).get("columns", [])
        headers = [header for table in self.open.values() for header in table.headers]
        for key in ("ignore", *KINDS):
            for name in getattr(self.keys, key):
                if (key, name) == ("numeric", WHOLE_FILE) and self.keys.features is not None:
                    continue
                there = any(table.find(name) is not None for table in self.open.values())
                if not there and folded(name) not in (folded(step["name"]) for step in steps):
                    hint = suggestion(name, headers[:40])
                    raise GspTuneError(f"dataset.{key}: there is no column '{name}'. {hint}")

    def listed(self, table: Table, *keys: str) -> set[int]:
        """The table's columns that those keys list."""
        found = (table.find(name) for key in keys for name in getattr(self.keys, key))
        return {column for column in found if column is not None}
