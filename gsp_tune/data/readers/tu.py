"""A folder in the format of the TU collection, as tables."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from gsp_tune.config.datasets import DatasetKeys
from gsp_tune.data.readers.formats import read_table
from gsp_tune.data.readers.tables import Table, text_array
from gsp_tune.data.reading_log import Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import listed


def tables_of(edge_file: Path, keys: DatasetKeys, reading: Reading) -> dict[str, Any]:
    """Dataset keys for the files beside `NAME_A.txt`. Nodes and graphs are numbered by line."""
    prefix, used = edge_file.name.removesuffix("A.txt"), set()

    def read(part: str, header: str, required: bool = False) -> Table | None:
        used.add(path := edge_file.with_name(f"{prefix}{part}.txt"))
        if not (required or path.exists()):
            return None
        table = read_table(path, part, keys, lambda _: False, reading.notes).with_header_as_row()
        numbered = [f"{header} {i + 1}" for i in range(len(table.headers))]
        return replace(table, headers=numbered if numbered[1:] else [header], separator=None)

    edges, graph_of_node = read("A", "end", True), read("graph_indicator", "graph", True)
    assert edges is not None and graph_of_node is not None
    kinds, attributes = read("node_labels", "node label"), read("node_attributes", "attribute")
    labels = read("graph_labels", "label")
    n_graphs = len(graph_of_node.cells[0].unique())
    if others := sorted(p.name for p in edge_file.parent.glob("*.txt") if p not in used):
        reading.notes.append(f"Not read: {listed(others)}.")
    return {
        "edges": replace(edges, headers=["source", "target", *edges.headers[2:]]),
        "nodes": _joined(
            graph_of_node, len(graph_of_node), "node", graph_of_node, kinds, attributes
        ),
        "graphs": _joined(labels or graph_of_node, n_graphs, "graph", labels),
        "categorical": [*keys.categorical, *(kinds.headers if kinds else ())],
        "numeric": [*keys.numeric, *(attributes.headers if attributes else ())],
        # Its classes are often -1 and 1.
        "unlabelled": keys.unlabelled or [],
    }


def _joined(named_after: Table, count: int, what: str, *tables: Table | None) -> Table:
    """The tables side by side, after a column of ids from 1. Each must have `count` rows."""
    headers, cells = ["id"], [text_array(map(str, range(1, count + 1)))]
    for table in filter(None, tables):
        if len(table) != count:
            raise GspTuneError(
                f"{table.name} has {len(table):,} rows. It needs one for each of {count:,} {what}s."
            )
        headers, cells = headers + table.headers, cells + table.cells
    return Table(named_after.name, headers, cells)
