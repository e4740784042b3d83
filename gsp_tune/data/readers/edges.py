"""Which columns of a table are the edges' ends, and which nodes they name."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data.readers import edge_weights
from gsp_tune.data.readers.ids import Ids, holds, looks_like_an_id
from gsp_tune.data.readers.numbers import Numbers
from gsp_tune.data.readers.tables import SAMPLED_ROWS, Table, first_true, folded, text_array
from gsp_tune.data.reading_log import Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted

_WORDS = (
    *("source/target", "source/destination", "src/dst", "src/dest", "src/tgt", "src/trg"),
    *("from/to", "origin/destination", "origin/dest", "head/tail", "sender/receiver"),
    *("sender/recipient", "citing/cited", "follower/followee", "node1/node2", "nodea/nodeb"),
    *("u/v", "i/j", "row/col", "vertex1/vertex2"),
)
PAIRS = [
    (source + ending, target + ending)
    for source, target in (words.split("/") for words in _WORDS)
    for ending in ("", "id", "node", "nodeid", "idx", "index")
] + [("id1", "id2"), ("startid", "endid"), ("startnode", "endnode")]
NO_ENDS = ("weight", "label", "time", "timestamp")
NAME_THEM = "Name the ends with dataset.source and dataset.target: by header, or by number from 1."


def known_pairs(headers: list[str]) -> list[tuple[int, int]]:
    """The two columns of each of the `PAIRS` among the headers."""
    names = list(map(_plain, headers))
    pairs = [pair for pair in PAIRS if set(pair) <= set(names)]
    if ("source", "target") in pairs:  # These leave no doubt, whatever else there is.
        pairs = [("source", "target")]
    return [(names.index(source), names.index(target)) for source, target in pairs]


class Ends:
    """The two columns of an edge table. Whether it has a header is settled once ids are known."""

    def __init__(self, table: Table, given: tuple[str, str] | None) -> None:
        self.table, self._given = table, given
        numbered = [table.numbered(name) for name in given or ()]
        self._by_name = not numbered or None in numbered
        if given:
            self.why = "dataset.source and dataset.target"
            columns = map(table.require, given) if self._by_name else numbered
            self.columns = [column for column in columns if column is not None]
        elif len(pairs := known_pairs(table.headers)) == 1:
            self.columns = [table.require(table.headers[column]) for column in pairs[0]]
            self.why = "a known pair of names"
        else:
            self.columns, self.why = _only_two(table), "the file has just two columns"
            self._by_name = False
        if self.columns[0] == self.columns[1]:
            raise GspTuneError("dataset.source and dataset.target are the same column. Change one.")

    @property
    def ids(self) -> pa.Array:
        """The first cells of the two columns, as a sample of the nodes' ids."""
        table = self.table if len(self.table) else self.table.with_header_as_row()
        return pa.concat_arrays([table.cells[column][:SAMPLED_ROWS] for column in self.columns])

    def settle_header(self, ids: pa.Array) -> None:
        """The first row is data if both of its ends are ids, and a header if neither is."""
        table = self.table
        if not table.may_lack_header or not table.headers[0]:
            return
        first = [table.headers[column] for column in self.columns]
        is_id = holds(ids, text_array(first))
        if self._by_name:
            plainly_named = self._given or tuple(map(folded, first)) == PAIRS[0]
            doubtful = bool(is_id.all()) and not plainly_named
            is_data = False
        else:
            is_id |= [looks_like_an_id(table, column) for column in self.columns]
            doubtful = is_id.sum() == 1 and not self._given
            is_data = bool(is_id.any())
        if doubtful:
            raise table.error(
                -1,
                f"this may be a header or an edge. If it is a header, set dataset.source="
                f"{first[0]} dataset.target={first[1]}; if it is an edge, dataset.source="
                f"{self.columns[0] + 1} dataset.target={self.columns[1] + 1}.",
            )
        if is_data:
            words = text_array(re.split(r"[\s,;|]+", " ".join(table.titles)))
            if holds(ids, words).sum() > 1:
                raise GspTuneError(
                    f"{table.name} starts with '{table.titles[0][:60]}', which may be a title or "
                    "an edge. Separate its cells as those below, or start the line with '# '."
                )
            self.table = table.with_header_as_row()

    def nodes(self, ids: Ids, graph: int | None, drop: bool, reading: Reading) -> np.ndarray:
        """2 × edges: each end's row in `ids`. With `drop`, the table loses its dangling edges."""
        table = self.table
        if not len(table):
            raise GspTuneError(f"{table.name} has no rows. Add the edges below a header.")
        ends = np.stack([ids.locate(table, column, graph) for column in self.columns])
        dangling = (ends < 0).any(0)
        if (row := first_true(dangling)) is None:
            return ends
        first = ids.lacks(table, self.columns[int(ends[0, row] >= 0)], row)
        share = f"{dangling.sum():,} of the {counted(len(table), 'edge')}"
        if dangling.all():
            raise table.error(row, f"{first} No edge joins two of its nodes. {NAME_THEM}")
        if not drop:
            raise table.error(
                row,
                f"{first} In all, {share} name a node that is not there. Add those nodes, or "
                "leave the edges out with dataset.dangling=drop.",
            )
        reading.notes.append(
            f"Dropped {share}, which name no node. Row {table.line_of(row)}: {first}"
        )
        self.table = table.taking(np.flatnonzero(~dangling))
        return ends[:, ~dangling]

    def weights(
        self, column: int, decimal: str | None, absent_is_one: bool, notes: list[str]
    ) -> np.ndarray:
        """Each edge's weight, from that column."""
        table = self.table

        def error(row: int, problem: str) -> GspTuneError:
            source, target = (table.cells[end][row].as_py()[:60] for end in self.columns)
            return table.error(row, f"from '{source}' to '{target}', {problem}")

        values = Numbers(table, decimal).read(column, f"Correct it, {edge_weights.WITHOUT}")
        if absent_is_one and (absent := np.asarray(pc.equal(table.cells[column], ""))).any():
            values = np.where(absent, 1, values)
            notes.append(f"Gave the weight 1 to {counted(absent.sum(), 'edge')} without one.")
        return edge_weights.checked(values, error)


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", folded(header))


def _only_two(table: Table) -> list[int]:
    """The table's two columns, if it has just two and their headers allow them to be the ends."""
    first = 0 if any(table.headers[:1]) else 1  # A first column without a name is row numbers.
    columns = list(range(first, len(table.headers)))
    names = [_plain(table.headers[column]) for column in columns]
    if len(columns) == 2:
        target_first = names[0] in ("target", "to", "dst")
        source_last = names[1] in ("source", "from", "src")
        if not (target_first or source_last or set(names) & set(NO_ENDS)):
            return columns
    shown = ", ".join(header[:30] for header in table.headers[:8])
    if len(columns) > 2 and abs(len(table) - len(columns)) <= 1:
        raise GspTuneError(
            f"{table.name} looks like an adjacency matrix: it has {len(columns)} columns and as "
            "many rows. Save it with a row for each edge, under source and target. If it is an "
            "edge list, set dataset.source and dataset.target."
        )
    raise GspTuneError(
        f"The first row of {table.name} ({shown}) does not show which two columns are the edges' "
        f"ends. {NAME_THEM}"
    )
