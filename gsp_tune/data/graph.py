"""A graph without labels, which workers may see, and a dataset, which only the driver does."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.catalog import EgoRule
from gsp_tune.storage import Bundle, digest, prefixed

UNLABELLED = -1
Features: TypeAlias = np.ndarray | sp.csr_array


@dataclass(frozen=True, eq=False)
class Graph:
    features: Features
    adjacency: sp.csr_array
    """Entry (t, s) counts the edges from s to t."""
    offsets: np.ndarray | None = None
    """In a set of graphs, graph i is the nodes from `offsets[i]` up to `offsets[i + 1]`."""
    ego: EgoRule = field(default_factory=EgoRule)

    @property
    def n_nodes(self) -> int:
        return self.adjacency.shape[0]

    @property
    def n_features(self) -> int:
        return self.features.shape[1]

    @property
    def task(self) -> str:
        return "node" if self.offsets is None else "graph"

    @property
    def n_items(self) -> int:
        """How many things there are to classify: nodes, or graphs."""
        return self.n_nodes if self.offsets is None else len(self.offsets) - 1

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = prefixed("adjacency.", _csr_arrays(self.adjacency))
        if isinstance(self.features, np.ndarray):
            arrays["features"] = self.features
        else:
            arrays |= prefixed("features.", _csr_arrays(self.features))
        return arrays if self.offsets is None else arrays | {"offsets": self.offsets}

    @cached_property
    def fingerprint(self) -> str:
        return digest(*self.arrays().values())


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    graph: Graph
    labels: np.ndarray
    """A class index for each item, or `UNLABELLED`."""
    classes: list[str]
    ids: list[str] | None = None
    columns: list[str] | None = None
    parts: np.ndarray | None = None
    """Each item's index in `splits.PARTS`, where the user's file has a `split` column."""
    schema: dict[str, Any] | None = None
    """How the user's columns became features, so that new data is encoded alike."""
    notes: list[str] = field(default_factory=list)
    label_file: str = ""

    @property
    def origin(self) -> str:
        """Where the labels came from, for a message about them."""
        return self.label_file or self.name

    @cached_property
    def fingerprint(self) -> str:
        described = (self.classes, self.ids, self.columns)
        return digest(self.graph.fingerprint, self.labels, self.parts, described)

    def bundle(self) -> Bundle:
        arrays = self.graph.arrays() | {"labels": self.labels}
        if self.parts is not None:
            arrays["parts"] = self.parts
        described = ("name", "classes", "ids", "columns", "schema", "notes")
        meta = {key: getattr(self, key) for key in described} | {"ego": vars(self.graph.ego)}
        return Bundle("dataset", arrays, meta)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "Dataset":
        arrays, meta = bundle.arrays, dict(bundle.meta)
        graph = Graph(
            arrays["features"] if "features" in arrays else _csr(bundle.under("features.")),
            _csr(bundle.under("adjacency.")),
            arrays.get("offsets"),
            EgoRule(**meta.pop("ego")),
        )
        return cls(graph=graph, labels=arrays["labels"], parts=arrays.get("parts"), **meta)


def adjacency_of(sources: np.ndarray, targets: np.ndarray, n_nodes: int) -> sp.csr_array:
    ends = (targets.astype(np.int32), sources.astype(np.int32))
    return sp.csr_array((np.ones(len(sources), np.float32), ends), shape=(n_nodes, n_nodes))


def symmetrised(adjacency: sp.csr_array) -> sp.csr_array:
    """Every edge in both directions, once."""
    both = sp.csr_array(adjacency + adjacency.T)
    both.data[:] = 1
    return both


def compact(features: Any) -> Features:
    """Single precision, and sparse when most entries are zero."""
    sparse = sp.issparse(features)
    filled = features.count_nonzero() if sparse else np.count_nonzero(features)
    if filled < 0.5 * features.shape[0] * features.shape[1]:
        return sp.csr_array(features, dtype=np.float32)
    return np.ascontiguousarray(features.toarray() if sparse else features, dtype=np.float32)


def dense(x: Features) -> np.ndarray:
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
