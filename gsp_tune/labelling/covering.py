"""Items that cover a landscape: k-means, in which the labelled items are centres that stay put.

scikit-learn's k-means has no centres that stay, which is all that a later round needs.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

STEPS, CANDIDATES_PER_START = 15, 4
# Several runs are made only while their centres number no more than this together.
MOST_RUNS, CENTRES_IN_ALL_RUNS = 3, 300


class Cover(NamedTuple):
    """The picked rows, from the one that stands for most."""

    picks: np.ndarray
    shares: np.ndarray
    """The share of all rows to which each pick is nearer than any other, or any labelled row."""
    remoteness: np.ndarray
    """For each pick, the share of the rows that are nearer to a labelled row than it is."""


def cover(
    rows: np.ndarray,
    labelled: np.ndarray,
    count: int,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Cover:
    """Picks `count` of the `rows`, such that each row is near a pick or a `labelled` row.

    `weights` say how much each row's distance matters.
    """
    gaps = _distances(rows, labelled).min(1, initial=np.inf)
    n_runs = max(1, min(MOST_RUNS, CENTRES_IN_ALL_RUNS // count))
    runs = (
        _settled(rows, gaps, weights, _starts(rows, gaps, weights, count, rng))
        for _ in range(n_runs)
    )
    centres, _ = min(runs, key=lambda run: run[1])
    picks, is_taken = np.empty(count, int), np.zeros(len(rows), bool)
    for index, distances in enumerate(_distances(centres, rows)):
        picks[index] = np.where(is_taken, np.inf, distances).argmin()
        is_taken[picks[index]] = True
    distances = _distances(rows, rows[picks])
    sizes = np.bincount(distances.argmin(1), distances.min(1) < gaps, minlength=count)
    order = np.argsort(-sizes, kind="stable")
    remoteness = np.searchsorted(np.sort(gaps), gaps[picks[order]]) / len(rows)
    return Cover(picks[order], sizes[order] / len(rows), remoteness)


def _starts(
    rows: np.ndarray, gaps: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Greedy k-means++: each start is the best of a few rows, drawn by their distance."""
    gaps, starts = gaps.clip(max=4), []  # Rows of length one are no further apart.
    for _ in range(count):
        need = (weights * gaps).astype(float) + 1e-12
        drawn = rng.choice(len(rows), CANDIDATES_PER_START, p=need / need.sum())
        left = np.minimum(gaps[:, None], _distances(rows, rows[drawn]))
        best = (weights @ left).argmin()
        starts.append(drawn[best])
        gaps = left[:, best]
    return rows[starts]


def _settled(
    rows: np.ndarray, gaps: np.ndarray, weights: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, float]:
    """Returns the centres after Lloyd's steps, and the weighted sum of all rows' distances."""
    for _ in range(STEPS):
        distances = _distances(rows, centres)
        nearest = distances.min(1)
        entries = weights * (nearest < gaps), (distances.argmin(1), np.arange(len(rows)))
        members = sp.csr_array(entries, shape=(len(centres), len(rows)))
        totals = members.sum(axis=1)
        centres[totals > 0] = (members @ rows)[totals > 0] / totals[totals > 0, None]
    return centres, float(weights @ np.minimum(nearest, gaps))


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the squared distance between each row of the first and each of the second."""
    squares = np.square(first).sum(1)[:, None] + np.square(second).sum(1)
    return (squares - 2 * first @ second.T).clip(0)
