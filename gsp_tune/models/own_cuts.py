"""Finds the part of a graph that a user's backbone has to run on.

Nothing is known of how far such a backbone looks. So each shortcut is tried on random features, and
is not taken where it changes the result.
"""

import copy
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gsp_tune.data.graph import Graph
from gsp_tune.data.receptive import Cut
from gsp_tune.models.encoder import Encoder, weights_of
from gsp_tune.models.runtime import CPU
from gsp_tune.storage import digest

TOLERANCE = 1e-4
SUBGRAPHS_TRIED = 8


class OwnCuts:
    """Cuts one graph for a user's backbone, where the items are nodes of that graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._tried: dict[str, tuple[Encoder, Tensor, Tensor]] = {}
        """For the last encoder alone: a copy, random features, and the whole graph's embeddings."""

    def cut(self, encoder: Encoder, items: np.ndarray, readout: sp.csr_array) -> Cut:
        """Returns the smaller cut if it gives the same embeddings, and else the whole graph.

        The smaller cut has the nodes that the layers reach, and one hop more for their degrees.
        """
        adjacency, architecture = self._graph.adjacency, encoder.architecture
        nodes = np.unique(readout.indices)
        for _ in range(architecture.depth + 1):
            nodes = np.union1d(nodes, adjacency[nodes].indices)
        # While a module trains, its batch norms take their statistics from all nodes.
        if len(nodes) < self._graph.n_nodes and not _trains(encoder):
            part = architecture.cut_of_copies(
                items, adjacency[nodes][:, nodes], nodes, readout[:, nodes]
            )
            probe, x, embeddings = self._on_whole_graph(encoder)
            if _gives(probe, part, x[nodes], torch.tensor(readout @ embeddings.numpy())):
                return part
        return architecture.cut_of_copies(items, adjacency, np.arange(self._graph.n_nodes), readout)

    @torch.no_grad()
    def _on_whole_graph(self, encoder: Encoder) -> tuple[Encoder, Tensor, Tensor]:
        """Returns a copy of the encoder, random features, and every node's embedding of them."""
        architecture = encoder.architecture
        if (key := digest(architecture.source, *weights_of(encoder).values())) not in self._tried:
            probe, x = _copy(encoder), _features(self._graph.n_nodes, encoder)
            embeddings = probe(x, architecture.whole_graph(self._graph.adjacency, CPU))
            self._tried = {key: (probe, x, embeddings)}
        return self._tried[key]


@torch.no_grad()
def keeps_subgraphs_apart(encoder: Encoder, graph: Graph, members: Sequence[np.ndarray]) -> bool:
    """Whether subgraphs can run side by side, which they cannot under a norm over all nodes."""
    members = members[:SUBGRAPHS_TRIED]
    if len(members) < 2:
        return True
    architecture, probe = encoder.architecture, _copy(encoder)
    together = architecture.cut_of_subgraphs(graph, np.arange(len(members)), members)
    first_alone = architecture.cut_of_subgraphs(graph, np.arange(1), members[:1])
    x = _features(len(together.nodes), encoder)
    expected = probe(x, architecture.blocks([together], CPU))[:1]
    x_of_first = x[np.searchsorted(together.nodes, first_alone.nodes)]
    return _gives(probe, first_alone, x_of_first, expected)


@torch.no_grad()
def _gives(encoder: Encoder, cut: Cut, x: Tensor, expected: Tensor) -> bool:
    """Whether the encoder gives the `expected` embeddings on that cut, but for rounding."""
    try:
        embeddings = encoder(x, encoder.architecture.blocks([cut], CPU))
    except (RuntimeError, IndexError, ValueError):  # It may have kept the first graph that it saw.
        return False
    return bool((embeddings - expected).abs().max() <= TOLERANCE * expected.abs().max())


def _trains(encoder: Encoder) -> bool:
    return any(p.requires_grad for p in encoder.parameters())


def _copy(encoder: Encoder) -> Encoder:
    return copy.deepcopy(encoder).to(CPU).eval()


def _features(count: int, encoder: Encoder) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randn(count, encoder.architecture.widths[0], generator=generator)
