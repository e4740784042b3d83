"""Labels that spread by the nodes' places in the graph, and so reach a whole community at once.

The places are the leading eigenvectors of the adjacency. They mean nothing on another graph, so no
model stores them, or anything that was fitted to them: they are used where labels spread.
"""

from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from scipy.special import softmax

from gsp_tune.data.features import unit_rows
from gsp_tune.data.graph import UNLABELLED, Graph
from gsp_tune.heads.prototypes import TRUST_IN_MEANS, Prototypes, soft_k_means
from gsp_tune.models.matrix import Matrix
from gsp_tune.models.prototypes import SHARPNESS
from gsp_tune.models.runtime import CPU

WIDTH, ROUNDS, STEPS, REFINEMENTS = 32, 3, 8, 10

_places: WeakKeyDictionary[Graph, np.ndarray] = WeakKeyDictionary()


def scores_by_place(graph: Graph, labels: np.ndarray, n_classes: int) -> np.ndarray:
    """Returns nodes × classes: how near each node is to the places of each class's `labels`."""
    if graph not in _places:
        _places[graph] = SHARPNESS * places_of(graph.adjacency)
    places, known = _places[graph], np.flatnonzero(labels != UNLABELLED)
    means = unit_rows(np.eye(n_classes, dtype=np.float32)[labels[known]].T @ places[known])
    prototypes = soft_k_means(places, means, TRUST_IN_MEANS, REFINEMENTS)
    return softmax(prototypes @ places.T / np.float32(Prototypes.usual_temperature), 0).T


def places_of(adjacency: sp.csr_array) -> np.ndarray:
    """Returns a row of length one for each node, or of zeros if it has no edge.

    Its columns are the leading eigenvectors, by subspace iteration, each times its eigenvalue to
    the power `STEPS`. The first is left out, since it only tells the degree.
    """
    both_ways = sp.csr_array(adjacency.maximum(adjacency.T))
    degrees = both_ways.sum(axis=1)
    # Without the added degree, every small component would take a leading eigenvector.
    halves = sp.diags_array((degrees + degrees.mean() / 2).clip(1e-12) ** -0.5, dtype=np.float32)
    operator = Matrix([sp.csr_array(halves @ both_ways @ halves)], CPU)
    generator = torch.Generator().manual_seed(0)
    vectors = torch.randn(len(degrees), min(WIDTH, len(degrees)), generator=generator)
    for _ in range(ROUNDS):
        vectors = torch.linalg.qr(vectors).Q
        for _ in range(STEPS):
            vectors = operator @ vectors
    _, axes = torch.linalg.eigh(vectors.T @ vectors)
    return F.normalize(vectors @ axes[:, :-1]).numpy()
