"""A dataset's open tables, and the one role that each of their columns has.

A table is known by its key: `nodes`, `edges`, `features` or `graphs`. A column is free until it is
given a role, such as `id`, `label`, a kind of feature, or `left out`.
"""

from typing import Any

import pyarrow as pa

from gsp_tune.config.datasets import COLUMN_KEYS, DatasetKeys
from gsp_tune.data.readers.delimited import IsHeader
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.formats import read_table
from gsp_tune.data.readers.given_splits import splits_of_table
from gsp_tune.data.readers.ids import id_column, without_missing_ids
from gsp_tune.data.readers.tables import Table, folded
from gsp_tune.data.readers.typed_headers import marked_ignore, without_types
from gsp_tune.data.reading_log import LEFT_OUT, Reading
from gsp_tune.errors import GspTuneError, suggestion

DECLARING_KEYS = ("categorical", "numeric", "text")
"""The keys that declare what kind of feature a column is."""
WHOLE_FILE = "features"
"""In `dataset.numeric`, this word stands for all that a matrix or a long-form file holds."""
WHY_UNUSED = {
    "edges": "edges have only ends and a weight; dataset.weight names its column",
    "graphs": "only nodes have features",
    "nodes": "the features come from their own file",
    "features": "a long-form table has one column of values",
}
"""For each table, why a column that is still free at the end is left out."""


class OpenTables:
    """Opens the tables, and records which of their columns have been given a role."""

    def __init__(self, keys: DatasetKeys, model: ForModel, reading: Reading) -> None:
        self.keys, self.model, self.reading = keys, model, reading
        self.recipe = model.recorded("features")
        lasting = (*COLUMN_KEYS, "unlabelled")
        given = {key: value for key, value in keys.given.items() if key in lasting}
        self.lasting_keys = (model.recorded("keys") or {}) | given
        """The keys that a model keeps for new data, which need not have the columns they name."""
        self.open: dict[str, Table] = {}
        self._taken: dict[str, set[int]] = {}

    def read(self, source: Any, table_key: str, is_header: IsHeader) -> Table:
        """Reads a table from a path or DataFrame."""
        table = read_table(source, table_key, self.keys, is_header, self.reading.notes)
        return table if self.model.old_rules else without_types(table)

    def with_ids(
        self, table_key: str, id_headers: tuple[str, ...], used_ids: pa.Array, source: Any = None
    ) -> tuple[Table, int]:
        """Opens a table, and finds its column of ids: by one of the usual `id_headers`, or by the
        `used_ids` that other tables refer to."""
        words = [*id_headers, "label", "split", "graph", "feature", "value"]
        words += [self.lasting_keys.get(key, "") for key in COLUMN_KEYS]
        known_headers = {folded(word) for word in words if word and not word.isdecimal()}
        if source is None:
            source = getattr(self.keys, table_key)
        table = self.read(source, table_key, lambda row: len(known_headers & {*row}) > 1)
        if not len(table):
            raise GspTuneError(f"{table.name} has no rows. Add the {table_key} below a header.")
        header = self.lasting_keys.get("id")
        # Only the nodes must have the column, and only if the user names it now.
        is_required = table_key == "nodes" and self.keys.id is not None
        if header and table.find(header) is None and not is_required:
            header = None
        by_place = table_key == "features"
        table, column, why = id_column(table, header, id_headers, used_ids, by_place)
        if self.keys.missing_ids == "drop":
            table = without_missing_ids(table, column, self.reading)
        self.open[table_key] = table
        self.take(table_key, column, "id", why)
        return table, column

    def find(self, table_key: str, key: str, required: bool = True) -> int | None:
        """The column that a key such as `label` names. Unset, it is a free column of that name."""
        table, header = self.open[table_key], self.lasting_keys.get(key, key)
        if required and key in self.keys.given:
            return table.require(header)
        column = table.find(header)
        return column if column in self.free(table_key) else None

    def take_named(self, table_key: str, key: str, required: bool = True) -> int | None:
        """Finds a column as `find` does, and gives it the key's name as its role."""
        if (column := self.find(table_key, key, required)) is not None:
            why = f"dataset.{key}" if key in self.keys.given else "its name"
            self.take(table_key, column, key, why)
        return column

    def take(self, table_key: str, column: int, role: str, why: str) -> None:
        """Gives the column its role."""
        table = self.open[table_key]
        self._taken.setdefault(table_key, set()).add(column)
        self.reading.add(table.short_name, table.title(column), role, why)

    def free(self, table_key: str) -> list[int]:
        """The columns that have no role yet. Those that the user ignores are left out here."""
        table, taken = self.open[table_key], self._taken[table_key]
        for column in sorted(self.listed_in(table, "ignore") - taken):
            self.take(table_key, column, LEFT_OUT, "dataset.ignore")
        if not self.model.old_rules:
            for column in sorted(marked_ignore(table) - taken):
                self.take(table_key, column, LEFT_OUT, "its header ends in :IGNORE")
        return [column for column in range(len(table.headers)) if column not in taken]

    def mark_taken(self, table_key: str, columns: set[int]) -> None:
        """Marks columns as no longer free, whose roles the caller has put in the reading."""
        self._taken[table_key] |= columns

    def vouched(self, table: Table) -> set[Any]:
        """The columns that the user, or the model, has as features whatever they look like."""
        of_the_model = {table.find(header) for header in self._models_headers()}
        return of_the_model | self.listed_in(table, *DECLARING_KEYS)

    def refuse_split(self, table_key: str) -> None:
        """Raises if that table, which has no labels, has a split."""
        table = self.open[table_key]
        free = [] if self.recipe else self.free(table_key)
        _, columns = splits_of_table(table, None, free, self.vouched(table), self.model, Reading())
        if columns:
            labelled = "nodes" if self.keys.graphs is None else "graphs"
            raise GspTuneError(
                f"'{table.title(columns[0])}' in {table.name} is a split. Move it beside the "
                f"labels, in the {labelled} table, or list it in dataset.ignore."
            )

    def account_for_the_rest(self) -> None:
        """Records each free column as left out, and raises if a key lists one that is not there."""
        for table_key, table in self.open.items():
            for column in self.free(table_key):
                why = WHY_UNUSED[table_key] if table.headers[column] else "it has no name"
                self.take(table_key, column, LEFT_OUT, why)
        of_the_model = set(map(folded, self._models_headers()))
        headers = [header for table in self.open.values() for header in table.headers]
        for key in ("ignore", *DECLARING_KEYS):
            for name in getattr(self.keys, key):
                if (key, name) == ("numeric", WHOLE_FILE) and self.keys.features is not None:
                    continue
                is_there = any(table.find(name) is not None for table in self.open.values())
                if not is_there and folded(name) not in of_the_model:
                    hint = suggestion(name, headers[:40])
                    raise GspTuneError(f"dataset.{key}: there is no column '{name}'. {hint}")

    def listed_in(self, table: Table, *keys: str) -> set[int]:
        """The table's columns that those keys list."""
        columns = (table.find(name) for key in keys for name in getattr(self.keys, key))
        return {column for column in columns if column is not None}

    def _models_headers(self) -> list[str]:
        return [step["name"] for step in (self.recipe or {}).get("columns", [])]
