"""95% intervals for paired differences on the test set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gsp_tune.metrics import NORMAL_95

Places = Sequence[tuple[int, int | None]]
"""The seed and the fold of each of a dataset's arrays."""


@dataclass(frozen=True)
class Difference:
    """A mean and its 95% interval, as fractions."""

    mean: float
    low: float
    high: float

    @property
    def measurable(self) -> bool:
        """Whether the 95% interval leaves out zero."""
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        return f"{100 * self.mean:+.1f} [{100 * self.low:+.1f}, {100 * self.high:+.1f}]"


@dataclass(frozen=True)
class _Error:
    """One source of error in a mean: its estimated variance, and its degrees of freedom."""

    variance: float
    freedom: int


def over_cells(cells: Iterable[tuple[Mapping[str, Any], np.ndarray]]) -> Difference:
    """The mean over datasets, from each cell's fixed keys and its splits × test items array."""
    by_dataset: dict[str, dict[Any, list[np.ndarray]]] = {}
    for keys, array in cells:
        # Cells of one dataset, seed and fold share their test items, so they are one sample.
        sample = (keys["seed"], keys.get("fold"), array.shape)
        by_dataset.setdefault(keys["dataset"], {}).setdefault(sample, []).append(array)
    datasets = [
        [np.mean(arrays, 0) for arrays in samples.values()] for samples in by_dataset.values()
    ]
    return paired_difference(
        datasets, [[sample[:2] for sample in samples] for samples in by_dataset.values()]
    )


def paired_difference(
    datasets: Sequence[Sequence[np.ndarray]], places: Sequence[Places | None] | None = None
) -> Difference:
    """The mean over datasets, each given as one splits × test items array of gaps per seed.

    There are two errors: that of the repeats (seeds, or the splits of an only seed), and that of
    the test items. Each gets Student's t for its own degrees of freedom, and the two margins add
    in squares (Banerjee 1961). Datasets are not a sample: the interval is about these datasets.
    Folds are repeats as seeds are; `places` tells them apart where a dataset has several of both.
    """
    mean = float(np.mean([np.mean([gaps.mean() for gaps in seeds]) for seeds in datasets]))
    repeats, items, least = zip(
        *map(_errors, datasets, places or [None] * len(datasets)), strict=True
    )
    # Two repeats can agree by chance, but their mean is never surer than its items' noise allows.
    of_repeats = max(_margin(repeats), NORMAL_95 * sum(least) ** 0.5)
    margin = np.hypot(of_repeats, _margin(items)) / len(datasets)
    low, high = np.clip([mean - margin, mean + margin], -1, 1).round(12)
    return Difference(mean, float(low), float(high))


def _errors(seeds: Sequence[np.ndarray], places: Places | None) -> tuple[_Error, _Error, float]:
    """One dataset's error from repeats, that from items, and the least that the first can be."""
    means = [gaps.mean() for gaps in seeds] if len(seeds) > 1 else seeds[0].mean(1)
    repeats = _Error(_variance_of_mean(means), len(means) - 1)
    if places and all(len(set(factor)) > 1 for factor in zip(*places, strict=True)):
        repeats = _crossed(np.array(means), places)
    noise = [_noise(gaps) for gaps in seeds]
    # Seeds and folds draw their test sets from the same items, so more do not lessen this part.
    shared = np.mean([_variance_of_mean(gaps.mean(0)) for gaps in seeds]) - np.mean(noise)
    items = _Error(max(float(shared), 0), min(gaps.shape[1] for gaps in seeds) - 1)
    return repeats, items, float(np.mean(noise)) / len(seeds)


def _crossed(means: np.ndarray, places: Places) -> _Error:
    """A seed's luck is common to its folds and a fold's to its seeds, so the two errors add."""
    errors = []
    for factor in zip(*places, strict=True):
        levels = [
            means[[value == level for value in factor]].mean() for level in dict.fromkeys(factor)
        ]
        errors.append(_Error(_variance_of_mean(levels), len(levels) - 1))
    return _Error(sum(error.variance for error in errors), min(error.freedom for error in errors))


def _variance_of_mean(values: Sequence[float] | np.ndarray) -> float:
    return float(np.var(values, ddof=1)) / len(values) if len(values) > 1 else 0.0


def _noise(gaps: np.ndarray) -> float:
    """The variance of the mean that neither a split nor an item explains (two-way ANOVA)."""
    residuals = gaps - gaps.mean(0) - gaps.mean(1, keepdims=True) + gaps.mean()
    freedom = (gaps.shape[0] - 1) * (gaps.shape[1] - 1)
    return float(np.square(residuals).sum()) / freedom / gaps.size if freedom else 0.0


def _margin(errors: Sequence[_Error]) -> float:
    """Half the 95% interval of a sum of independent means."""
    if not (total := sum(error.variance for error in errors)):
        return 0.0
    worst = max(errors, key=lambda error: error.variance / max(error.freedom, 1))
    # Satterthwaite's degrees of freedom give up to 10% false findings from two seeds. These fewer
    # ones keep the simulations in the tests within 7%.
    freedom = worst.freedom * (total / worst.variance) ** 0.75
    return float(stdtrit(freedom, 0.975)) * total**0.5
