"""A graph without labels, which workers may see, and a dataset, which only the driver does."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from gsp_tune.config.catalog import EgoRule
from gsp_tune.data.language.texts import Texts
from gsp_tune.data.reading_log import Column, Reading
from gsp_tune.storage import Bundle, digest, json_array, prefixed, under

UNLABELLED = -1
PARTS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
ID_FIELDS = ("ids", "node_ids")
BY_ITEM = ("parts", "chosen")
"""The optional arrays of a dataset that have an entry for each item."""
Features: TypeAlias = np.ndarray | sp.csr_array


class Weighted(sp.csr_array):
    """An adjacency whose entries are weights, all above zero, and not counts of edges.

    The type tells one edge of weight 2 from an edge that is there twice. Slices, copies and sums
    keep it, and `sp.csr_array(...)` does not.
    """


@dataclass(frozen=True, eq=False)
class Graph:
    """`features` is nodes × features, and `adjacency` nodes × nodes."""

    features: Features
    adjacency: sp.csr_array
    """Entry (t, s) counts the edges from s to t, or if `Weighted` sums their weights."""
    offsets: np.ndarray | None = None
    """In a set of graphs, graph i is the nodes from `offsets[i]` up to `offsets[i + 1]`."""
    ego: EgoRule = field(default_factory=EgoRule)
    tfidf: np.ndarray | None = None
    """The features that came from text, and so are weighted by their rarity already."""
    as_given: sp.csr_array | None = None
    """The adjacency before `Preprocessing` made each edge run both ways."""
    texts: Texts | None = None
    """What a text model reads. `Preprocessing` turns them into features."""
    made_from: str | None = None
    """Stands for its content where that holds a text model's vectors, whose rounding varies."""

    @property
    def weighted(self) -> bool:
        """Whether its edges have weights."""
        return isinstance(self.adjacency, Weighted)

    @property
    def n_nodes(self) -> int:
        """The number of nodes; in a set of graphs, of all graphs together."""
        return self.adjacency.shape[0]

    @property
    def n_features(self) -> int:
        """The number of features, before any adapter changes it."""
        return self.features.shape[1]

    @property
    def task(self) -> str:
        """`node` or `graph`: what an item is."""
        return "node" if self.offsets is None else "graph"

    @property
    def n_items(self) -> int:
        """How many things there are to classify: nodes, or graphs."""
        return self.n_nodes if self.offsets is None else len(self.offsets) - 1

    @cached_property
    def directed(self) -> bool:
        """Whether any edge lacks its reverse, or has another weight than its reverse."""
        return (self.adjacency != self.adjacency.T).nnz > 0

    def neighbours_of(self, nodes: list[int]) -> list[np.ndarray]:
        """For each of the nodes, the others that are linked with it in either direction."""
        linked = sp.csr_array(self.adjacency[nodes] + self.adjacency[:, nodes].T)
        rows = np.split(linked.indices, linked.indptr[1:-1])
        return [np.setdiff1d(row, [node]) for row, node in zip(rows, nodes, strict=True)]

    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays that store the graph in a file, apart from its texts."""
        arrays = prefixed("adjacency.", _csr_arrays(self.adjacency))
        if isinstance(self.features, np.ndarray):
            arrays["features"] = self.features
        else:
            arrays |= prefixed("features.", _csr_arrays(self.features))
        optional = {"offsets": self.offsets, "tfidf": self.tfidf}
        optional["weighted"] = np.array(True) if self.weighted else None
        return arrays | {name: array for name, array in optional.items() if array is not None}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of its content."""
        of_texts = [self.texts.fingerprint] if self.texts else []
        return self.made_from or digest(*self.arrays().values(), *of_texts)


@dataclass(frozen=True, eq=False)
class Folds:
    """A dataset's own splits, with all its labels, of which each split may use only some."""

    parts: np.ndarray
    """folds × items."""
    labels: np.ndarray
    classes: list[str]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the parts, labels and classes."""
        return digest(self.parts, self.labels, self.classes)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A graph with all its labels, and its items' `ids` and features' `columns` where named."""

    name: str
    graph: Graph
    labels: np.ndarray
    """A class index for each item, or `UNLABELLED`."""
    classes: list[str]
    ids: list[str] | None = None
    columns: list[str] | None = None
    parts: np.ndarray | None = None
    """Each item's index in `PARTS`, where the user gave a split."""
    schema: dict[str, Any] | None = None
    """How the user's columns became features, so that new data is encoded alike."""
    reading: Reading = field(default_factory=Reading)
    folds: Folds | None = None
    """Its splits, if it has others than `parts`. They are used only where a space sets `fold`."""
    node_ids: list[str] | None = None
    """In a set of graphs whose nodes are named, each node's id."""
    named_classes: dict[str, str] | None = None
    """What `dataset.classes` lists: each class with its description. Some may have no label."""
    chosen: np.ndarray | None = None
    """Whether each item has a label because it was picked for one. Those are no random sample."""
    table: pd.DataFrame | None = None
    """The items' own columns as the user wrote them, if the caller asked for those."""

    @property
    def n_folds(self) -> int:
        """How many splits of its own it has."""
        return len(self.folds.parts) if self.folds else int(self.parts is not None)

    @cached_property
    def item_ids(self) -> list[str]:
        """Its `ids`; where items have no names, their positions."""
        return self.ids or list(map(str, range(self.graph.n_items)))

    @property
    def is_sample(self) -> np.ndarray:
        """Whether each item has a label that can stand for the others, not having been chosen."""
        is_labelled = self.labels != UNLABELLED
        return is_labelled if self.chosen is None else is_labelled & ~self.chosen

    @property
    def learnable_classes(self) -> list[str]:
        """The classes without those that only a given test set has, which come last."""
        outside = self.labels if self.parts is None else self.labels[self.parts != TEST]
        return self.classes[: outside.max(initial=UNLABELLED) + 1]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of all that results depend on, but for its `folds`."""
        described = (self.classes, self.ids, self.columns, *filter(None, [self.named_classes]))
        chosen = [] if self.chosen is None else [self.chosen]
        return digest(self.graph.fingerprint, self.labels, self.parts, described, *chosen)

    @property
    def encoding(self) -> str | None:
        """A digest of how its columns became features, as `encoding_of` gives it."""
        return encoding_of(self.schema)

    def without_labels(self) -> "Dataset":
        """A copy with only the ids, features and edges: no labels, split or notes of reading."""
        unknown = np.full(self.graph.n_items, UNLABELLED, self.labels.dtype)
        return Dataset(
            self.name, self.graph, unknown, [], self.ids, self.columns, node_ids=self.node_ids
        )

    def bundle(self) -> Bundle:
        """The dataset in the form in which it is saved."""
        arrays = self.graph.arrays() | {"labels": self.labels}
        if self.graph.texts:
            arrays |= prefixed("texts.", self.graph.texts.arrays())
        arrays |= {name: array for name in BY_ITEM if (array := getattr(self, name)) is not None}
        for name in ID_FIELDS:
            if (ids := getattr(self, name)) is not None:
                arrays[name] = json_array(ids)
        described = ("name", "classes", "columns", "schema", "named_classes")
        meta = {key: getattr(self, key) for key in described}
        meta |= {"ego": vars(self.graph.ego), "reading": vars(self.reading)}
        if self.folds:
            arrays |= {"folds.parts": self.folds.parts, "folds.labels": self.folds.labels}
            meta["folds"] = self.folds.classes
        return Bundle("dataset", arrays, meta)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "Dataset":
        """The inverse of `bundle`."""
        arrays, meta = bundle.arrays, dict(bundle.meta)
        adjacency, texts = _csr(under("adjacency.", arrays)), under("texts.", arrays)
        graph = Graph(
            arrays["features"] if "features" in arrays else _csr(under("features.", arrays)),
            Weighted(adjacency) if "weighted" in arrays else adjacency,
            arrays.get("offsets"),
            EgoRule(**meta.pop("ego")),
            arrays.get("tfidf"),
            texts=Texts.from_arrays(texts) if texts else None,
        )
        reading = meta["reading"] = Reading(**meta["reading"])
        reading.columns = [Column(*column) for column in reading.columns]
        meta |= {name: json.loads(arrays[name].tobytes()) for name in ID_FIELDS if name in arrays}
        if "folds" in meta:
            meta["folds"] = Folds(**under("folds.", arrays), classes=meta["folds"])
        meta |= {name: arrays.get(name) for name in BY_ITEM}
        return cls(graph=graph, labels=arrays["labels"], **meta)


def relabelled(labels: np.ndarray, old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    """Labels of the `old` classes as places in the `new`. Any other class counts as no label."""
    place = {name: index for index, name in enumerate(new)}
    # As an index, UNLABELLED reads the last entry, and so stays UNLABELLED.
    return np.array([*(place.get(name, UNLABELLED) for name in old), UNLABELLED])[labels]


def encoding_of(schema: dict[str, Any] | None) -> str | None:
    """A digest of how columns were ordered and scaled; None where features came as they are.

    Prices in euros and in cents give the same features, but not the same model.
    """
    recipe = schema["features"] if schema else {}
    return digest(recipe) if recipe.get("columns") or recipe.get("names") else None


def adjacency_of(
    sources: np.ndarray, targets: np.ndarray, n_nodes: int, weights: np.ndarray | None = None
) -> sp.csr_array:
    """nodes × nodes, whose entry (t, s) counts the edges from s to t, or sums their `weights`."""
    ends, shape = (targets.astype(np.int32), sources.astype(np.int32)), (n_nodes, n_nodes)
    if weights is None:
        return sp.csr_array((np.ones(len(sources), np.float32), ends), shape=shape)
    adjacency = Weighted((weights.astype(np.float32, copy=False), ends), shape=shape)
    adjacency.eliminate_zeros()
    return adjacency


def symmetrised(adjacency: sp.csr_array) -> sp.csr_array:
    """Every edge in both directions, once, and with the larger of its two directions' weights."""
    if isinstance(adjacency, Weighted):
        return Weighted(adjacency.maximum(adjacency.T))
    both = sp.csr_array(adjacency + adjacency.T)
    both.data[:] = 1
    return both


def compact(features: Any) -> Features:
    """The features in single precision, and sparse if most entries are zero."""
    sparse = sp.issparse(features)
    filled = features.count_nonzero() if sparse else np.count_nonzero(features)
    if filled < 0.5 * features.shape[0] * features.shape[1]:
        return sp.csr_array(features, dtype=np.float32)
    return np.ascontiguousarray(features.toarray() if sparse else features, dtype=np.float32)


def scale_rows(x: Features, lengths: np.ndarray) -> Features:
    """Each row divided by its length. Rows of length zero stay as they are."""
    factors = 1 / np.where(lengths > 0, lengths, 1).astype(np.float32)
    return factors[:, None] * x if isinstance(x, np.ndarray) else sp.diags_array(factors) @ x


def dense(x: Features) -> np.ndarray:
    """The features as a NumPy array, whether they were sparse or not."""
    return x if isinstance(x, np.ndarray) else x.toarray()


def _csr_arrays(matrix: sp.csr_array) -> dict[str, np.ndarray]:
    return {
        "data": matrix.data,
        "indices": matrix.indices.astype(np.int32, copy=False),
        "indptr": matrix.indptr.astype(np.int32, copy=False),
        "shape": np.array(matrix.shape),
    }


def _csr(arrays: dict[str, np.ndarray]) -> sp.csr_array:
    parts = (arrays["data"], arrays["indices"], arrays["indptr"])
    return sp.csr_array(parts, shape=tuple(arrays["shape"].tolist()))
