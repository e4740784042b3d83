"""The views that need no encoder. They read features and edges, and no label."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from gsp_tune.data.features import scale_rows
from gsp_tune.data.graph import Graph, symmetrised
from gsp_tune.data.neighbours import nearest
from gsp_tune.data.subgraphs import graph_means
from gsp_tune.models.layers import GCN
from gsp_tune.models.matrix import Matrix
from gsp_tune.storage import digest

T = TypeVar("T")

COUNTED = {"structure": 3, "direction": 3, "size": 3}
"""The views that are counted from the edges, and their columns. The others have the adapter's."""
RESTART = 0.1
SIMILAR_NODES, SIMILAR_HOPS = 10, 2
# A view with at most this many numbers is kept for the graph's next trial.
MOST_FLOATS_KEPT, MOST_KEPT = 2**22, 12

_kept: WeakKeyDictionary[Graph, dict[Hashable, Any]] = WeakKeyDictionary()


class FixedViews:
    """Of one graph under one frozen `adapter`. With `unit`, a node's rows have length one."""

    def __init__(self, graph: Graph, adapter: Tensor, hops: int, unit: bool) -> None:
        self._graph, self._adapter, self._hops, self._unit = graph, adapter, hops, unit
        self._device, self._digest = adapter.device, digest(adapter.cpu().numpy())

    def view(self, name: str) -> Tensor:
        """items × its width, before any prompt."""
        graph, make = self._graph, getattr(self, f"_{name}")

        def of_items() -> Tensor:
            if graph.offsets is None or name == "size":
                return make()
            return self._matrix(graph_means(graph.offsets)) @ make()

        if graph.n_items * self._adapter.shape[1] > MOST_FLOATS_KEPT:
            return of_items()
        return self._once((name, self._hops * (name == "smoothed"), self._device), of_items)

    def propagated(self, offset: Tensor) -> Tensor:
        """`propagate`'s view: smoothed after `offset` is taken off."""
        z = self._smooth(self._x - offset, self._graph.adjacency, self._hops)
        offsets = self._graph.offsets
        return z if offsets is None else self._matrix(graph_means(offsets)) @ z

    @cached_property
    def _x(self) -> Tensor:
        return self._matrix(self._graph.features) @ self._adapter

    def _raw(self) -> Tensor:
        return self._x

    def _smoothed(self) -> Tensor:
        return self._scaled(self._smooth(self._x, self._graph.adjacency, self._hops))

    def _similar(self) -> Tensor:
        links = self._once("links", self._links_to_nearest)
        return self._scaled(self._smooth(self._x, links, SIMILAR_HOPS))

    def _neighbours(self) -> Tensor:
        return self._scaled(self._matrix(self._neighbour_means) @ self._scaled(self._x))

    def _structure(self) -> Tensor:
        degrees = np.log1p(self._graph.adjacency.sum(axis=1))
        around = self._neighbour_means @ degrees
        return self._tensor(np.c_[degrees, around, self._neighbour_means @ around])

    def _direction(self) -> Tensor:
        assert self._graph.flows is not None
        incoming, outgoing = np.log1p(self._graph.flows).T
        return self._tensor(np.c_[incoming, outgoing, incoming - outgoing])

    def _size(self) -> Tensor:
        offsets = self._graph.offsets
        assert offsets is not None
        nodes = np.diff(offsets)
        edges = np.add.reduceat(symmetrised(self._graph.adjacency).sum(axis=1), offsets[:-1])
        return self._tensor(np.c_[np.log(nodes), np.log1p(edges), edges / nodes])

    @cached_property
    def _neighbour_means(self) -> sp.csr_array:
        adjacency = self._graph.adjacency
        others = adjacency - sp.diags_array(adjacency.diagonal(), format="csr")
        return sp.csr_array(scale_rows(others, others.sum(axis=1)))

    def _links_to_nearest(self) -> sp.csr_array:
        found, cosines = nearest(self._x.cpu().numpy(), SIMILAR_NODES)
        n, k = found.shape
        pointers = k * np.arange(n + 1, dtype=np.int32)
        links = sp.csr_array((cosines.clip(0).ravel(), found.ravel(), pointers), shape=(n, n))
        return sp.csr_array(links.maximum(links.T))

    def _smooth(self, x: Tensor, adjacency: sp.csr_array, hops: int) -> Tensor:
        operator = Matrix(GCN.operators(adjacency), self._device)
        return diffused(operator, self._scaled(x), RESTART, hops)

    def _scaled(self, rows: Tensor) -> Tensor:
        return F.normalize(rows) if self._unit else rows

    def _matrix(self, part: Any) -> Matrix:
        return Matrix([part], self._device)

    def _tensor(self, columns: np.ndarray) -> Tensor:
        return torch.tensor(columns, dtype=torch.float32, device=self._device)

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        kept, key = _kept.setdefault(self._graph, {}), (key, self._digest, self._unit)
        kept[key] = found = kept.pop(key) if key in kept else make()
        while len(kept) > MOST_KEPT:
            del kept[next(iter(kept))]
        return found


def diffused(operator: Matrix, start: Tensor, restart: float, hops: int) -> Tensor:
    """z ← (1 − restart)·Oz + restart·start, `hops` times from `start`."""
    z, held = start, restart * start
    for _ in range(hops):
        z = (operator @ z).mul_(1 - restart).add_(held)
    return z
