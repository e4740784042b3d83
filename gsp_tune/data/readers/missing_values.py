"""NaN in a matrix of features, which is replaced by its column's mean."""

from typing import Any

import numpy as np

from gsp_tune.data.graph import Features, compact


def column_means(matrix: Any) -> list[float]:
    """Each column's mean without its NaNs, for an array or a CSR matrix. It is 0 if all are NaN."""
    values, is_gap, columns = _gaps(matrix)
    n_known = matrix.shape[0] - np.bincount(columns, minlength=matrix.shape[1])
    # The gaps are zeroed and put back, since a copy of a large matrix would double its memory.
    values[is_gap] = 0
    sums = matrix.sum(0, np.float64)
    values[is_gap] = np.nan
    return (sums / np.maximum(n_known, 1)).tolist()


def with_gaps_filled(matrix: Any, fill: list[float]) -> Features:
    """The matrix as features. Each NaN is replaced, in place, by its column's entry of `fill`."""
    values, is_gap, columns = _gaps(matrix)
    values[is_gap] = np.array(fill)[columns]
    return compact(matrix)


def _gaps(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrix's stored values, which of them are NaN, and the column of each NaN."""
    if isinstance(matrix, np.ndarray):
        is_gap = np.isnan(matrix)
        # `nonzero` takes several times as long as `any`, and most matrices have no gap.
        return matrix, is_gap, is_gap.nonzero()[1] if is_gap.any() else np.zeros(0, int)
    is_gap = np.isnan(matrix.data)
    return matrix.data, is_gap, matrix.indices[is_gap]
