"""Batches of bounded size from one large graph or from a set of graphs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gsp_tune.config.catalog import EgoRule
from gsp_tune.data.graph import UNLABELLED, Graph, Weighted, adjacency_of, symmetrised
from gsp_tune.data.subgraphs import ego_nodes, in_chunks, mean_pooling, union_of
from gsp_tune.models.encoder import Architecture
from gsp_tune.models.layers import Block
from gsp_tune.models.matrix import Matrix

BATCH_NODES = 8192
# A contrastive step compares all pairs of subgraphs, and gains little from more than this many.
BATCH_GRAPHS = 256
# A classifier is to be used on whole neighbourhoods, so it learns on those while that is quick.
MOST_LABELLED_AT_ONCE, LABELLED_CENTRES = 50_000, 512
SAMPLED_SUBGRAPH = EgoRule(hops=2, least=1, most=32)


@dataclass(frozen=True, eq=False)
class Batch:
    """A graph of bounded size, or several side by side."""

    x: Tensor
    """Node features, already projected to the encoder's input width."""
    adjacency: sp.csr_array
    """Entry (t, s) counts the edges from s to t, or is their weight."""
    owner: np.ndarray
    """The graph or subgraph that each node belongs to."""
    architecture: Architecture
    rng: np.random.Generator
    labels: np.ndarray | None = None
    """For `supervised` alone: the source's label of each node, or in a set of each graph."""

    @cached_property
    def blocks(self) -> list[Block]:
        """The blocks with which `encoder(batch.x, batch.blocks)` embeds every node."""
        return self.blocks_for(self.adjacency)

    @cached_property
    def layer_block(self) -> Block:
        """The block for one more `architecture.layer`, such as a decoder."""
        if not self.architecture.is_own:
            return self.blocks[0]
        operators = self.architecture.operators(self.adjacency)
        return Block([Matrix([operator], self.x.device) for operator in operators])

    def blocks_for(self, adjacency: sp.csr_array) -> list[Block]:
        """Returns the blocks for another adjacency among the same nodes."""
        return self.architecture.whole_graph(adjacency, self.x.device)

    def blocks_with(self, edges: np.ndarray) -> list[Block]:
        """Returns the blocks for only some of `edges`, each both ways and with its weight."""
        u, v = edges
        weights = None
        if isinstance(self.adjacency, Weighted) and len(u):
            weights = np.maximum(self.adjacency[u, v], self.adjacency[v, u])
        return self.blocks_for(symmetrised(adjacency_of(u, v, len(self.x), weights)))

    def pool(self, z: Tensor) -> Tensor:
        """Returns the mean of each graph's rows of `z`."""
        return self._pooling @ z

    def tensor(self, array: np.ndarray) -> Tensor:
        """Returns the array as a tensor on the batch's device."""
        return torch.tensor(array, device=self.x.device)

    @cached_property
    def edges(self) -> np.ndarray:
        """Each linked pair of different nodes once, as a 2 × pairs array."""
        return np.stack(sp.triu(self.adjacency + self.adjacency.T, 1).nonzero())

    def random_nodes(self, count: int) -> np.ndarray:
        """Draws `count` nodes of the batch, with replacement."""
        return self.rng.integers(len(self.x), size=count)

    @cached_property
    def _pooling(self) -> Matrix:
        return Matrix([mean_pooling(self.owner)], self.x.device)


class Batches:
    """The batches of one source. A pass over them is an epoch: about one row for each node."""

    def __init__(
        self,
        graph: Graph,
        x: Tensor,
        architecture: Architecture,
        pooled: bool,
        seed: int,
        labels: np.ndarray | None = None,
    ) -> None:
        self.graph, self.x, self.architecture, self.pooled = graph, x, architecture, pooled
        self.rng = np.random.default_rng(seed)
        self.labels = labels

    def __iter__(self) -> Iterator[Batch]:
        if self.graph.offsets is not None:
            yield from self._shuffled_graphs(self.graph.offsets)
        elif self.labels is not None and self.graph.n_nodes > MOST_LABELLED_AT_ONCE:
            yield from self._around_labelled(self.labels)
        elif self.labels is not None or (self.graph.n_nodes <= BATCH_NODES and not self.pooled):
            yield self._whole
        else:
            yield from self._sampled_subgraphs()

    def _shuffled_graphs(self, offsets: np.ndarray) -> Iterator[Batch]:
        order = self.rng.permutation(self.graph.n_items)
        if self.labels is not None:
            order = order[self.labels[order] != UNLABELLED]
        members = [np.arange(offsets[i], offsets[i + 1]) for i in order]
        for start in range(0, len(members), BATCH_GRAPHS):
            for chunk in in_chunks(members[start : start + BATCH_GRAPHS], BATCH_NODES):
                graphs, order = np.split(order, [len(chunk)])
                yield self._batch(list(chunk), graphs)

    def _around_labelled(self, labels: np.ndarray) -> Iterator[Batch]:
        """Each labelled node is the centre of one subgraph, and only there does its label count."""
        labelled = self.rng.permutation(np.flatnonzero(labels != UNLABELLED))
        for centres in np.array_split(labelled, math.ceil(len(labelled) / LABELLED_CENTRES)):
            egos = [ego_nodes(self.graph.adjacency, centre, SAMPLED_SUBGRAPH) for centre in centres]
            nodes = np.unique(np.concatenate(egos))
            of_centres = np.where(np.isin(nodes, centres), labels[nodes], UNLABELLED)
            yield replace(self._batch([nodes]), labels=of_centres)

    def _sampled_subgraphs(self) -> Iterator[Batch]:
        graph = self.graph
        n_centres = min(BATCH_GRAPHS, graph.n_nodes)
        for _ in range(math.ceil(graph.n_nodes / BATCH_NODES)):
            centres = self.rng.choice(graph.n_nodes, n_centres, replace=False)
            egos = [ego_nodes(graph.adjacency, centre, SAMPLED_SUBGRAPH) for centre in centres]
            if self.pooled:
                yield self._batch(egos)
            else:  # No subgraphs are compared, so they merge into one.
                yield self._batch([np.unique(np.concatenate(egos))])

    @cached_property
    def _whole(self) -> Batch:
        return self._batch([np.arange(self.graph.n_nodes)])

    def _batch(self, members: list[np.ndarray], graphs: np.ndarray | None = None) -> Batch:
        union = union_of(self.graph.adjacency, members)
        x = self.x[torch.tensor(union.nodes, device=self.x.device)]
        items = union.nodes if graphs is None else graphs
        labels = None if self.labels is None else self.labels[items]
        return Batch(x, union.adjacency, union.owner, self.architecture, self.rng, labels)
