"""Paired bootstrap intervals for differences in test accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

DRAWS = 2000


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float
    high: float

    @property
    def measurable(self) -> bool:
        """Whether the 95% interval leaves out zero."""
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        return f"{100 * self.mean:+.1f} [{100 * self.low:+.1f}, {100 * self.high:+.1f}]"


def paired_difference(datasets: Sequence[Sequence[np.ndarray]]) -> Difference:
    """The mean over datasets, each given as one splits × test items array of gaps per seed.

    Seeds, splits and items are resampled. Datasets are not: the interval is about these datasets.
    """
    rng = np.random.default_rng(0)
    means, draws = [], []
    for seeds in datasets:
        within = np.stack([_resampled(gaps, rng) for gaps in seeds])
        picked = rng.integers(len(seeds), size=within.shape)
        draws.append(within[picked, rng.integers(DRAWS, size=within.shape)].mean(0))
        means.append(np.mean([gaps.mean() for gaps in seeds]))
    low, high = np.quantile(np.mean(draws, 0), [0.025, 0.975]).round(12)
    return Difference(float(np.mean(means)), float(low), float(high))


def _resampled(gaps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    n_splits, n_items = gaps.shape
    # Items with the same gap in every split are interchangeable, and there are few such patterns.
    patterns, counts = np.unique(gaps, axis=1, return_counts=True)
    splits = rng.multinomial(n_splits, np.full(n_splits, 1 / n_splits), DRAWS)
    items = rng.multinomial(n_items, counts / n_items, DRAWS)
    return ((splits @ patterns.astype(float)) * items).sum(1) / gaps.size
