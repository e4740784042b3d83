"""The column that identifies a table's rows, and finding those rows from other tables."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers.numbers import present
from gsp_tune.data.readers.tables import (
    SAMPLED_ROWS,
    Table,
    composed,
    first_alike,
    first_true,
    positions,
    text_array,
    without_point_zero,
)
from gsp_tune.data.reading_log import Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted

NODE_IDS = ("id", "node", "node_id", "nodeid", "node id", "vertex")
GRAPH_IDS = ("id", "graph", "graph_id", "graphid", "graph id")


@dataclass(frozen=True)
class Ids:
    """A table with one row for each id. Where `graph` is set, ids count anew in each graph."""

    table: Table
    column: int
    graph: int | None = None

    @classmethod
    def of(cls, table: Table, column: int, reading: Reading, graph: int | None = None) -> "Ids":
        """The table with exact repeats read once. Raises at an id that is blank or used twice."""
        if pc.any(pc.equal(table.cells[column], "")).as_py():
            raise _missing_ids(table, column)
        first = first_alike(_keys(table, column, graph).dictionary_encode().indices.to_numpy())
        repeats = np.flatnonzero(first != np.arange(len(first)))
        if not len(repeats):
            return cls(table, column, graph)
        for header, cells in zip(table.headers, table.cells, strict=True):
            differing = first_true(pc.not_equal(cells.take(repeats), cells.take(first[repeats])))
            if header and differing is not None:
                row = int(repeats[differing])
                # A lone NA may be Namibia, but different rows that share it have no id.
                if _lack_id(table.cells[column])[row]:
                    raise _missing_ids(table, column)
                raise table.error(
                    row,
                    f"the id '{table.cells[column][row]}' is used twice, with another '{header}' "
                    f"in row {table.line_of(first[row])}. Keep one of the rows.",
                )
        note_repeats(table, len(repeats), reading)
        return cls(table.taking(np.unique(first)), column, graph)

    @property
    def values(self) -> pa.Array:
        """The ids, as the user spelt them."""
        return self.table.cells[self.column]

    @cached_property
    def order(self) -> np.ndarray:
        """The rows by graph and id, shorter ids first, so that numbers come in their order."""
        columns = [self.table.cells[i] for i in (self.graph, self.column) if i is not None]
        keys = [key for cells in columns for key in (pc.binary_length(cells), cells)]
        by_name = {str(place): key for place, key in enumerate(keys)}
        order = pc.sort_indices(pa.table(by_name), [(name, "ascending") for name in by_name])
        return order.to_numpy().astype(np.int64)

    def in_order(self) -> "Ids":
        """The same ids with the rows in `order`, however the file's rows were arranged."""
        if (np.diff(self.order) > 0).all():
            return self
        return replace(self, table=self.table.taking(self.order))

    def locate(self, table: Table, column: int, graph: int | None = None) -> np.ndarray:
        """For each row of another table, the row here that it names, or -1."""
        rows = positions(_keys(table, column, graph), _keys(self.table, self.column, self.graph))
        if (rows >= 0).all():
            return rows
        whole = _keys(self.table, self.column, self.graph, whole=True)
        if len(whole.unique()) < len(whole):
            return rows
        return positions(_keys(table, column, graph, whole=True), whole)

    def require(self, table: Table, column: int, graph: int | None = None) -> np.ndarray:
        """The rows that `locate` gives. Raises at the first id that is not here."""
        rows = self.locate(table, column, graph)
        if (row := first_true(rows < 0)) is not None:
            raise table.error(row, f"{self.lacks(table, column, row)} Add it, or delete this row.")
        return rows

    def lacks(self, table: Table, column: int, row: int) -> str:
        """A sentence which says that a cell of another table is none of these ids."""
        value = table.cells[column][row].as_py()
        padded = pc.any(pc.equal(pc.utf8_ltrim(self.values, "0"), value.lstrip("0"))).as_py()
        zeros = " Ids are text, so 007 is not 7." if value and padded else ""
        return f"'{value[:60]}' is not an id in {self.table.name}.{zeros}"


def without_missing_ids(table: Table, column: int, reading: Reading) -> Table:
    """The table without the rows whose id is blank, `NA` or the like."""
    lacking = _lack_id(table.cells[column])
    if lacking.all():
        raise GspTuneError(f"No row of {table.name} has an id. Name its column with dataset.id.")
    if lacking.any():
        rows = counted(lacking.sum(), "row")
        reading.notes.append(f"Left out {rows} of {table.short_name} without an id.")
    return table.taking(np.flatnonzero(~lacking))


def _lack_id(cells: pa.Array) -> np.ndarray:
    return np.asarray(present(cells).is_null())


def _missing_ids(table: Table, column: int) -> GspTuneError:
    rows = np.flatnonzero(_lack_id(table.cells[column]))
    cell = table.cells[column][int(rows[0])].as_py()
    return table.error(
        int(rows[0]),
        f"the id is {repr(cell) if cell else 'empty'}. There is no id in "
        f"{counted(len(rows), 'row')}. Give each an id, or leave them out with "
        "dataset.missing_ids=drop.",
    )


def note_repeats(table: Table, count: int, reading: Reading) -> None:
    """Notes that `count` repeated rows of the table were read once."""
    reading.notes.append(f"Read once: {counted(count, 'repeated row')} of {table.short_name}.")


def holds(ids: pa.Array, cells: pa.Array) -> np.ndarray:
    """Whether each cell is one of the ids."""
    return positions(*(without_point_zero(composed(a)) for a in (cells, ids))) >= 0


def id_column(
    table: Table, given: str | None, names: tuple[str, ...], used: pa.Array, by_place: bool
) -> tuple[Table, int, str]:
    """The table, with its first row as data if it has no header; its ids' column; and why.

    `used` are the ids that other tables refer to. With `by_place`, the first column will do.
    """
    column = None if given is None else table.numbered(given)
    if column is None and given is not None:
        return table, table.require(given), "dataset.id"
    why = "dataset.id"
    if column is None:
        for name in names:
            if (column := table.find(name)) is not None and not _header_is_used_as_id(
                table, column, used
            ):
                return table, column, "its name"
        if by_place:
            row_numbers = not table.headers[0] and holds(used, table.cells[:2][-1]).all()
            column, why = int(row_numbers), "it comes first"
        else:
            column, why = _holding(table, used), "it holds the ids that the other files use"
    if not table.may_lack_header or not table.headers[column]:
        return table, column, why
    others = [i for i, header in enumerate(table.headers[:SAMPLED_ROWS]) if header and i != column]
    header_is_an_id = holds(used, text_array([table.headers[column]]))[0] or looks_like_an_id(
        table, column
    )
    if others and given is None and header_is_an_id != any(map(table.header_is_like_cells, others)):
        raise table.error(
            -1,
            f"this may be a header or data. If it is a header, set dataset.id={table.title(column)}"
            f"; if it is data, dataset.id={column + 1}.",
        )
    if header_is_an_id:
        table = table.with_header_as_row()
    return table, column, why


def looks_like_an_id(table: Table, column: int) -> bool:
    """Whether the first row's cell is numbered as those below it are."""
    return bool(re.search(r"\d", table.headers[column])) and table.header_is_like_cells(column)


def _header_is_used_as_id(table: Table, column: int, used: pa.Array) -> bool:
    """Whether a header such as `node` is really the id of a node, in a file without headers."""
    header = text_array([table.headers[column]])
    return bool(holds(used, header)[0] and not holds(table.cells[column], header)[0])


def _holding(table: Table, used: pa.Array) -> int:
    """Of the first two columns, the one whose values other tables refer to."""
    sample, candidates = used.unique(), []
    for column, cells in enumerate(table.cells[:2]):
        values = pa.concat_arrays([text_array([table.headers[column]]), cells])
        eligible = column == 0 or len(cells.unique()) == len(cells)
        if eligible and len(sample) and holds(values, sample).mean() > 0.5:
            candidates.append(column)
    if len(candidates) == 1 or (candidates and table.cells[0] == table.cells[1]):
        return candidates[-1]
    shown = ", ".join(header[:30] for header in table.headers[:10])
    raise GspTuneError(
        f"{table.name} has no column 'id' among {shown}. Name yours with dataset.id: by its "
        "header, or by its number from 1."
    )


def _keys(table: Table, column: int, graph: int | None, whole: bool = False) -> pa.Array:
    """What rows are matched by: the id, with its graph if any. With `whole`, `7.0` is `7`."""
    parts = [composed(table.cells[i]) for i in (graph, column) if i is not None]
    parts = [without_point_zero(part) for part in parts] if whole else parts
    if graph is None:
        return parts[0]
    return pc.binary_join_element_wise(*parts, pa.scalar("\x1f", pa.large_string()))
