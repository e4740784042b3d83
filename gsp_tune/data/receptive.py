"""The part of a graph that some items' embeddings depend on, as one block per layer.

The operators are normalised on the whole graph before they are cut, so the result is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.subgraphs import Union

Operators = Sequence[sp.csr_array]


@dataclass(frozen=True, eq=False)
class Cut:
    """Some items' receptive field, as sparse matrices on the host."""

    items: np.ndarray
    nodes: np.ndarray
    """The nodes whose features the first block reads."""
    blocks: list[Operators]
    """Per layer, its operators from the rows that it reads to the rows that it writes."""
    readout: sp.csr_array
    """From the last layer's rows to the items. Each row sums to one."""
    union: Union | None = None


def cut_around(items: np.ndarray, operators: Operators, readout: sp.csr_array, layers: int) -> Cut:
    """The receptive field of items that are read out of the whole graph, not out of subgraphs."""
    rows, (readout,) = _without_empty_columns([readout])
    blocks: list[Operators] = []
    for _ in range(layers):
        whole = len(rows) == operators[0].shape[0]
        if not whole:
            rows, block = _without_empty_columns([operator[rows] for operator in operators])
        blocks.insert(0, operators if whole else block)
    return Cut(items, rows, blocks, readout)


def selection(rows: np.ndarray, n_columns: int) -> sp.csr_array:
    """The matrix that picks `rows`."""
    parts = (np.ones(len(rows), np.float32), rows, np.arange(len(rows) + 1))
    return sp.csr_array(parts, shape=(len(rows), n_columns))


def _without_empty_columns(matrices: Operators) -> tuple[np.ndarray, Operators]:
    used = np.zeros(matrices[0].shape[1], bool)
    for matrix in matrices:
        used[matrix.indices] = True
    columns = np.flatnonzero(used)
    position = np.empty(len(used), np.int32)
    position[columns] = np.arange(len(columns))
    return columns, [renumbered(matrix, position, len(columns)) for matrix in matrices]


def renumbered(matrix: sp.csr_array, position: np.ndarray, n_columns: int) -> sp.csr_array:
    """The matrix with each column j moved to `position[j]`."""
    parts = (matrix.data, position[matrix.indices], matrix.indptr)
    return sp.csr_array(parts, shape=(matrix.shape[0], n_columns))
