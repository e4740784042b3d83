"""Receptive fields on a device, and cutting them from a graph."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gsp_tune.data.features import scale_rows
from gsp_tune.data.graph import Graph
from gsp_tune.data.receptive import Cut, Operators, cut_around, cut_union, selection
from gsp_tune.data.subgraphs import ego_nodes, graph_means, in_chunks, union_of
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.layers import with_self_loops
from gsp_tune.models.matrix import Matrix

# Rows of subgraphs embedded at once: bounds memory, whatever the number of items.
CHUNK_ROWS = 4096


class Field:
    """All that the embeddings of some items depend on: one split's, or a stack of splits'."""

    def __init__(
        self, graph: Graph, cuts: Sequence[Cut], encoder: Encoder | None, device: torch.device
    ) -> None:
        self.graph, self.cuts, self.device = graph, cuts, device
        self.blocks = encoder.architecture.blocks(cuts, device) if encoder else []

    @cached_property
    def features(self) -> Matrix:
        """The nodes that the first block reads × the graph's features."""
        x = self.graph.features
        parts = [x if len(cut.nodes) == x.shape[0] else x[cut.nodes] for cut in self.cuts]
        return Matrix(parts, self.device)

    @cached_property
    def items(self) -> Tensor:
        """In a stack, padded with item 0."""
        items = [torch.tensor(cut.items, device=self.device) for cut in self.cuts]
        return pad_sequence(items, batch_first=True) if len(items) > 1 else items[0]

    @cached_property
    def item_features(self) -> Matrix:
        """A row per item: a node's own features, or the mean of a graph's."""
        x, offsets = self.graph.features, self.graph.offsets
        if offsets is None:
            return Matrix([x[cut.items] for cut in self.cuts], self.device)
        return Matrix([graph_means(offsets)[cut.items] @ x for cut in self.cuts], self.device)


class Cutter:
    """Cuts fields from one graph, keeping what every trial on that graph would compute again."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._operators: dict[str, Operators] = {}
        self._egos: dict[int, np.ndarray] = {}

    def cuts(
        self, items: np.ndarray, readout: str | None, encoder: Encoder | None
    ) -> Iterator[Cut]:
        """Cuts whose items, one cut after another, are `items`."""
        if encoder is None:
            yield Cut(items, items[:0], [], selection(items[:0], 0))
            return
        graph, architecture = self.graph, encoder.architecture
        layer = architecture.layer
        if graph.offsets is not None or readout == "subgraph":
            left = items
            for chunk in in_chunks([self._members(item) for item in items], CHUNK_ROWS):
                union = union_of(graph.adjacency, chunk)
                own, left = np.split(left, [len(chunk)])
                yield cut_union(own, layer.operators(union.adjacency), union, architecture.depth)
            return
        if architecture.backbone not in self._operators:
            self._operators[architecture.backbone] = layer.operators(graph.adjacency)
        rows = selection(items, graph.n_nodes)
        if readout == "neighbourhood":
            rows = rows @ self._neighbourhoods
        yield cut_around(items, self._operators[architecture.backbone], rows, architecture.depth)

    @cached_property
    def _neighbourhoods(self) -> sp.csr_array:
        looped = with_self_loops(self.graph.adjacency)
        return scale_rows(looped, looped.sum(axis=1))

    def _members(self, item: int) -> np.ndarray:
        graph = self.graph
        if graph.offsets is not None:
            return np.arange(graph.offsets[item], graph.offsets[item + 1])
        if item not in self._egos:
            self._egos[item] = ego_nodes(graph.adjacency, item, graph.ego)
        return self._egos[item]
