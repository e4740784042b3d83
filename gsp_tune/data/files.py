"""A user's own graph, from tables of nodes, edges, features and graphs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsp_tune.data import encoding
from gsp_tune.data.catalog import COLUMN_KEYS, FILE_KEYS
from gsp_tune.data.encoding import Encoded, first_repeat, positions
from gsp_tune.data.features import STRUCTURAL_COLUMNS, structural_features
from gsp_tune.data.graph import Dataset, Graph, adjacency_of
from gsp_tune.data.splits import TEST, TRAIN, VAL
from gsp_tune.data.tables import Table, first_true, folded, read_table
from gsp_tune.errors import GspTuneError

MOST_CLASSES = 1000
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
ARRAY_SUFFIXES = (".npy", ".npz")
TOTALS = ("total", "totals", "grand total", "sum")
PART_NAMES = {"": TRAIN, "train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST} | (
    dict.fromkeys(("val", "valid", "validation"), VAL)
)


@dataclass(frozen=True)
class _Ids:
    table: Table
    values: pa.Array

    @classmethod
    def of(cls, table: Table, header: str) -> "_Ids":
        values = table.cells[table.require(header, "Name yours with dataset.id.")]
        if (row := first_true(pc.equal(values, ""))) is not None:
            raise table.error(row, "the id is empty. Give it one, or delete the row.")
        if (row := first_repeat(values.dictionary_encode().indices.to_numpy())) is not None:
            raise table.error(row, f"the id '{values[row]}' is used twice. Make ids unique.")
        return cls(table, values)

    def find(self, table: Table, column: int) -> np.ndarray:
        found = positions(table.cells[column], self.values)
        if (row := first_true(found < 0)) is not None:
            raise table.error(
                row,
                f"'{table.cells[column][row]}' is not an id in {self.table.name}. Add it there, or "
                "delete this row. Ids are text, so 007 is not 7.",
            )
        return found

    def referring(
        self, source: Any, role: str, headers: list[str], ids: int
    ) -> tuple[Table, list[int]]:
        """A table whose first `ids` of `headers` hold these ids, read by name or by position."""
        table = read_table(source, role, headers)
        named = [table.find(header) for header in headers]
        if None not in named:
            return table, [column for column in named if column is not None]
        # A first column without a name is a row number.
        first = int(not table.headers[0] and len(table.headers) > len(headers))
        columns = list(range(first, first + len(headers)))
        if len(table.headers) < len(headers):
            raise GspTuneError(f"{table.name} needs the columns {', '.join(headers)}. Add them.")
        for header, found, column in zip(headers, named, columns, strict=True):
            if found not in (None, column):
                raise GspTuneError(
                    f"{table.name} cannot be read by position, since '{header}' is not its column "
                    f"{column + 1}. Call its columns {', '.join(headers)}."
                )
        leading = pa.array([table.headers[c] for c in columns[:ids]], pa.large_string())
        headerless = table.separator and (positions(leading, self.values) >= 0).any()
        return (table.with_header_as_row() if headerless else table), columns


def read_files(spec: str | Mapping[str, Any], schema: dict[str, Any] | None = None) -> Dataset:
    """`schema` is an earlier dataset's: its column names and feature encoding are used again."""
    given = _files_in(Path(spec)) if isinstance(spec, str) else dict(spec)
    if not {"nodes", "edges"} <= given.keys() <= {*FILE_KEYS, *COLUMN_KEYS}:
        raise GspTuneError(
            "A dataset needs nodes and edges, and may have "
            f"{', '.join(FILE_KEYS[2:] + COLUMN_KEYS)}."
        )
    inherited = schema["headers"] if schema else {}
    headers = {key: given.get(key, inherited.get(key, key)) for key in COLUMN_KEYS}
    notes: list[str] = []

    nodes = read_table(given["nodes"], "nodes", [headers[k] for k in ("id", "label", "graph")])
    node_ids = items = _Ids.of(nodes, headers["id"])
    sources, targets, edges = _edges(given["edges"], node_ids, headers, notes)
    last = len(nodes) - 1
    if (
        folded(node_ids.values[last].as_py()) in TOTALS
        and last not in sources
        and last not in targets
    ):
        raise nodes.error(
            last, "this looks like a row of totals. Delete it, or move it up if it is a node."
        )
    order, offsets = np.arange(len(nodes)), None
    if "graphs" in given:
        graphs = read_table(given["graphs"], "graphs", [headers["id"], headers["label"]])
        items = _Ids.of(graphs, headers["id"])
        owner = _owners(items, nodes, nodes.require(headers["graph"]))
        if (row := first_true(owner[sources] != owner[targets])) is not None:
            raise edges.error(row, "this edge joins two graphs. Delete it, or merge them.")
        order, offsets = np.argsort(owner, kind="stable"), np.r_[0, np.cumsum(np.bincount(owner))]
        place = np.argsort(order)
        sources, targets = place[sources], place[targets]
        _note_unused(graphs, [graphs.find(headers[k]) for k in ("id", "label", "split")], notes)
    adjacency = adjacency_of(sources, targets, len(nodes))
    del edges, sources, targets

    special = ("id", "graph") if "graphs" in given else ("id", "label", "split")
    taken = [nodes.find(headers[key]) for key in special]
    encoded = _features(
        given.get("features"), node_ids, taken, headers, schema and schema["features"]
    )
    columns = encoded.names
    if encoded.features is None:
        features, columns = structural_features(adjacency), STRUCTURAL_COLUMNS
        notes.append("There are no features, so each node is described by its degree.")
    else:
        features = encoded.features if offsets is None else encoded.features[order]

    for key in given.keys() & {"label", "split"}:
        items.table.require(headers[key])
    labels, classes = _labels(items.table, headers["label"], notes)
    return Dataset(
        Path(spec).name if isinstance(spec, str) else Path(nodes.name).stem,
        Graph(features, adjacency, offsets),
        labels,
        classes,
        items.values.to_pylist(),
        columns,
        _parts(items.table, headers["split"]),
        {"headers": headers, "features": encoded.recipe},
        encoded.notes + notes,
        items.table.name,
    )


def _files_in(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise GspTuneError(
            f"{folder} is not a folder. Name the one that holds nodes.csv and edges.csv."
        )
    found: dict[str, Any] = {}
    for path in sorted(folder.iterdir()):
        role, suffix = path.stem.casefold(), path.suffix.casefold()
        if role in FILE_KEYS and suffix in TABLE_SUFFIXES + ARRAY_SUFFIXES * (role == "features"):
            if role in found:
                raise GspTuneError(
                    f"{folder} has both {found[role].name} and {path.name}. Keep one."
                )
            found[role] = path
    for role in ("nodes", "edges"):
        if role not in found:
            raise GspTuneError(
                f"{folder} has no {role}.csv or {role}.parquet. Add it, or name your files: "
                "dataset: {nodes: PATH, edges: PATH}."
            )
    return found


def _edges(
    source: Any, ids: _Ids, headers: Mapping[str, str], notes: list[str]
) -> tuple[np.ndarray, np.ndarray, Table]:
    table, columns = ids.referring(source, "edges", [headers["source"], headers["target"]], 2)
    _note_unused(table, list(columns), notes)
    return ids.find(table, columns[0]), ids.find(table, columns[1]), table


def _owners(graphs: _Ids, nodes: Table, column: int) -> np.ndarray:
    owner = graphs.find(nodes, column)
    if (row := first_true(np.bincount(owner, minlength=len(graphs.table)) == 0)) is not None:
        raise graphs.table.error(row, f"no node belongs to '{graphs.values[row]}'. Delete the row.")
    return owner


def _features(
    source: Any,
    ids: _Ids,
    taken: list[int | None],
    headers: Mapping[str, str],
    recipe: dict[str, Any] | None,
) -> Encoded:
    nodes = ids.table
    is_array = isinstance(source, str | Path) and Path(source).suffix.casefold() in ARRAY_SUFFIXES
    form = "columns" if source is None else "array" if is_array else "long"
    if recipe and recipe["form"] != form:
        forms = {
            "columns": "columns of nodes",
            "array": "a matrix file",
            "long": "a long-form table",
        }
        raise GspTuneError(
            f"The model's features came from {forms[recipe['form']]}, but these come from "
            f"{forms[form]}. Give them in the same form."
        )
    if source is None:
        others = [column for column in range(len(nodes.headers)) if column not in taken]
        return encoding.from_columns(nodes, others, recipe)
    if is_array:
        encoded = encoding.from_array(Path(source), len(nodes), recipe)
    else:
        table, columns = ids.referring(source, "features", [headers["id"], "feature", "value"], 1)
        if table.find("feature") is None and len(table.headers) > 3 + (not table.headers[0]):
            raise GspTuneError(
                f"{table.name} has {len(table.headers)} columns, but must be in long form: id, "
                "feature, value. Put a column per feature in the nodes file instead."
            )
        rows = ids.find(table, columns[0])
        encoded = encoding.from_long_form(table, rows, columns[1:], len(nodes), recipe)
        _note_unused(table, list(columns), encoded.notes)
    _note_unused(nodes, taken, encoded.notes)
    return encoded


def _labels(table: Table, header: str, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    if (column := table.find(header)) is None:
        notes.append(f"There is no column '{header}'; dataset.label names another.")
        return np.full(len(table), -1), []
    cells = table.cells[column]
    classes = sorted(set(cells.unique().to_pylist()) - {""})
    if len(classes) > MOST_CLASSES:
        raise GspTuneError(
            f"'{header}' in {table.name} has {len(classes):,} different values; the limit is "
            f"{MOST_CLASSES:,} classes. Check that it is the label column."
        )
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(folded(name), name)) != name:
            raise table.error(
                first_true(pc.equal(cells, name)) or 0,
                f"the labels '{name}' and '{other}' differ only in case or spacing. Spell them "
                "alike, or rename one if they are different classes.",
            )
    return positions(cells, pa.array(classes, pa.large_string())).astype(np.int64), classes


def _parts(table: Table, header: str) -> np.ndarray | None:
    if (column := table.find(header)) is None:
        return None
    cells = table.cells[column]
    index = positions(pc.utf8_lower(cells), pa.array(list(PART_NAMES), pa.large_string()))
    if (row := first_true(index < 0)) is not None:
        raise table.error(
            row, f"the split is '{cells[row]}'. Use train, val or test, or leave it blank."
        )
    return np.array(list(PART_NAMES.values()))[index]


def _note_unused(table: Table, used: list[int | None], notes: list[str]) -> None:
    if unused := [h for i, h in enumerate(table.headers) if i not in used and h]:
        listed = ", ".join(f"'{header}'" for header in unused[:5]) + (", …" if unused[5:] else "")
        notes.append(f"Not used from {table.name}: {listed}.")
