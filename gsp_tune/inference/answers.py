"""A fitted model's answers to requests, from memory alone."""

import threading
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import scipy.sparse as sp

from gsp_tune.data.features import STRUCTURAL_COLUMNS, structural_features
from gsp_tune.data.graph import UNLABELLED, Dataset, Features, Graph, adjacency_of, dense
from gsp_tune.data.language.model import LanguageModel
from gsp_tune.data.language.texts import Texts
from gsp_tune.data.readers.edge_weights import (
    NOT_FOR_THE_MODEL,
    drops_loops,
    representable,
    without_loops,
)
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.weight_unit import check_unit
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.new_nodes import features_of, texts_of
from gsp_tune.inference.predictor import Predictor
from gsp_tune.inference.request import Node, Request, example_for
from gsp_tune.wording import listed

NO_GRAPH = (
    "The model does not hold the graph that it was fitted on. For one that does, run the sweep "
    "with tracking.register_as=NAME tracking.with_graph=true."
)


@dataclass(frozen=True, eq=False)
class _NewItems:
    """The nodes of a request, and the items that they make up."""

    nodes: list[Node]
    """Where graphs are classified, the nodes of each graph stand together."""
    names: list[str]
    """The id of each item, which is a node or a graph."""
    offsets: np.ndarray | None = None
    """Where each graph starts among `nodes`. None where nodes are classified."""

    @classmethod
    def of(cls, nodes: list[Node], task: str) -> "_NewItems":
        if task == "node":
            if any(node.graph is not None for node in nodes):
                raise GspTuneError(
                    'The model classifies nodes, so no node may have a graph. Leave "graph" out.'
                )
            return cls(nodes, names=[node.id for node in nodes])
        if any(node.graph is None for node in nodes):
            raise GspTuneError(
                "The model classifies graphs, so every node needs a graph. Give the name of each "
                'node\'s graph under "graph".'
            )
        owner, graphs = pd.factorize(pd.Index([node.graph for node in nodes]))
        return cls(
            nodes=[nodes[i] for i in np.argsort(owner, kind="stable")],
            names=graphs.tolist(),
            offsets=np.r_[0, np.cumsum(np.bincount(owner))],
        )

    @property
    def node_ids(self) -> list[str]:
        return [node.id for node in self.nodes]

    def alone(self, x: Features | None, adjacency: sp.csr_array) -> Dataset:
        """Returns the new items as a dataset of their own, which has no labels."""
        graph = Graph(structural_features(adjacency) if x is None else x, adjacency, self.offsets)
        labels = np.full(graph.n_items, UNLABELLED)
        node_ids = None if self.offsets is None else self.node_ids
        return Dataset("request", graph, labels, classes=[], ids=self.names, node_ids=node_ids)

    def added_to(self, known: Dataset, x: Features | None, adjacency: sp.csr_array) -> Dataset:
        """Returns the known graph with the new nodes after its own, and with the new edges."""
        adjacency = adjacency + _padded(known.graph.adjacency, len(self.nodes))
        if known.columns == STRUCTURAL_COLUMNS:
            # These features come from the edges, so those of the known nodes change too.
            graph = Graph(structural_features(adjacency), adjacency)
        else:
            graph = Graph(_below(known.graph.features, x), adjacency)
        labels = np.full(graph.n_items, UNLABELLED)
        labels[: known.graph.n_nodes] = known.labels
        return Dataset("request", graph, labels, known.classes, ids=known.item_ids + self.names)


class Answers:
    """Answers requests to one model.

    `held` is the graph that the model was fitted on, with the labels that it spreads, or None if
    the model does not hold it. No request changes it.
    """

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
        """Returns a row for each of the request's `ids`, and then for each new node or graph."""
        if self._held and self._form.task == "node" and not request.alone:
            if request.nodes or request.edges:
                return self._for_new(request, joined=self._held)
            return self._for_known(request.ids)
        if request.edges and not request.nodes:
            raise GspTuneError(
                "There are edges but no nodes, and no known graph for them to join. Send the nodes "
                "that they link too."
            )
        parts = []
        if request.ids:
            parts.append(self._for_known(request.ids))
        if request.nodes:
            parts.append(self._for_new(request, joined=None))
        return pd.concat(parts, ignore_index=True).fillna({"note": ""})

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
        """Answers for the request's new nodes or graphs.

        Where they join the known graph, the answers for the request's `ids` come first, since the
        new edges may change those too.
        """
        notes: list[str] = []
        new = _NewItems.of(request.nodes, self._form.task)
        n_known = joined.graph.n_nodes if joined else 0
        adjacency = self._new_edges(request, new, n_known, notes)
        x = None
        if new.nodes:
            x = features_of(new.nodes, self._form.schema, self._form.n_features, notes)
        items = np.arange(n_known, n_known + len(new.names))
        if joined:
            items = np.r_[self._items(request.ids), items].astype(int)
            names = request.ids + new.names
            data = new.added_to(joined, x, adjacency)
        else:
            names = new.names
            data = new.alone(x, adjacency)
            notes += self._model.notes_on(data)
        data = self._with_texts(data, new.nodes, joined)
        distinct, order = np.unique(items, return_inverse=True)
        table = self._table(data, distinct).take(order).reset_index(drop=True).assign(id=names)
        return table.assign(note=" ".join(notes)) if notes else table

    def _with_texts(self, data: Dataset, nodes: list[Node], joined: Dataset | None) -> Dataset:
        """Adds the vectors of the `joined` graph's texts, and then those of the new nodes."""
        schema = self._form.schema
        if not (schema and (text_model := LanguageModel.of_schema(schema))):
            return data
        parts = [joined.graph.texts.vectors()] if joined and joined.graph.texts else []
        if nodes:
            strings = texts_of(nodes, schema["text_model"]["columns"])
            with self._computing:  # A tokenizer serves one thread at a time.
                vectors = text_model.embed(strings.tolist())  # No request's text is cached.
            parts.append(vectors * (strings != "")[:, None])
        texts = Texts(text_model, None, np.vstack(parts))
        return replace(data, graph=replace(data.graph, texts=texts))

    def _new_edges(
        self, request: Request, new: _NewItems, n_known: int, notes: list[str]
    ) -> sp.csr_array:
        """Returns the adjacency of the request's edges, over the known nodes and then the new."""
        form = self._form
        ends = self._ends(request, new.node_ids, n_known)
        if new.offsets is not None:
            source_graphs, target_graphs = np.searchsorted(new.offsets, ends, "right")
            if (source_graphs != target_graphs).any():
                raise GspTuneError("An edge joins two graphs. Delete it, or merge them.")
        weights = self._weights(request, notes)
        if drops_loops(ends, weights, ForModel(form.schema, form.task)):
            ends, weights = without_loops(ends, weights, notes)
        adjacency = adjacency_of(ends[0], ends[1], n_known + len(new.nodes), weights)
        check_unit(adjacency, form.units, "the request")
        return adjacency

    def _ends(self, request: Request, ids: list[str], n_known: int) -> np.ndarray:
        """Returns the edges' ends as 2 × edges. The new nodes are numbered after the known ones."""
        known = self._positions if n_known else {}
        new: dict[str, int] = {}
        for position, name in enumerate(ids, n_known):
            if name in known:
                raise GspTuneError(
                    f"The model knows '{name[:60]}' already. Ask for it under ids, or send "
                    '"alone": true for a graph of its own.'
                )
            if name in new:
                raise GspTuneError(f"Two nodes have the id '{name[:60]}'. Give each its own.")
            new[name] = position
        named = [name for edge in request.edges for name in (edge.source, edge.target)]
        if unknown := dict.fromkeys(
            name for name in named if name not in new and name not in known
        ):
            remedy = "Send those nodes too, or delete the edges."
            if not self._held:
                remedy += f" {NO_GRAPH}"
            raise GspTuneError(
                f"Edges name {listed(unknown)}, but no node has such an id. {remedy}"
            )
        positions = [new[name] if name in new else known[name] for name in named]
        return np.array(positions, int).reshape(-1, 2).T

    def _weights(self, request: Request, notes: list[str]) -> np.ndarray | None:
        """Returns the edges' weights, or None if the model was fitted without weights."""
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
    """Returns the adjacency with that many more nodes, which have no edges."""
    pointers = np.pad(adjacency.indptr, (0, more), "edge")
    size = adjacency.shape[0] + more
    return sp.csr_array((adjacency.data, adjacency.indices, pointers), shape=(size, size))


def _below(known: Features, new: Features | None) -> Features:
    """Stacks the new rows below the known ones, and keeps those as sparse or dense as they are."""
    if new is None:
        return known
    if isinstance(known, np.ndarray):
        return np.vstack([known, dense(new)])
    return sp.vstack([known, sp.csr_array(new)], format="csr")
