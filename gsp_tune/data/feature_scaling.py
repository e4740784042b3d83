"""Column weights that need no labels, for any mixture of counts and measurements."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.graph import Features, dense

Weighting = Mapping[str, np.ndarray]


def idf(x: Features) -> np.ndarray:
    """Inverse document frequency, smoothed so that no column is erased."""
    # scikit-learn's `TfidfTransformer` has this formula, but takes a second to import.
    return (1 + np.log((1 + x.shape[0]) / (1 + (x != 0).sum(axis=0)))).astype(np.float32)


def plain_idf(x: Features) -> np.ndarray:
    """Inverse document frequency without smoothing, which erases a column that every row has."""
    return np.log(x.shape[0] / np.maximum((x != 0).sum(axis=0), 1)).astype(np.float32)


def fit_weighting(
    x: Any, rarity: Callable[[Features], np.ndarray], flags: bool = False
) -> dict[str, np.ndarray]:
    """Learns which columns are counts, their `rarity`, and the mean and scale of the others.

    With `flags`, a column of zeros and ones beside counts is a count too, however full it is.
    """
    filled = (x != 0).sum(axis=0)
    counts = (x < 0).sum(axis=0) == 0
    # The columns are judged together, since a bag of words is counts although some are common.
    counts &= filled[counts].sum() < 0.5 * x.shape[0] * counts.sum()
    counts &= (filled < 0.9 * x.shape[0]) | (flags and (x == 1).sum(axis=0) == filled)
    others = dense(x[:, np.flatnonzero(~counts)])
    deviation = others.std(0, dtype=np.float64)
    return {
        "counts": counts,
        "idf": rarity(x)[counts],
        "mean": others.mean(0, dtype=np.float64).astype(np.float32),
        "scale": (1 / np.where(deviation > 0, deviation, np.inf)).astype(np.float32),
    }


def standardised(x: Features, weighting: Weighting) -> Features:
    """The `weighted` features, with each row's counts scaled to length one.

    The other columns are all divided by one number, so that together they weigh as much as the
    counts. A few of them beside many words weigh less.
    """
    x, is_count = weighted(x, weighting), weighting["counts"]
    lengths = np.sqrt((x * x) @ is_count.astype(np.float32))
    by_row = sp.diags_array(1 / np.where(lengths > 0, lengths, 1))
    shared_by = max(np.count_nonzero(weighting["scale"]), min(is_count.sum() / 10, 10), 1)
    others = ~is_count / np.float32(np.sqrt(shared_by))
    return by_row @ x @ sp.diags_array(is_count, dtype=np.float32) + x @ sp.diags_array(others)


def weighted(x: Features, weighting: Weighting) -> Features:
    """The features with counts weighted by their rarity, and the other columns standardised."""
    is_count = weighting["counts"]
    counts = x[:, np.flatnonzero(is_count)] * weighting["idf"]
    others = (dense(x[:, np.flatnonzero(~is_count)]) - weighting["mean"]) * weighting["scale"]
    parts = [counts, sp.csr_array(others) if sp.issparse(x) else others]
    joined = sp.hstack(parts, format="csr") if sp.issparse(x) else np.hstack(parts)
    return joined[:, np.argsort(np.argsort(~is_count, kind="stable"))]
