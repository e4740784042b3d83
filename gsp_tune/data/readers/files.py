"""A dataset from tables of nodes, edges, features and graphs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gsp_tune.config.datasets import COLUMN_KEYS, NO_WEIGHT, DatasetKeys
from gsp_tune.data.graph import TEST, UNLABELLED, Dataset, Graph
from gsp_tune.data.readers import feature_files, weights
from gsp_tune.data.readers.edges import Ends, known_pairs
from gsp_tune.data.readers.encoding import Encoded, Step, by_degree, encode_columns
from gsp_tune.data.readers.formats import read_table, stem_and_suffix
from gsp_tune.data.readers.ids import GRAPH_IDS, NODE_IDS, Ids, id_column
from gsp_tune.data.readers.labels import read_labels, under_split
from gsp_tune.data.readers.leaks import leak_in
from gsp_tune.data.readers.parts import Given, parts_of_table
from gsp_tune.data.readers.roles import role_of
from gsp_tune.data.readers.tables import Table, first_true, folded, text_array
from gsp_tune.data.reading import LEFT_OUT, Reading, counted
from gsp_tune.errors import GspTuneError, suggestion

TOTALS = ("total", "totals", "grand total", "sum")
KINDS = ("categorical", "numeric", "text")
"""The keys that declare what kind of feature a column is."""
FORMS = {"columns": "columns", "array": "a matrix file", "long": "a long-form table"}


def read_tables(
    name: str,
    keys: DatasetKeys,
    schema: dict[str, Any] | None,
    reading: Reading,
    both_ways: bool = False,
    weighted: bool | None = None,
) -> Dataset:
    """`schema` is an earlier dataset's: its column names and feature encoding are used again.

    With `both_ways`, the source says that its edges have no direction. `weighted` is whether the
    model that the data is for has edge weights.
    """
    tables = _Tables(keys, schema, reading)
    nodes, ends, edges, items, owner = tables.structure()
    weight = tables.weights(edges, weighted)
    del edges
    n_nodes = len(nodes.table)
    order, offsets = np.arange(n_nodes), None
    if owner is not None:
        order, offsets = np.argsort(owner, kind="stable"), np.r_[0, np.cumsum(np.bincount(owner))]
        ends = np.argsort(order)[ends]
    adjacency = _adjacency(ends, weight, n_nodes, both_ways, bool(weighted), reading)
    del ends, weight

    labels, classes, given = tables.labels(items)
    unlabelled, parts = labels == UNLABELLED, given.parts
    folds = given.folds(labels, classes, reading)
    labels, classes = under_split(labels, classes, parts, reading)
    encoded, table, columns = tables.features(nodes)
    if schema is None and not reading.objection:
        visible = labels if parts is None else np.where(parts == TEST, UNLABELLED, labels)
        vouched = tables.listed(table, *KINDS)
        words = {table.require(name): own for name, own in encoded.words.items()}
        reading.objection = leak_in(
            table, columns, words, vouched, visible, classes, unlabelled, owner
        )
    tables.account_for_the_rest()

    names = encoded.names
    if encoded.features is None:
        features, names = by_degree(adjacency, reading.notes)
    else:
        features = encoded.features if owner is None else encoded.features[order]
    schema = {"keys": tables.lasting_keys, "features": encoded.recipe}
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


class _Tables:
    """Opens the tables, and gives each of their columns one role."""

    def __init__(self, keys: DatasetKeys, schema: dict[str, Any] | None, reading: Reading) -> None:
        self._keys, self._reading = keys, reading
        self._recipe = schema["features"] if schema else None
        given = {k: v for k, v in keys.given.items() if k in (*COLUMN_KEYS, "unlabelled")}
        self.lasting_keys = (schema["keys"] if schema else {}) | given
        """What a model keeps for new data, which need not have those columns."""
        self._open: dict[str, Table] = {}
        self._taken: dict[str, set[int]] = {}

    def structure(self) -> tuple[Ids, np.ndarray, Ends, Ids, np.ndarray | None]:
        """The nodes; the edges' ends, 2 × edges, and their table; the items that have labels; and
        each node's graph."""
        keys, reading = self._keys, self._reading
        edges = self._read_edges()
        table, column = self._with_ids("nodes", NODE_IDS, edges.ids)
        edges.settle_header(table.cells[column])
        # Its headers only, so that its cells are freed before the features are read.
        self._open["edges"] = Table(edges.table.name, edges.table.headers, [])
        for role, end in zip(("source", "target"), edges.columns, strict=True):
            self._take("edges", end, role, edges.why)
        graph = edge_graph = None
        if keys.graphs is not None:
            if (graph := self._named("nodes", "graph")) is None:
                raise GspTuneError(f"{table.name} has no column 'graph'. Set dataset.graph.")
            edge_graph = self._named("edges", "graph", required=False)
        elif keys.graph is not None:
            raise GspTuneError("dataset.graph needs dataset.graphs, a table of the graphs' labels.")
        nodes = Ids.of(table, column, reading, None if edge_graph is None else graph)
        self._open["nodes"] = table = nodes.table
        ends = edges.nodes(nodes, edge_graph, keys.dangling == "drop", reading)
        if folded(nodes.values[-1].as_py()) in TOTALS and len(table) - 1 not in ends:
            problem = "this looks like a row of totals. Delete it, or move it up if it is a node."
            raise table.error(len(table) - 1, problem)
        if graph is None:
            return nodes, ends, edges, nodes, None
        graphs = Ids.of(*self._with_ids("graphs", GRAPH_IDS, table.cells[graph]), reading)
        self._open["graphs"], owner = graphs.table, graphs.require(table, graph)
        if (row := first_true(np.bincount(owner, minlength=len(graphs.table)) == 0)) is not None:
            raise graphs.table.error(row, f"no node belongs to '{graphs.values[row]}'. Delete it.")
        if (row := first_true(owner[ends[0]] != owner[ends[1]])) is not None:
            raise edges.table.error(row, "this edge joins two graphs. Delete it, or merge them.")
        return nodes, ends, edges, graphs, owner

    def weights(self, edges: Ends, weighted: bool | None) -> np.ndarray | None:
        """Each edge's, if there are any and they are wanted."""
        table, name, free = edges.table, self.lasting_keys.get("weight"), self._free("edges")
        found = [own for own in free if folded(table.headers[own]) in weights.NAMES]
        if name == NO_WEIGHT or weighted is False:
            why = "dataset.weight" if name == NO_WEIGHT else weights.NOT_FOR_THE_MODEL
            for own in found:
                self._take("edges", own, LEFT_OUT, why)
            return None
        column = self._find("edges", "weight") if name else None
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
        self._take("edges", column, "weight", why)
        return edges.weights(column, self._keys.decimal)

    def labels(self, items: Ids) -> tuple[np.ndarray, list[str], Given]:
        """Each item's class, the classes, and the splits that came with them."""
        role = "nodes" if self._keys.graphs is None else "graphs"
        table, reading = items.table, self._reading
        reading.label_file = table.name
        column = self._named(role, "label")
        if column is None and table.headers == ["column 1", "column 2"]:
            self._take(role, column := 1 - items.column, "label", "the file has just two columns")
        if column is None:
            labels, classes = np.full(len(table), UNLABELLED), list[str]()
        else:
            where = f"'{table.title(column)}' of {table.name}"
            unlabelled = self.lasting_keys.get("unlabelled")
            labels, classes = read_labels(table.cells[column], unlabelled, where, reading)
        if role == "graphs":  # The nodes of a graph cannot be split apart.
            self._refuse_split("nodes")
        split = self._find(role, "split")
        given, taken = parts_of_table(table, split, self._free(role), self._vouched(table), reading)
        self._taken[role] |= {*taken} if split is None else {*taken, split}
        return labels, classes, given

    def features(self, nodes: Ids) -> tuple[Encoded, Table, list[int]]:
        """The features; and where they are columns, the table with a row per node, and which."""
        source, n_nodes, reading = self._keys.features, len(nodes.table), self._reading
        if source is None:
            return self._from_columns("nodes", nodes.table)
        suffix = stem_and_suffix(Path(source))[1] if isinstance(source, str | Path) else ""
        if suffix in feature_files.MATRICES:
            encoded = feature_files.from_matrix(Path(source), n_nodes, self._recipe_for("array"))
            reading.add(Path(source).name, "matrix", "features", "a row for each node")
            return encoded, nodes.table, []
        if suffix == ".json":
            source = feature_files.from_json(Path(source), self._keys.encoding)
        table, column = self._with_ids("features", NODE_IDS, nodes.values, source)
        graph = None if nodes.graph is None else self._named("features", "graph")
        rows = nodes.require(table, column, graph)
        others = [other for other in self._free("features") if table.headers[other]]
        if columns := feature_files.long_columns(table, others, rows):
            for own, role in zip(columns, ("features", "feature values"), strict=False):
                self._take("features", own, role, "long form: a row for each node and feature")
            how = (n_nodes, self._keys.decimal, self._recipe_for("long"), reading)
            return feature_files.from_long_form(table, rows, columns, *how), nodes.table, []
        self._refuse_split("features")
        wide = Ids.of(table, column, reading, graph)
        rows = wide.locate(nodes.table, nodes.column, nodes.graph)
        if absent := np.count_nonzero(rows < 0):
            reading.notes.append(f"{table.short_name} has no row for {counted(absent, 'node')}.")
        return self._from_columns("features", wide.table.taking(rows))

    def account_for_the_rest(self) -> None:
        """No column goes unmentioned, and no key names a column that is not there."""
        why = {
            "edges": "edges have only ends and a weight; dataset.weight names its column",
            "graphs": "a graph's features are its nodes'",
            "nodes": "the features come from their own file",
            "features": "a long-form table has one column of values",
        }
        for role, table in self._open.items():
            for column in self._free(role):
                reason = why[role] if table.headers[column] else "it has no name"
                self._take(role, column, LEFT_OUT, reason)
        steps = (self._recipe or {}).get("columns", [])
        headers = [header for table in self._open.values() for header in table.headers]
        for key in ("ignore", *KINDS):
            for name in getattr(self._keys, key):
                there = any(table.find(name) is not None for table in self._open.values())
                if not there and folded(name) not in (folded(step["name"]) for step in steps):
                    hint = suggestion(name, headers[:40])
                    raise GspTuneError(f"dataset.{key}: there is no column '{name}'. {hint}")

    def listed(self, table: Table, *keys: str) -> set[int]:
        """The table's columns that those keys list."""
        found = (table.find(name) for key in keys for name in getattr(self._keys, key))
        return {column for column in found if column is not None}

    def _from_columns(self, role: str, table: Table) -> tuple[Encoded, Table, list[int]]:
        recipe, free = self._recipe_for("columns"), self._free(role)
        if recipe:
            table, steps = self._as_the_model_needs(table, recipe["columns"])
            roles = {table.find(step["name"]): step["role"] for step in steps}
            for column in free:
                why = "as the model has it" if column in roles else "the model does not use it"
                self._take(role, column, roles.get(column, LEFT_OUT), why)
        else:
            steps = self._plan(role, table, free)
        keys = self._keys
        encoded = encode_columns(table, steps, keys.decimal, self._reading.notes, dates=keys.dates)
        columns = [table.require(step["name"]) for step in steps]
        return replace(encoded, recipe=recipe or encoded.recipe), table, columns

    def _plan(self, role: str, table: Table, free: list[int]) -> list[Step]:
        declared: dict[int, str] = {}
        for key in KINDS:
            for column in self.listed(table, key):
                if (other := declared.setdefault(column, key)) != key:
                    raise GspTuneError(f"'{table.title(column)}' cannot be both {other} and {key}.")
        steps = []
        for column in free:
            kind, why = role_of(table, column, declared.get(column))
            self._take(role, column, kind, why)
            if kind != LEFT_OUT:
                steps.append({"name": table.headers[column], "role": kind})
        # By name, so that the order of the columns changes no result.
        return sorted(steps, key=lambda step: folded(step["name"]))

    def _as_the_model_needs(self, table: Table, steps: list[Step]) -> tuple[Table, list[Step]]:
        """A column that the model has and `ignore` lists is missing in every row."""
        ignored = set(map(folded, self._keys.ignore))
        steps = [step | {"ignored": folded(step["name"]) in ignored} for step in steps]
        headers, cells = list(table.headers), list(table.cells)
        for step in (step for step in steps if step["ignored"]):
            at = table.find(step["name"])
            place = slice(len(headers), None) if at is None else slice(at, at + 1)
            headers[place], cells[place] = [step["name"]], [text_array([""] * len(table))]
        return replace(table, headers=headers, cells=cells), steps

    def _recipe_for(self, form: str) -> dict[str, Any] | None:
        if self._recipe and self._recipe["form"] != form:
            raise GspTuneError(
                f"The model's features came from {FORMS[self._recipe['form']]}, but these come "
                f"from {FORMS[form]}. Give them in the same form."
            )
        return self._recipe

    def _vouched(self, table: Table) -> set[Any]:
        """The columns that the user, or the model, has as features whatever they look like."""
        known = {table.find(step["name"]) for step in (self._recipe or {}).get("columns", [])}
        return known | self.listed(table, *KINDS)

    def _refuse_split(self, role: str) -> None:
        table, free = self._open[role], [] if self._recipe else self._free(role)
        if taken := parts_of_table(table, None, free, self._vouched(table), Reading())[1]:
            labelled = "nodes" if self._keys.graphs is None else "graphs"
            raise GspTuneError(
                f"'{table.title(taken[0])}' in {table.name} is a split. Move it beside the labels, "
                f"in the {labelled} table, or list it in dataset.ignore."
            )

    def _read_edges(self) -> Ends:
        names = tuple(self.lasting_keys.get(end, end) for end in ("source", "target"))
        given = bool(self._keys.given.keys() & {"source", "target"})

        def is_header(cells: list[str]) -> bool:
            named = all(folded(name) in cells and not name.isdecimal() for name in names)
            return named or (not given and bool(known_pairs(cells)))

        table = read_table(self._keys.edges, "edges", self._keys, is_header, self._reading.notes)
        inherited = names != ("source", "target") and None not in map(table.find, names)
        return Ends(table, (names[0], names[1]) if given or inherited else None)

    def _with_ids(
        self, role: str, names: tuple[str, ...], used: pa.Array, source: Any = None
    ) -> tuple[Table, int]:
        """Opens a table that has a column of ids, some of which are `used`."""
        words = [*names, "label", "split", "graph", "feature", "value"]
        words += [self.lasting_keys.get(key, "") for key in COLUMN_KEYS]
        known = {folded(word) for word in words if word and not word.isdecimal()}
        source = getattr(self._keys, role) if source is None else source
        notes = self._reading.notes
        table = read_table(source, role, self._keys, lambda row: len(known & {*row}) > 1, notes)
        if not len(table):
            raise GspTuneError(f"{table.name} has no rows. Add the {role} below a header.")
        given = self.lasting_keys.get("id")
        if given and table.find(given) is None and (role != "nodes" or self._keys.id is None):
            given = None
        table, column, why = id_column(table, given, names, used, by_place=role == "features")
        self._open[role] = table
        self._take(role, column, "id", why)
        return table, column

    def _find(self, role: str, key: str, required: bool = True) -> int | None:
        table, name = self._open[role], self.lasting_keys.get(key, key)
        if required and key in self._keys.given:
            return table.require(name)
        column = table.find(name)
        return column if column in self._free(role) else None

    def _named(self, role: str, key: str, required: bool = True) -> int | None:
        """The column that has the key's role, if there is one."""
        if (column := self._find(role, key, required)) is not None:
            why = f"dataset.{key}" if key in self._keys.given else "its name"
            self._take(role, column, key, why)
        return column

    def _take(self, role: str, column: int, what: str, why: str) -> None:
        table = self._open[role]
        self._taken.setdefault(role, set()).add(column)
        self._reading.add(table.short_name, table.title(column), what, why)

    def _free(self, role: str) -> list[int]:
        """The columns that have no role yet. Those that `ignore` lists get theirs here."""
        table = self._open[role]
        for column in sorted(self.listed(table, "ignore") - self._taken[role]):
            self._take(role, column, LEFT_OUT, "dataset.ignore")
        return [column for column in range(len(table.headers)) if column not in self._taken[role]]
