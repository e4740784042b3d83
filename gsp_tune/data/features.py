"""Label-free transformations of node features."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from gsp_tune.data.column_matching import Conversion
from gsp_tune.data.feature_scaling import fit_weighting, idf, plain_idf, standardised, weighted
from gsp_tune.data.graph import Features, Graph, compact, scale_rows, symmetrised
from gsp_tune.data.weight_unit import fit_unit, in_unit
from gsp_tune.storage import digest

WEIGHTINGS = {"weighted": idf, "standardised": idf, "rarity": plain_idf}
LEARNED = (
    *("counts", "idf", "mean", "scale", "edge_weights", "text_mean"),
    *("columns", "factors", "offsets", "text_of", "source"),
)
"""The names of the arrays that `Preprocessing` may learn, or take over from a `source`."""
DEGREE_BUCKETS = 16
STRUCTURAL_COLUMNS = ["log degree", *(f"degree bucket {i}" for i in range(DEGREE_BUCKETS))]


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Applies the keys `features`, `text` and `undirected`, with what it has learned."""

    scaling: str
    undirected: bool
    learned: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, graph: Graph, scaling: str, undirected: bool, text: str | None = None
    ) -> "Preprocessing":
        """Learns column weights, where the scaling has any, and the unit of edge weights."""
        learned, x, tfidf = fit_unit(graph.adjacency), graph.features, graph.tfidf
        if graph.texts and text != "words" and scaling != "degree":
            vectors = graph.texts.vectors()
            n_texts = max(int(vectors.any(1).sum()), 1)
            learned["text_mean"] = vectors.sum(0, dtype=np.float32) / np.float32(n_texts)
        if graph.texts and text == "model":
            without_words = Conversion.picking(columns_read(graph, text))
            learned, x, tfidf = learned | vars(without_words), without_words(x), None
        if scaling in WEIGHTINGS and x.shape[1]:
            rarity = _sparing_tfidf(WEIGHTINGS[scaling], tfidf)
            learned |= fit_weighting(x, rarity, flags=scaling == "standardised")
        elif scaling == "tfidf":
            learned["idf"] = _sparing_tfidf(idf, tfidf)(x)
        return cls(scaling, undirected, learned)

    def __call__(self, graph: Graph) -> Graph:
        """The graph with scaled features and edge weights, and edges both ways if undirected."""
        as_given = in_unit(graph.adjacency, self.learned)
        adjacency = symmetrised(as_given) if self.undirected else as_given
        x, made_from = graph.features, None
        if conversion := Conversion.from_arrays(self.learned):
            x = conversion(x)
        if self.scaling == "degree":
            x = adjacency.sum(axis=1)[:, None].astype(np.float32)
        elif x.shape[1]:
            x = self._scaled(x)
        if "text_mean" in self.learned:
            assert graph.texts
            x = self._with_text(x, graph.texts.vectors())
            exact = (self.learned[name] for name in sorted(self.learned) if name != "text_mean")
            made_from = digest(graph.fingerprint, self.scaling, self.undirected, *exact)
        edges = {"adjacency": adjacency, "as_given": as_given}
        return replace(graph, features=x, texts=None, made_from=made_from, **edges)

    def _scaled(self, x: Features) -> Features:
        if self.scaling == "row-normalised":
            return scale_rows(x, abs(x).sum(axis=1))
        if self.scaling == "tfidf":
            return unit_rows(x @ sp.diags_array(self.learned["idf"]))
        if self.has_measurements:
            return standardised(x, self.learned)
        return unit_rows(weighted(x, self.learned)) if self.scaling in WEIGHTINGS else x

    @property
    def has_measurements(self) -> bool:
        """Whether some features are measurements, so that a row's length matters."""
        return self.scaling == "standardised" and not np.all(self.learned.get("counts", True))

    def _with_text(self, x: Features, vectors: np.ndarray) -> Features:
        """Appends the vectors, less their mean. They weigh as much as all other columns do."""
        centred = vectors - self.learned["text_mean"]
        centred[~vectors.any(1)] = 0
        if not x.shape[1]:
            return unit_rows(centred)
        x = compact(sp.hstack([sp.csr_array(x), sp.csr_array(unit_rows(centred))], format="csr"))
        keeps_lengths = self.has_measurements or self.scaling in ("raw", "row-normalised")
        return x if keeps_lengths else unit_rows(x)


def columns_read(graph: Graph, text: str | None) -> np.ndarray:
    """The places of the features that are read under that value of the key `text`."""
    if not (graph.texts and text == "model"):
        return np.arange(graph.n_features)
    is_read = (graph.features != 0).sum(axis=0) > 0
    if graph.tfidf is not None:
        is_read[graph.tfidf] = False
    return np.flatnonzero(is_read)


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
