"""The arrays that mark a split's parts, in the shapes that they come in."""

from typing import Any

import numpy as np

from gsp_tune.errors import GspTuneError


def masks_of(key: str, array: np.ndarray, size: int) -> np.ndarray:
    """splits × items of booleans, from an array of masks or of indices over `size` items."""
    are_masks = array.dtype == bool or (size in array.shape and np.isin(array, (0, 1)).all())
    if array.ndim != 2:
        array = array[None]
    elif (are_masks and array.shape[0] == size) or (not are_masks and array.shape[1] == 1):
        array = array.T  # It has a column for each split.
    if are_masks and array.shape[1:] == (size,):
        return array.astype(bool)
    are_indices = array.dtype.kind in "iu" and array.ndim == 2 and (array >= 0).all()
    if array.size and (are_masks or not are_indices or array.max() >= size):
        raise GspTuneError(
            f"'{key}' has shape {array.shape[1:]}. It must be a mask over the {size:,} items, "
            "or indices among them."
        )
    return np.stack([np.bincount(indices.astype(int), minlength=size) > 0 for indices in array])


def value_per_graph(key: str, arrays: list[Any], default: Any) -> np.ndarray:
    """Each graph's one value: from its array, or the `default` if it has none.

    With the default `False`, the values are a mask, and must be 0 or 1.
    """
    values = [np.unique([default] if array is None else array) for array in arrays]
    is_mask = default is False
    if any(len(value) != 1 or (is_mask and value[0] not in (0, 1)) for value in values):
        raise GspTuneError(
            f"'{key}' must have one value for each graph, since a graph is tested whole."
        )
    return np.concatenate(values)
