"""Receptive fields on a device, and cutting them from a graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gsp_tune.config.catalog import EgoRule
from gsp_tune.data.graph import Features, Graph, scale_rows
from gsp_tune.data.receptive import Cut, Operators, cut_around, renumbered, selection
from gsp_tune.data.subgraphs import ego_nodes, graph_means, in_chunks
from gsp_tune.models.encoder import Encoder
from gsp_tune.models.layers import Block, with_self_loops
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.own_cuts import OwnCuts, keeps_subgraphs_apart

# Rows of subgraphs embedded at once: bounds memory, whatever the number of items.
CHUNK_ROWS = 4096
# The same for nodes under the readout `centre`, for each of which a method keeps its surroundings.
CHUNK_CENTRES = 512


@dataclass(frozen=True, eq=False, kw_only=True)
class SourcedCut(Cut):
    """A cut that remembers its cutter, so that a method can cut more from the same graph."""

    cutter: "Cutter"
    means: sp.csr_array
    """items × the graph's nodes: what each item is read from."""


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
        self.encoder = encoder
        self.layout: Any = None
        """For all splits: what the method's `lay_out` gave, and how its nodes make up the items."""

    @cached_property
    def blocks(self) -> list[Block]:
        """A block for each layer of the encoder. Without an encoder there are none."""
        encoder = self.encoder
        return encoder.architecture.blocks(self.cuts, self.device, self.copies) if encoder else []

    def matrix(self, parts: Sequence[Features]) -> Matrix:
        """Returns a matrix on the field's device, given one part of it for each cut."""
        return Matrix(parts, self.device, self.copies)

    @cached_property
    def features(self) -> Matrix:
        """The features of the nodes that the first block reads."""
        x = self.graph.features
        parts = [x if len(cut.nodes) == x.shape[0] else x[cut.nodes] for cut in self.cuts]
        return self.matrix(parts)

    @cached_property
    def items(self) -> Tensor:
        """The numbers of the items. In a stack, shorter rows are padded with item 0."""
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
        self._own_backbone_cuts = OwnCuts(graph)
        self._egos: dict[tuple[int, EgoRule], np.ndarray] = {}

    def cuts(
        self,
        items: np.ndarray,
        readout: str | None,
        encoder: Encoder | None,
        rows: int | None = None,
    ) -> Iterator[Cut]:
        """Yields cuts whose items, one cut after another, are `items`.

        Where items are read from subgraphs, `rows` bounds the nodes of those in one cut.
        """
        if encoder is None:
            yield Cut(items, items[:0], [], selection(items[:0], 0))
        elif self.graph.offsets is not None or readout == "subgraph":
            yield from self._cuts_of_subgraphs(items, encoder, rows or CHUNK_ROWS)
        else:
            yield from self._cuts_of_nodes(items, readout, encoder)

    def _cuts_of_subgraphs(self, items: np.ndarray, encoder: Encoder, rows: int) -> Iterator[Cut]:
        graph, architecture = self.graph, encoder.architecture
        members = [self._members(item) for item in items]
        if architecture.is_own and not keeps_subgraphs_apart(encoder, graph, members):
            rows = 1  # Each subgraph then gets a cut to itself.
        for chunk in in_chunks(members, rows):
            chunk_items, items = np.split(items, [len(chunk)])
            cut = architecture.cut_of_subgraphs(graph, chunk_items, chunk)
            means = renumbered(cut.readout, np.concatenate(chunk), graph.n_nodes)
            yield SourcedCut(**vars(cut), cutter=self, means=means)

    def _cuts_of_nodes(
        self, items: np.ndarray, readout: str | None, encoder: Encoder
    ) -> Iterator[Cut]:
        chunks = [items]
        if readout == "centre":
            chunks = np.split(items, list(range(CHUNK_CENTRES, len(items), CHUNK_CENTRES)))
        for chunk in chunks:
            means = selection(chunk, self.graph.n_nodes)
            if readout == "neighbourhood":
                means = means @ self._neighbourhoods
            cut = self.around(chunk, means, encoder)
            yield SourcedCut(**vars(cut), cutter=self, means=means)

    def around(self, items: np.ndarray, means: sp.csr_array, encoder: Encoder) -> Cut:
        """Returns the cut for items that `means`, items × nodes, reads out of the whole graph."""
        architecture = encoder.architecture
        if architecture.is_own:
            return self._own_backbone_cuts.cut(encoder, items, means)
        if (key := (architecture.backbone, architecture.exposed)) not in self._operators:
            self._operators[key] = architecture.operators(self.graph.adjacency)
        return cut_around(items, self._operators[key], means, architecture.depth)

    def ego(self, node: int, rule: EgoRule) -> np.ndarray:
        """Returns the sorted nodes of the subgraph around `node`, under that rule."""
        if (node, rule) not in self._egos:
            self._egos[node, rule] = ego_nodes(self.graph.adjacency, node, rule)
        return self._egos[node, rule]

    @cached_property
    def _neighbourhoods(self) -> sp.csr_array:
        looped = with_self_loops(self.graph.adjacency)
        return scale_rows(looped, looped.sum(axis=1))

    def _members(self, item: int) -> np.ndarray:
        graph = self.graph
        if graph.offsets is not None:
            return np.arange(graph.offsets[item], graph.offsets[item + 1])
        return self.ego(item, graph.ego)
