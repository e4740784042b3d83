"""What a view is computed from, and the operations on a graph that views share."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch import Tensor

from gsp_tune.data.graph import Graph, scale_rows
from gsp_tune.models.layers import GCN
from gsp_tune.models.matrix import Matrix
from gsp_tune.storage import digest

T = TypeVar("T")

RESTART = 0.1
"""The share of a node's own start that each step of smoothing gives back to it."""
MOST_REMEMBERED = 12

_remembered: WeakKeyDictionary[Graph, dict[Hashable, Any]] = WeakKeyDictionary()
_smoothers: WeakKeyDictionary[Graph, dict[torch.device, Matrix]] = WeakKeyDictionary()


class ViewData:
    """One graph under one frozen adapter, as `View.rows` gets it. It holds no label."""

    def __init__(self, graph: Graph, adapter: Tensor, hops: int, unit_rows: bool) -> None:
        self.graph = graph
        self.hops = hops
        """The value of the key `hops`."""
        self._adapter, self._unit_rows = adapter, unit_rows
        self._adapter_digest = digest(adapter.cpu().numpy())

    @cached_property
    def features(self) -> Tensor:
        """nodes × columns, after the adapter. Views share this tensor, so do not change it."""
        return self.product(self.graph.features, self._adapter)

    @property
    def adjacency(self) -> sp.csr_array:
        """nodes × nodes. Entry (t, s) is the weight of the edge from s to t."""
        return self.graph.adjacency

    @property
    def as_given(self) -> sp.csr_array:
        """The adjacency before `undirected` made each edge run both ways."""
        return self.adjacency if self.graph.as_given is None else self.graph.as_given

    @cached_property
    def neighbour_shares(self) -> sp.csr_array:
        """The adjacency without self-loops, and with each row scaled to sum to one."""
        return shares_of_others(self.adjacency)

    def product(self, matrix: Any, rows: Tensor) -> Tensor:
        """Returns `matrix @ rows` for a SciPy or NumPy matrix, on the device of the rows."""
        return Matrix([matrix], rows.device) @ rows

    def mean_of_neighbours(self, rows: Tensor) -> Tensor:
        """Returns the mean of each node's neighbours' rows, or zeros if it has no neighbour."""
        return self.product(self.neighbour_shares, rows)

    def smoothed(self, rows: Tensor, adjacency: sp.csr_array, hops: int) -> Tensor:
        """Returns the `scaled` rows after `hops` steps of smoothing over those edges (APPNP)."""
        if adjacency is self.adjacency:
            operator = smoother_of(self.graph, rows.device)
        else:
            operator = Matrix(GCN.operators(adjacency), rows.device)
        return diffused(operator, self.scaled(rows), RESTART, hops)

    def scaled(self, rows: Tensor) -> Tensor:
        """Returns rows of length one, unless the features are measurements whose size matters."""
        return F.normalize(rows) if self._unit_rows else rows

    def remembered(self, name: Hashable, make: Callable[[], T]) -> T:
        """Returns `make()`, which later trials on this graph and adapter find by its name."""
        memory = _remembered.setdefault(self.graph, {})
        key = (name, self._adapter_digest, self._unit_rows)
        # Each use moves an entry to the end, so the first is the one that has waited longest.
        value = memory.pop(key) if key in memory else make()
        memory[key] = value
        while len(memory) > MOST_REMEMBERED:
            del memory[next(iter(memory))]
        return value


def smoother_of(graph: Graph, device: torch.device) -> Matrix:
    """Returns the graph's normalised adjacency with self-loops, which is made only once."""
    by_device = _smoothers.setdefault(graph, {})
    if device not in by_device:
        by_device[device] = Matrix(GCN.operators(graph.adjacency), device)
    return by_device[device]


def shares_of_others(adjacency: sp.csr_array) -> sp.csr_array:
    """Removes the self-loops, and scales each row to sum to one."""
    others = adjacency - sp.diags_array(adjacency.diagonal(), format="csr")
    return sp.csr_array(scale_rows(others, others.sum(axis=1)))


def diffused(operator: Matrix, start: Tensor, restart: float, hops: int) -> Tensor:
    """Repeats z ← (1 − restart)·Oz + restart·start, `hops` times from `start`."""
    z, given_back = start, restart * start
    for _ in range(hops):
        z = (operator @ z).mul_(1 - restart).add_(given_back)
    return z
