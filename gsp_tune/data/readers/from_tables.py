"""A dataset from tables of nodes, edges, features and graphs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse as sp

from gsp_tune.config.datasets import NO_WEIGHT, DatasetKeys
from gsp_tune.data.graph import UNLABELLED, Dataset, Graph
from gsp_tune.data.readers import edge_weights, matrix_market
from gsp_tune.data.readers.edges import Ends, known_pairs
from gsp_tune.data.readers.feature_columns import by_degree
from gsp_tune.data.readers.for_language_model import language_model_for
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.given_splits import GivenSplits, part_named, splits_of_table
from gsp_tune.data.readers.ids import GRAPH_IDS, NODE_IDS, Ids
from gsp_tune.data.readers.label_files import (
    LabelColumn,
    chosen_items,
    merged_labels,
    open_label_file,
    training_on_suggested,
)
from gsp_tune.data.readers.labels import read_labels, under_split
from gsp_tune.data.readers.node_features import FeatureReader
from gsp_tune.data.readers.open_tables import OpenTables
from gsp_tune.data.readers.tables import Table, first_true, folded
from gsp_tune.data.reading_log import LEFT_OUT, Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted

TOTALS = ("total", "totals", "grand total", "sum")


def read_tables(
    name: str,
    keys: DatasetKeys,
    model: ForModel,
    reading: Reading,
    *,
    both_ways: bool = False,
    from_graph: bool = False,
    with_table: bool = False,
) -> Dataset:
    """Reads the tables that `keys` name. A `model`'s column names and encoding are used again.

    With `both_ways`, the source says that its edges have no direction. In tables that were made
    `from_graph`, an edge without a weight has the weight 1, as in networkx. `with_table` keeps
    the items' own columns in `Dataset.table`.
    """
    language_model = language_model_for(keys, model)
    if keys.several_labels != "stop":
        raise GspTuneError("dataset.several_labels applies to .npz and .mat files. Remove it.")
    tables = OpenTables(keys, model, reading)
    reader = _GraphReader(tables)
    nodes, ends, edges, items, graph_of_node = reader.structure()
    weight = reader.weights(edges, absent_is_one=from_graph)
    del edges
    if drops_loops := edge_weights.drops_loops(ends, weight, model):
        ends, weight = edge_weights.without_loops(ends, weight, reading.notes)
    n_nodes = len(nodes.table)
    order, offsets = np.arange(n_nodes), None
    if graph_of_node is not None:  # Each graph's nodes must lie together.
        order = np.argsort(graph_of_node, kind="stable")
        offsets = np.r_[0, np.cumsum(np.bincount(graph_of_node))]
        ends = np.argsort(order)[ends]
    both_ways = both_ways or reader.symmetric
    adjacency = _adjacency(ends, weight, n_nodes, both_ways, bool(model.weighted), reading)
    del ends, weight

    label_columns = reader.label_columns(items)
    labels, classes, splits = reader.labels(items, label_columns)
    parts, folds = splits.parts, splits.folds(labels, classes, reading)
    unlabelled = labels == UNLABELLED
    labels, classes = under_split(labels, classes, parts, reading)
    node_features = FeatureReader(tables).read(nodes)
    if not model.exists and not reading.objection:
        reading.objection = node_features.leak(
            tables, labels, classes, parts, unlabelled, graph_of_node
        )
    tables.account_for_the_rest()

    encoded = node_features.encoded
    features, names = node_features.of_nodes(order), encoded.names
    if features is None:
        features, names = by_degree(adjacency, reading.notes)
    recorded = {"drops_loops": drops_loops, "rows": model.recorded("rows") or n_nodes}
    texts = None
    if language_model:
        texts, recorded["text_model"] = node_features.texts(tables, language_model, order)
    schema = model.new_schema(tables.lasting_keys, encoded.recipe, **recorded)
    graph = Graph(features, adjacency, offsets, tfidf=encoded.tfidf, texts=texts)
    ids = items.values.tolist()
    node_ids = None if graph_of_node is None else nodes.values.take(order).tolist()
    return Dataset(
        *(name, graph, labels, classes, ids, names, parts, schema, reading, folds, node_ids),
        chosen=chosen_items(label_columns, labels),
        table=_own_columns(items.table, reading) if with_table else None,
    )


def _own_columns(table: Table, reading: Reading) -> pd.DataFrame:
    """The columns that describe the items: all but their ids, labels and split."""
    structural = set(reading.named("id", "label", "split"))
    titles = [table.title(column) for column in range(len(table.headers))]
    return pd.DataFrame(
        {
            title: pd.arrays.ArrowExtensionArray(cells)
            for title, cells in zip(titles, table.cells, strict=True)
            if title not in structural and part_named(title) is None
        }
    )


def _adjacency(
    ends: np.ndarray,
    weight: np.ndarray | None,
    n_nodes: int,
    both_ways: bool,
    needs_weights: bool,
    reading: Reading,
) -> sp.csr_array:
    reading.edges = ends.shape[1] - edge_weights.note_zeros(weight, reading)
    if both_ways:
        apart = ends[0] != ends[1]
        ends = np.hstack([ends, ends[::-1, apart]])
        weight = None if weight is None else np.r_[weight, weight[apart]]
    adjacency = edge_weights.read_adjacency(ends, weight, n_nodes, needs_weights, reading)
    n_listed = ends.shape[1] if weight is None else np.count_nonzero(weight)
    n_repeated = (n_listed - adjacency.nnz) // (2 if both_ways else 1)
    repeated = counted(n_repeated, "repeated edge")
    if n_repeated and weight is None:
        reading.notes.append(f"Read once: {repeated}. With undirected: false, every repeat counts.")
    elif n_repeated:
        reading.notes.append(f"Added up the weights of {repeated}.")
    return adjacency


def _refuse_local_numbers(edges: Table, ends: np.ndarray, graph_of_node: np.ndarray) -> None:
    """Raises if each graph seems to number its nodes from the start. All edges then lie among the
    first nodes, as many as the largest graph has."""
    sizes = np.bincount(graph_of_node)
    if np.count_nonzero(sizes > 1) > 2 and ends.max() < sizes.max():
        raise GspTuneError(
            f"The edges of {edges.name} name only the first {ends.max() + 1:,} of "
            f"{len(graph_of_node):,} nodes, as if each graph numbered its nodes anew. Number them "
            "through all graphs, or give tables whose nodes and edges both have a column 'graph'."
        )


class _Structure(NamedTuple):
    """What the tables say of the graph, apart from weights, labels and features."""

    nodes: Ids
    ends: np.ndarray
    """2 × edges: the rows in `nodes` that each edge joins."""
    edges: Ends
    items: Ids
    """What has the labels: the nodes, or the graphs."""
    graph_of_node: np.ndarray | None
    """In a set of graphs, each node's row in `items`."""


class _GraphReader:
    """Finds the graph's structure, weights and labels among the columns."""

    def __init__(self, tables: OpenTables) -> None:
        self._tables, self._keys, self._reading = tables, tables.keys, tables.reading
        self._model, self._from_matrix = tables.model, False
        self.symmetric = False
        """Whether the edges came from a symmetric Matrix Market file."""

    def structure(self) -> _Structure:
        """Opens the tables of edges, nodes and graphs, and joins them by their ids."""
        keys, reading = self._keys, self._reading
        edges = self._read_edges()
        table, column = self._tables.with_ids("nodes", NODE_IDS, edges.ids)
        edges.settle_header(table.cells[column])
        # Only its headers are kept, so that its cells are freed before the features are read.
        self._tables.open["edges"] = Table(
            edges.table.name, edges.table.headers, [], aliases=edges.table.aliases
        )
        for role, end in zip(("source", "target"), edges.columns, strict=True):
            self._tables.take("edges", end, role, edges.why)
        graph = edge_graph = None
        if keys.graphs is not None:
            if (graph := self._tables.take_named("nodes", "graph")) is None:
                raise GspTuneError(f"{table.name} has no column 'graph'. Set dataset.graph.")
            edge_graph = self._tables.take_named("edges", "graph", required=False)
        elif keys.graph is not None:
            raise GspTuneError("dataset.graph needs dataset.graphs, a table of the graphs' labels.")
        nodes = Ids.of(table, column, reading, None if edge_graph is None else graph)
        self._tables.open["nodes"] = table = nodes.table
        if self._from_matrix and pc.any(pc.equal(nodes.values, "0")).as_py():
            raise GspTuneError(
                f"{edges.table.name} numbers its nodes from 1, but {table.name} has the id 0. "
                "Give each node its row in the matrix as its id."
            )
        ends = edges.nodes(nodes, edge_graph, keys.dangling == "drop", reading)
        if folded(nodes.values[-1].as_py()) in TOTALS and len(table) - 1 not in ends:
            problem = "this looks like a row of totals. Delete it, or move it up if it is a node."
            raise table.error(len(table) - 1, problem)
        if graph is None:
            return _Structure(nodes, ends, edges, nodes, None)
        graphs = Ids.of(*self._tables.with_ids("graphs", GRAPH_IDS, table.cells[graph]), reading)
        self._tables.open["graphs"] = graphs.table
        graph_of_node = graphs.require(table, graph)
        sizes = np.bincount(graph_of_node, minlength=len(graphs.table))
        if (row := first_true(sizes == 0)) is not None:
            raise graphs.table.error(row, f"no node belongs to '{graphs.values[row]}'. Delete it.")
        if edge_graph is None and not self._model.old_rules:
            _refuse_local_numbers(edges.table, ends, graph_of_node)
        if (row := first_true(graph_of_node[ends[0]] != graph_of_node[ends[1]])) is not None:
            raise edges.table.error(row, "this edge joins two graphs. Delete it, or merge them.")
        return _Structure(nodes, ends, edges, graphs, graph_of_node)

    def weights(self, edges: Ends, absent_is_one: bool) -> np.ndarray | None:
        """Each edge's weight; None if there are none, or the user or the model wants none."""
        table, free = edges.table, self._tables.free("edges")
        name = self._tables.lasting_keys.get("weight")
        candidates = [
            column for column in free if folded(table.headers[column]) in edge_weights.NAMES
        ]
        if name == NO_WEIGHT or self._model.weighted is False:
            why = "dataset.weight" if name == NO_WEIGHT else edge_weights.NOT_FOR_THE_MODEL
            for candidate in candidates:
                self._tables.take("edges", candidate, LEFT_OUT, why)
            return None
        column = self._tables.find("edges", "weight") if name else None
        if column is not None and column not in free:
            raise GspTuneError(
                f"dataset.weight: '{table.title(column)}' is an end of the edges, or is listed in "
                "dataset.ignore. Name another column."
            )
        if column is not None:
            why = "dataset.weight"
        elif len(candidates) > 1:
            raise GspTuneError(f"{table.name} has several weights. Choose with dataset.weight.")
        elif candidates:
            column, why = candidates[0], "its name"
        else:
            return None
        self._tables.take("edges", column, "weight", why)
        return edges.weights(column, self._keys.decimal, absent_is_one, self._reading.notes)

    def labels(
        self, items: Ids, columns: list[LabelColumn]
    ) -> tuple[np.ndarray, list[str], GivenSplits]:
        """Each item's class, the classes, and the splits that came with them."""
        table_key = self._items_key
        table, reading = items.table, self._reading
        labels, classes = np.full(len(table), UNLABELLED), list[str]()
        reading.label_file = table.name
        if columns:
            reading.label_file = " and ".join(column.table.name for column in columns)
            unlabelled = self._tables.lasting_keys.get("unlabelled")
            cells = columns[0].cells
            if self._keys.labels:
                cells = merged_labels(columns, items, unlabelled)
            where = " and ".join(column.where for column in columns)
            vouched = any(
                column.column in self._tables.listed_in(column.table, "categorical")
                for column in columns
            )
            labels, classes = read_labels(cells, unlabelled, where, vouched, reading)
        if table_key == "graphs":  # The nodes of a graph cannot be split apart.
            self._tables.refuse_split("nodes")
        split = self._tables.find(table_key, "split")
        free, features = self._tables.free(table_key), self._tables.vouched(table)
        splits, taken = splits_of_table(table, split, free, features, self._model, reading)
        self._tables.mark_taken(table_key, {*taken} if split is None else {*taken, split})
        return labels, classes, training_on_suggested(splits, columns)

    @property
    def _items_key(self) -> str:
        return "nodes" if self._keys.graphs is None else "graphs"

    def label_columns(self, items: Ids) -> list[LabelColumn]:
        """The items' own column of labels, if they have one, and that of each file of labels."""
        table, header, table_key = items.table, self._keys.label, self._items_key
        files = [open_label_file(self._tables, source, items) for source in self._keys.labels]
        titles = {folded(file.table.title(file.column)) for file in files}
        is_elsewhere = header is not None and folded(header) in titles
        column = self._tables.take_named(table_key, "label", required=not is_elsewhere)
        if column is None and table.headers == ["column 1", "column 2"]:
            column = 1 - items.column
            self._tables.take(table_key, column, "label", "the file has just two columns")
        own = [] if column is None else [LabelColumn(table, column, np.arange(len(table)))]
        return own + files

    def _read_edges(self) -> Ends:
        names = tuple(self._tables.lasting_keys.get(end, end) for end in ("source", "target"))
        given = bool(self._keys.given.keys() & {"source", "target"})

        def is_header(cells: list[str]) -> bool:
            named = all(folded(name) in cells and not name.isdecimal() for name in names)
            return named or (not given and bool(known_pairs(cells)))

        source = self._keys.edges
        self._from_matrix = matrix_market.is_matrix_market(source) and not self._model.old_rules
        if self._from_matrix:
            table, self.symmetric = matrix_market.read_edges(Path(source))
        else:
            table = self._tables.read(source, "edges", is_header)
        inherited = names != ("source", "target") and None not in map(table.find, names)
        return Ends(table, (names[0], names[1]) if given or inherited else None)
