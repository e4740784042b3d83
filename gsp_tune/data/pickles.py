"""Planetoid's pickles, read without running anything that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp


class _Inert:
    """Stands in for a class or function of the pickle, and only keeps what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == "defaultdict":
            return lambda _: {}
        if name in ("_reconstruct", "ndarray", "dtype", "csr_matrix", "list"):
            return _Inert
        raise pickle.UnpicklingError(f"the pickle names {module}.{name}, which is not data")


def read_pickle(path: Path) -> Any:
    """An array, a CSR matrix, or a dictionary of lists of numbers."""
    with path.open("rb") as file:
        loaded = _Unpickler(file, encoding="latin1").load()
    if isinstance(loaded, dict):
        return {int(node): list(map(int, others)) for node, others in loaded.items()}
    if not isinstance(loaded.state, dict):
        return _array(loaded)
    parts = tuple(_array(loaded.state[name]) for name in ("data", "indices", "indptr"))
    matrix = sp.csr_matrix(parts, shape=tuple(map(int, loaded.state["_shape"])))
    matrix.check_format(full_check=True)
    return matrix


def _array(loaded: _Inert) -> np.ndarray:
    _, shape, kind, fortran, content = loaded.state
    # Python 2 wrote bytes as text. `frombuffer` refuses a type that holds objects.
    content = content.encode("latin1") if isinstance(content, str) else content
    values = np.frombuffer(content, kind.state[1] + kind.arguments[0])
    return values.reshape(shape, order="F" if fortran else "C").copy()
