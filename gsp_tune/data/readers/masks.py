"""The arrays that mark a split's parts, in the shapes that they come in."""

from typing import Any

import numpy as np

from gsp_tune.errors import GspTuneError


def masks_of(key: str, array: np.ndarray, size: int) -> np.ndarray:
    """splits × items, from masks or from indices."""
    flags = array.dtype == bool or (size in array.shape and np.isin(array, (0, 1)).all())
    if array.ndim != 2:
        array = array[None]
    elif array.shape[0] == size if flags else array.shape[1] == 1:
        array = array.T
    if flags and array.shape[1:] == (size,):
        return array.astype(bool)
    within = array.dtype.kind in "iu" and array.ndim == 2 and (array >= 0).all()
    if array.size and (flags or not within or array.max() >= size):
        raise GspTuneError(
            f"'{key}' has shape {array.shape[1:]}. It must be a mask over the {size:,} items, "
            "or indices among them."
        )
    return np.stack([np.bincount(own.astype(int), minlength=size) > 0 for own in array])


def per_graph(key: str, found: list[Any], default: Any) -> np.ndarray:
    """Each graph's one value, from its array or from the `default` where it has none."""
    values = [np.unique([default] if own is None else own) for own in found]
    if any(len(own) != 1 or (default is False and own[0] not in (0, 1)) for own in values):
        raise GspTuneError(
            f"'{key}' must have one value for each graph, since a graph is tested whole."
        )
    return np.concatenate(values)
