"""A dataset from tables of nodes, edges, features and graphs."""

from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from gsp_tune.config.datasets import NO_WEIGHT, DatasetKeys
from gsp_tune.data.graph import UNLABELLED, Dataset, Graph
from gsp_tune.data.readers import matrix_market, weights
from gsp_tune.data.readers.columns import Columns
from gsp_tune.data.readers.edges import Ends, known_pairs
from gsp_tune.data.readers.feature_columns import by_degree
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.ids import GRAPH_IDS, NODE_IDS, Ids
from gsp_tune.data.readers.labels import read_labels, under_split
from gsp_tune.data.readers.node_features import FeatureReader
from gsp_tune.data.readers.parts import Given, parts_of_table
from gsp_tune.data.readers.tables import Table, first_true, folded
from gsp_tune.data.reading import LEFT_OUT, Reading, counted
from gsp_tune.errors import GspTuneError

TOTALS = ("total", "totals", "grand total", "sum")


def read_tables(
    name: str,
    keys: DatasetKeys,
    model: ForModel,
    reading: Reading,
    *,
    both_ways: bool = False,
    from_graph: bool = False,
) -> Dataset:
    """The `model`'s column names and feature encoding are used again.

    With `both_ways`, the source says that its edges have no direction. Tables that were made
    `from_graph` have the weight 1 on an edge that has none, as networkx does.
    """
    columns = Columns(keys, model, reading)
    tables = _Tables(columns)
    nodes, ends, edges, items, owner = tables.structure()
    weight = tables.weights(edges, absent_is_one=from_graph)
    del edges
    if drops_loops := weights.drops_loops(ends, weight, model):
        ends, weight = weights.without_loops(ends, weight, reading.notes)
    n_nodes = len(nodes.table)
    order, offsets = np.arange(n_nodes), None
    if owner is not None:
        order, offsets = np.argsort(owner, kind="stable"), np.r_[0, np.cumsum(np.bincount(owner))]
        ends = np.argsort(order)[ends]
    both_ways = both_ways or tables.symmetric
    adjacency = _adjacency(ends, weight, n_nodes, both_ways, bool(model.weighted), reading)
    del ends, weight

    labels, classes, given = tables.labels(items)
    parts, folds = given.parts, given.folds(labels, classes, reading)
    unlabelled = labels == UNLABELLED
    labels, classes = under_split(labels, classes, parts, reading)
    node_features = FeatureReader(columns).read(nodes)
    if not model.exists and not reading.objection:
        reading.objection = node_features.leak(columns, labels, classes, parts, unlabelled, owner)
    columns.account_for_the_rest()

    encoded = node_features.encoded
    features, names = node_features.of_nodes(order), encoded.names
    if features is None:
        features, names = by_degree(adjacency, reading.notes)
    rows = model.recorded("rows") or n_nodes
    schema = model.new_schema(
        columns.lasting_keys, encoded.recipe, drops_loops=drops_loops, rows=rows
    )
    graph, ids = Graph(features, adjacency, offsets, tfidf=encoded.tfidf), items.values.tolist()
    node_ids = None if owner is None else nodes.values.take(order).tolist()
    return Dataset(
        name, graph, labels, classes, ids, names, parts, schema, reading, folds, node_ids
    )


def _adjacency(
    ends: np.ndarray,
    weight: np.ndarray | None,
    n_nodes: int,
    both_ways: bool,
    needed: bool,
    reading: Reading,
) -> sp.csr_array:
    reading.edges = ends.shape[1] - weights.note_zeros(weight, reading)
    if both_ways:
        apart = ends[0] != ends[1]
        ends = np.hstack([ends, ends[::-1, apart]])
        weight = None if weight is None else np.r_[weight, weight[apart]]
    adjacency = weights.read_adjacency(ends, weight, n_nodes, needed, reading)
    listed = ends.shape[1] if weight is None else np.count_nonzero(weight)
    if repeated := (listed - adjacency.nnz) // (1 + both_ways):
        count = counted(repeated, "repeated edge")
        once = f"Read once: {count}. Only undirected: false counts each."
        reading.notes.append(once if weight is None else f"Added up the weights of {count}.")
    return adjacency


def _refuse_local_numbers(edges: Table, ends: np.ndarray, owner: np.ndarray) -> None:
    """Raises where the edges of several graphs name no more nodes than the largest one has, and
    only the first of them. `owner` is each node's graph."""
    sizes = np.bincount(owner)
    if np.count_nonzero(sizes > 1) > 2 and ends.max() < sizes.max():
        raise GspTuneError(
            f"The edges of {edges.name} name only the first {ends.max() + 1:,} of {len(owner):,} "
            "nodes, as if each graph numbered its nodes anew. Number them through all graphs, or "
            "give tables whose nodes and edges both have a column 'graph'."
        )


class _Tables:
    """Finds the graph's structure, weights and labels among the columns."""

    def __init__(self, columns: Columns) -> None:
        self._columns, self._keys, self._reading = columns, columns.keys, columns.reading
        self._model, self._from_matrix = columns.model, False
        self.symmetric = False
        """Whether the edges came from a matrix that says so."""

    def structure(self) -> tuple[Ids, np.ndarray, Ends, Ids, np.ndarray | None]:
        """The nodes; the edges' ends, 2 × edges, and their table; the items that have labels; and
        each node's graph."""
        keys, reading = self._keys, self._reading
        edges = self._read_edges()
        table, column = self._columns.with_ids("nodes", NODE_IDS, edges.ids)
        edges.settle_header(table.cells[column])
        # Its headers only, so that its cells are freed before the features are read.
        self._columns.open["edges"] = Table(
            edges.table.name, edges.table.headers, [], aliases=edges.table.aliases
        )
        for role, end in zip(("source", "target"), edges.columns, strict=True):
            self._columns.take("edges", end, role, edges.why)
        graph = edge_graph = None
        if keys.graphs is not None:
            if (graph := self._columns.named("nodes", "graph")) is None:
                raise GspTuneError(f"{table.name} has no column 'graph'. Set dataset.graph.")
            edge_graph = self._columns.named("edges", "graph", required=False)
        elif keys.graph is not None:
            raise GspTuneError("dataset.graph needs dataset.graphs, a table of the graphs' labels.")
        nodes = Ids.of(table, column, reading, None if edge_graph is None else graph)
        self._columns.open["nodes"] = table = nodes.table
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
            return nodes, ends, edges, nodes, None
        graphs = Ids.of(*self._columns.with_ids("graphs", GRAPH_IDS, table.cells[graph]), reading)
        self._columns.open["graphs"], owner = graphs.table, graphs.require(table, graph)
        if (row := first_true(np.bincount(owner, minlength=len(graphs.table)) == 0)) is not None:
            raise graphs.table.error(row, f"no node belongs to '{graphs.values[row]}'. Delete it.")
        if edge_graph is None and not self._model.old_rules:
            _refuse_local_numbers(edges.table, ends, owner)
        if (row := first_true(owner[ends[0]] != owner[ends[1]])) is not None:
            raise edges.table.error(row, "this edge joins two graphs. Delete it, or merge them.")
        return nodes, ends, edges, graphs, owner

    def weights(self, edges: Ends, absent_is_one: bool) -> np.ndarray | None:
        """Each edge's, if there are any and they are wanted."""
        table, name, free = (
            edges.table,
            self._columns.lasting_keys.get("weight"),
            self._columns.free("edges"),
        )
        found = [own for own in free if folded(table.headers[own]) in weights.NAMES]
        if name == NO_WEIGHT or self._model.weighted is False:
            why = "dataset.weight" if name == NO_WEIGHT else weights.NOT_FOR_THE_MODEL
            for own in found:
                self._columns.take("edges", own, LEFT_OUT, why)
            return None
        column = self._columns.find("edges", "weight") if name else None
        if column is not None and column not in free:
            raise GspTuneError(
                f"dataset.weight: '{table.title(column)}' is an end of the edges, or is listed in "
                "dataset.ignore. Name another column."
            )
        if column is None and len(found) > 1:
            raise GspTuneError(f"{table.name} has several weights. Choose with dataset.weight.")
        why = "its name" if column is None else "dataset.weight"
        if (column := next(iter(found), None) if column is None else column) is None:
            return None
        self._columns.take("edges", column, "weight", why)
        return edges.weights(column, self._keys.decimal, absent_is_one, self._reading.notes)

    def labels(self, items: Ids) -> tuple[np.ndarray, list[str], Given]:
        """Each item's class, the classes, and the splits that came with them."""
        role = "nodes" if self._keys.graphs is None else "graphs"
        table, reading = items.table, self._reading
        reading.label_file = table.name
        column = self._columns.named(role, "label")
        if column is None and table.headers == ["column 1", "column 2"]:
            self._columns.take(
                role, column := 1 - items.column, "label", "the file has just two columns"
            )
        if column is None:
            labels, classes = np.full(len(table), UNLABELLED), list[str]()
        else:
            where = f"'{table.title(column)}' of {table.name}"
            unlabelled = self._columns.lasting_keys.get("unlabelled")
            vouched = column in self._columns.listed(table, "categorical")
            labels, classes = read_labels(table.cells[column], unlabelled, where, vouched, reading)
        if role == "graphs":  # The nodes of a graph cannot be split apart.
            self._columns.refuse_split("nodes")
        split = self._columns.find(role, "split")
        free, features = self._columns.free(role), self._columns.vouched(table)
        given, taken = parts_of_table(table, split, free, features, self._model, reading)
        self._columns.mark_taken(role, {*taken} if split is None else {*taken, split})
        return labels, classes, given

    def _read_edges(self) -> Ends:
        names = tuple(self._columns.lasting_keys.get(end, end) for end in ("source", "target"))
        given = bool(self._keys.given.keys() & {"source", "target"})

        def is_header(cells: list[str]) -> bool:
            named = all(folded(name) in cells and not name.isdecimal() for name in names)
            return named or (not given and bool(known_pairs(cells)))

        source = self._keys.edges
        self._from_matrix = matrix_market.is_matrix_market(source) and not self._model.old_rules
        if self._from_matrix:
            table, self.symmetric = matrix_market.read_edges(Path(source))
        else:
            table = self._columns.read(source, "edges", is_header)
        inherited = names != ("source", "target") and None not in map(table.find, names)
        return Ends(table, (names[0], names[1]) if given or inherited else None)
