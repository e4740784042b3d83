"""A fitted model's answers to requests, from memory alone."""

import threading
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp

from gsp_tune.data.edge_weights import check_unit
from gsp_tune.data.features import STRUCTURAL_COLUMNS, structural_features
from gsp_tune.data.graph import UNLABELLED, Dataset, Features, Graph, adjacency_of, dense
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.weights import (
    NOT_FOR_THE_MODEL,
    drops_loops,
    representable,
    without_loops,
)
from gsp_tune.data.reading import listed
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.new_nodes import features_of
from gsp_tune.inference.predictor import Predictor
from gsp_tune.inference.request import Request, example_for

NO_GRAPH = (
    "It does not hold the graph that it was fitted on. For one that does, run the sweep with "
    "tracking.register_as=NAME tracking.with_graph=true."
)


class Answers:
    """`held` is the graph that the model was fitted on, if it has it, with the labels that it
    spreads. No request changes it."""

    def __init__(self, model: Predictor, held: Dataset | None) -> None:
        self._model, self._form, self._held = model, model.form, held
        # A server calls from many threads, and building a model seeds PyTorch for all of them.
        self._computing = threading.Lock()

    def prepare(self) -> None:
        """Computes and imports now what the first requests would wait for."""
        form = self._form
        self.to(Request.of(example_for(form.task, form.schema, form.n_features)))
        if self._held:
            self._for_known(list(self._positions)[:1])

    def to(self, request: Request) -> pd.DataFrame:
        """A row for each of its `ids`, and then for each new node, or each new graph."""
        if self._held and self._form.task == "node" and not request.alone:
            new = request.nodes or request.edges
            return self._for_new(request, self._held) if new else self._for_known(request.ids)
        if request.edges and not request.nodes:
            raise GspTuneError("There are edges but no nodes, and no known graph for them to join.")
        parts = [self._for_known(request.ids)] if request.ids else []
        parts += [self._for_new(request, None)] if request.nodes else []
        table = pd.concat(parts, ignore_index=True)
        return table.fillna({"note": ""})

    @cached_property
    def _positions(self) -> dict[str, int]:
        ids = self._held.item_ids if self._held else ()
        return {name: position for position, name in enumerate(ids)}

    @cached_property
    def _known(self) -> pd.DataFrame:
        assert self._held
        return self._table(self._held, None)

    def _for_known(self, ids: list[str]) -> pd.DataFrame:
        items = self._items(ids)
        return self._known.take(items).reset_index(drop=True)

    def _items(self, ids: list[str]) -> list[int]:
        if unknown := [name for name in ids if name not in self._positions]:
            remedy = "Send new ones under nodes." if self._held else NO_GRAPH
            raise GspTuneError(f"The model does not know the ids {listed(unknown)}. {remedy}")
        return [self._positions[name] for name in ids]

    def _for_new(self, request: Request, joined: Dataset | None) -> pd.DataFrame:
        """The answers for its nodes or graphs; in a `joined` graph, first for its `ids` too."""
        form, notes = self._form, list[str]()
        nodes, names, offsets = request.nodes, [node.id for node in request.nodes], None
        if any((node.graph is None) == (form.task == "graph") for node in nodes):
            needed = "every node needs a" if form.task == "graph" else "no node may have a"
            raise GspTuneError(f"The model classifies {form.task}s, so {needed} graph.")
        if form.task == "graph":
            owner, graphs = pd.factorize(pd.Index([node.graph for node in nodes]))
            nodes, names = [nodes[i] for i in np.argsort(owner, kind="stable")], graphs.tolist()
            offsets = np.r_[0, np.cumsum(np.bincount(owner))]
        first = joined.graph.n_nodes if joined else 0
        ends = self._ends(request, [node.id for node in nodes], first)
        if offsets is not None and np.ptp(np.searchsorted(offsets, ends, "right"), axis=0).any():
            raise GspTuneError("An edge joins two graphs. Delete it, or merge them.")
        weights = self._weights(request, notes)
        if drops_loops(ends, weights, ForModel(form.schema, form.task)):
            ends, weights = without_loops(ends, weights, notes)
        adjacency = adjacency_of(ends[0], ends[1], first + len(nodes), weights)
        check_unit(adjacency, form.units, "the request")
        x = features_of(nodes, form.schema, form.n_features, notes) if nodes else None
        items = np.arange(first, first + len(names))
        if joined:
            adjacency = adjacency + _padded(joined.graph.adjacency, len(nodes))
            x = None if joined.columns == STRUCTURAL_COLUMNS else _below(joined.graph.features, x)
            items, names = np.r_[self._items(request.ids), items].astype(int), request.ids + names
        graph = Graph(structural_features(adjacency) if x is None else x, adjacency, offsets)
        distinct, order = np.unique(items, return_inverse=True)
        labels = np.full(graph.n_items, UNLABELLED)
        labels[:first] = joined.labels if joined else UNLABELLED
        classes, node_ids = joined.classes if joined else [], [node.id for node in nodes]
        if form.task == "graph":
            data = Dataset("request", graph, labels, classes, names, node_ids=node_ids)
        else:
            ids = joined.item_ids + node_ids if joined else node_ids
            data = Dataset("request", graph, labels, classes, ids)
        if not joined:
            notes += self._model.notes_on(data)
        table = self._table(data, distinct).take(order).reset_index(drop=True)
        return table.assign(id=names, **({"note": " ".join(notes)} if notes else {}))

    def _ends(self, request: Request, ids: list[str], first: int) -> np.ndarray:
        """2 × edges. The new nodes count from `first`; before them come the known ones."""
        known, new = self._positions if first else {}, dict[str, int]()
        for position, name in enumerate(ids, first):
            if name in known:
                raise GspTuneError(
                    f"The model knows '{name[:60]}' already. Ask for it under ids, or send "
                    '"alone": true for a graph of its own.'
                )
            if new.setdefault(name, position) != position:
                raise GspTuneError(f"Two nodes have the id '{name[:60]}'. Give each its own.")
        named = [name for edge in request.edges for name in (edge.source, edge.target)]
        if unknown := dict.fromkeys(n for n in named if n not in new and n not in known):
            why = "" if self._held else f" {NO_GRAPH}"
            raise GspTuneError(f"Edges name {listed(unknown)}, which are no nodes' ids.{why}")
        return np.array([new[n] if n in new else known[n] for n in named], int).reshape(-1, 2).T

    def _weights(self, request: Request, notes: list[str]) -> np.ndarray | None:
        given, unit = [edge.weight for edge in request.edges], self._form.weight_unit
        if unit is None:
            if any(weight is not None for weight in given):
                notes.append(f"Left out the weights, since {NOT_FOR_THE_MODEL}.")
            return None
        if None in given:
            notes.append(f"Edges without a weight have the model's mean, {unit:.3g}.")
        return representable(np.array([unit if weight is None else weight for weight in given]))

    def _table(self, data: Dataset, items: np.ndarray | None) -> pd.DataFrame:
        with self._computing:
            return self._model.table_for(data, items).drop(columns="known_label")


def _padded(adjacency: sp.csr_array, more: int) -> sp.csr_array:
    """With that many more nodes, which have no edges."""
    pointers, size = np.pad(adjacency.indptr, (0, more), "edge"), adjacency.shape[0] + more
    return sp.csr_array((adjacency.data, adjacency.indices, pointers), shape=(size, size))


def _below(known: Features, new: Features | None) -> Features:
    """Stacked, and as sparse or dense as the known ones are."""
    if new is None:
        return known
    if isinstance(known, np.ndarray):
        return np.vstack([known, dense(new)])
    return sp.vstack([known, sp.csr_array(new)], format="csr")
