"""Label-free transformations of node features."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from gsp_tune.data.feature_scaling import fit_weighting, idf, plain_idf, standardised, weighted
from gsp_tune.data.graph import Features, Graph, compact, symmetrised
from gsp_tune.data.weight_unit import fit_unit, in_unit

WEIGHTINGS = {"weighted": idf, "standardised": idf, "rarity": plain_idf}
LEARNED = ("counts", "idf", "mean", "scale", "edge_weights")
"""The names of the arrays that `Preprocessing` may learn."""
DEGREE_BUCKETS = 16
STRUCTURAL_COLUMNS = ["log degree", *(f"degree bucket {i}" for i in range(DEGREE_BUCKETS))]


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Applies the keys `features` and `undirected`, with what was learned from the fitted graph."""

    scaling: str
    undirected: bool
    learned: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def fit(cls, graph: Graph, scaling: str, undirected: bool) -> "Preprocessing":
        """Learns column weights, where the scaling has any, and the unit of edge weights."""
        learned = fit_unit(graph.adjacency)
        if scaling in WEIGHTINGS:
            rarity = _sparing_tfidf(WEIGHTINGS[scaling], graph.tfidf)
            learned |= fit_weighting(graph.features, rarity, flags=scaling == "standardised")
        elif scaling == "tfidf":
            learned["idf"] = _sparing_tfidf(idf, graph.tfidf)(graph.features)
        return cls(scaling, undirected, learned)

    def __call__(self, graph: Graph) -> Graph:
        """The graph with scaled features and edge weights, and edges both ways if undirected."""
        as_given = in_unit(graph.adjacency, self.learned)
        adjacency = symmetrised(as_given) if self.undirected else as_given
        x = graph.features
        if self.scaling == "row-normalised":
            x = scale_rows(x, abs(x).sum(axis=1))
        elif self.scaling == "tfidf":
            x = unit_rows(x @ sp.diags_array(self.learned["idf"]))
        elif self.scaling == "standardised" and not self.learned["counts"].all():
            x = standardised(x, self.learned)
        elif self.scaling in WEIGHTINGS:
            x = unit_rows(weighted(x, self.learned))
        elif self.scaling == "degree":
            x = adjacency.sum(axis=1)[:, None].astype(np.float32)
        return replace(graph, features=x, adjacency=adjacency, as_given=as_given)


def _sparing_tfidf(
    rarity: Callable[[Features], np.ndarray], tfidf: np.ndarray | None
) -> Callable[[Features], np.ndarray]:
    """Wraps `rarity` so that the `tfidf` columns are not weighted by rarity a second time.

    They all get one factor, their words' mean rarity. A text then weighs as much as a category
    that is as rare.
    """

    def column_weights(x: Features) -> np.ndarray:
        weights = rarity(x)
        if tfidf is not None and (filled := (x != 0).sum(axis=0)[tfidf]).any():
            weights[tfidf] = np.average(weights[tfidf], weights=filled)
        return weights

    return column_weights


def structural_features(adjacency: sp.csr_array) -> Features:
    """Features for a graph that has none: log degree, and a one-hot of the degree's size."""
    degree = np.diff(symmetrised(adjacency).indptr).astype(np.float32)
    bucket = np.minimum(2 * np.log2(1 + degree), DEGREE_BUCKETS - 1).astype(int)
    return compact(np.c_[np.log1p(degree), np.eye(DEGREE_BUCKETS, dtype=np.float32)[bucket]])


def scale_rows(x: Features, lengths: np.ndarray) -> Features:
    """Each row divided by its length. Rows of length zero stay as they are."""
    factors = 1 / np.where(lengths > 0, lengths, 1).astype(np.float32)
    return factors[:, None] * x if isinstance(x, np.ndarray) else sp.diags_array(factors) @ x


def unit_rows(x: Features) -> Features:
    """Each row scaled to length one."""
    return scale_rows(x, np.sqrt((x * x).sum(axis=1)))


def svd_projection(x: Features, width: int) -> np.ndarray:
    """A features × `width` matrix onto the leading singular directions, zero-padded.

    Projected rows have a mean square length of one, so that an encoder meets the same scale on
    every graph.
    """
    # Imported here because workers that are handed a projection never need it.
    from sklearn.utils.extmath import randomized_svd

    # After a fork, as when Ray has started, OpenBLAS's threaded LU can deadlock.
    with threadpool_limits(1):
        axes = randomized_svd(x, min(width, *x.shape), n_iter=4, random_state=0)[2].T
    axes = axes.astype(np.float32)
    length = np.sqrt(np.square(x @ axes).sum(dtype=np.float64) / x.shape[0])
    return np.pad(axes / (float(length) or 1), ((0, 0), (0, width - axes.shape[1])))
