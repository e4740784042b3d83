"""Receptive fields on a device, and cutting them from a graph."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gsp_tune.data.features import scale_rows
from gsp_tune.data.graph import Features, Graph
from gsp_tune.data.receptive import Cut, Operators, cut_around, selection
from gsp_tune.data.subgraphs import ego_nodes, graph_means, in_chunks
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.layers import with_self_loops
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.own_cuts import OwnCuts, keeps_subgraphs_apart

# Rows of subgraphs embedded at once: bounds memory, whatever the number of items.
CHUNK_ROWS = 4096


class Field:
    """All that the embeddings of some items depend on: one split's, or a stack of splits'.

    It has one of its `copies` for each trial of a pack, on the same leading axis as the splits.
    """

    def __init__(
        self,
        graph: Graph,
        cuts: Sequence[Cut],
        encoder: Encoder | None,
        device: torch.device,
        copies: int = 1,
    ) -> None:
        self.graph, self.cuts, self.device, self.copies = graph, cuts, device, copies
        self.blocks = encoder.architecture.blocks(cuts, device, copies) if encoder else []

    def matrix(self, parts: Sequence[Features]) -> Matrix:
        """From a part for each cut."""
        return Matrix(parts, self.device, self.copies)

    @cached_property
    def features(self) -> Matrix:
        """The nodes that the first block reads × the graph's features."""
        x = self.graph.features
        parts = [x if len(cut.nodes) == x.shape[0] else x[cut.nodes] for cut in self.cuts]
        return self.matrix(parts)

    @cached_property
    def items(self) -> Tensor:
        """In a stack, padded with item 0."""
        items = [torch.tensor(cut.items, device=self.device) for cut in self.cuts] * self.copies
        return pad_sequence(items, batch_first=True) if len(items) > 1 else items[0]

    @cached_property
    def item_features(self) -> Matrix:
        """A row per item: a node's own features, or the mean of a graph's."""
        x, offsets = self.graph.features, self.graph.offsets
        if offsets is None:
            return self.matrix([x[cut.items] for cut in self.cuts])
        return self.matrix([graph_means(offsets)[cut.items] @ x for cut in self.cuts])


class Cutter:
    """Cuts fields from one graph, keeping what every trial on that graph would compute again."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._operators: dict[tuple[str, bool], Operators] = {}
        self._own = OwnCuts(graph)
        self._egos: dict[int, np.ndarray] = {}

    def cuts(
        self,
        items: np.ndarray,
        readout: str | None,
        encoder: Encoder | None,
        rows: int | None = None,
    ) -> Iterator[Cut]:
        """Cuts whose items, one cut after another, are `items`. One holds `rows` of subgraphs."""
        if encoder is None:
            yield Cut(items, items[:0], [], selection(items[:0], 0))
            return
        graph, architecture = self.graph, encoder.architecture
        if graph.offsets is not None or readout == "subgraph":
            members = [self._members(item) for item in items]
            together = not architecture.is_own or keeps_subgraphs_apart(encoder, graph, members)
            for chunk in in_chunks(members, (rows or CHUNK_ROWS) if together else 1):
                own, items = np.split(items, [len(chunk)])
                yield architecture.cut_of_subgraphs(graph, own, chunk)
            return
        means = selection(items, graph.n_nodes)
        if readout == "neighbourhood":
            means = means @ self._neighbourhoods
        if architecture.is_own:
            yield self._own.cut(encoder, items, means)
            return
        if (key := (architecture.backbone, architecture.exposed)) not in self._operators:
            self._operators[key] = architecture.operators(graph.adjacency)
        yield cut_around(items, self._operators[key], means, architecture.depth)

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
