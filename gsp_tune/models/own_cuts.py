"""What part of a graph a user's backbone has to run on. Nothing is known of how far it looks, so
each shortcut is tried on random features, and is not taken where it changes the result."""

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
    """For items that are read out of one graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._tried: dict[str, tuple[Encoder, Tensor, Tensor]] = {}
        """For the last encoder alone: a copy, random features, and the whole graph's embeddings."""

    def cut(self, encoder: Encoder, items: np.ndarray, readout: sp.csr_array) -> Cut:
        """The nodes that its layers reach, and a hop more for their degrees; or the whole graph."""
        adjacency, architecture = self._graph.adjacency, encoder.architecture
        nodes = np.unique(readout.indices)
        for _ in range(architecture.depth + 1):
            nodes = np.union1d(nodes, adjacency[nodes].indices)
        # While a module trains, its batch norms take their statistics from all nodes.
        if len(nodes) < self._graph.n_nodes and not _trains(encoder):
            part = architecture.cut_of_copies(
                items, adjacency[nodes][:, nodes], nodes, readout[:, nodes]
            )
            tried, x, whole = self._on_whole_graph(encoder)
            if _gives(tried, part, x[nodes], torch.tensor(readout @ whole.numpy())):
                return part
        return architecture.cut_of_copies(items, adjacency, np.arange(self._graph.n_nodes), readout)

    @torch.no_grad()
    def _on_whole_graph(self, encoder: Encoder) -> tuple[Encoder, Tensor, Tensor]:
        architecture = encoder.architecture
        if (key := digest(architecture.source, *weights_of(encoder).values())) not in self._tried:
            tried, x = _copy(encoder), _features(self._graph.n_nodes, encoder)
            whole = tried(x, architecture.whole_graph(self._graph.adjacency, CPU))
            self._tried = {key: (tried, x, whole)}
        return self._tried[key]


@torch.no_grad()
def keeps_subgraphs_apart(encoder: Encoder, graph: Graph, members: Sequence[np.ndarray]) -> bool:
    """Whether subgraphs can run side by side, as they cannot under a norm over all nodes."""
    if len(members := members[:SUBGRAPHS_TRIED]) < 2:
        return True
    architecture, tried = encoder.architecture, _copy(encoder)
    both = architecture.cut_of_subgraphs(graph, np.arange(len(members)), members)
    first = architecture.cut_of_subgraphs(graph, np.arange(1), members[:1])
    x = _features(len(both.nodes), encoder)
    expected = tried(x, architecture.blocks([both], CPU))[:1]
    return _gives(tried, first, x[np.searchsorted(both.nodes, first.nodes)], expected)


@torch.no_grad()
def _gives(encoder: Encoder, cut: Cut, x: Tensor, expected: Tensor) -> bool:
    try:
        found = encoder(x, encoder.architecture.blocks([cut], CPU))
    except (RuntimeError, IndexError, ValueError):  # It may have kept the first graph that it saw.
        return False
    return bool((found - expected).abs().max() <= TOLERANCE * expected.abs().max())


def _trains(encoder: Encoder) -> bool:
    return any(p.requires_grad for p in encoder.parameters())


def _copy(encoder: Encoder) -> Encoder:
    return copy.deepcopy(encoder).to(CPU).eval()


def _features(count: int, encoder: Encoder) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randn(count, encoder.architecture.widths[0], generator=generator)
