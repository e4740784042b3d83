"""Matrix Market files, as a matrix or as a table of edges."""

import io
from pathlib import Path
from typing import Any

import pandas as pd
import scipy.io
import scipy.sparse as sp

from gsp_tune.data.readers.formats import content_of, explaining_errors, from_frame, stem_and_suffix
from gsp_tune.data.readers.tables import Table

SUFFIX = ".mtx"


def is_matrix_market(source: Any) -> bool:
    """Whether a table's source is such a file."""
    return isinstance(source, str | Path) and stem_and_suffix(Path(source))[1] == SUFFIX


def read_matrix(path: Path) -> Any:
    """The file's matrix, which is sparse or dense as it was written."""
    return scipy.io.mmread(io.BytesIO(content_of(path)), spmatrix=False)


def read_edges(path: Path) -> tuple[Table, bool]:
    """An edge for each entry, between nodes that count from 1; and whether it has no direction."""
    with explaining_errors(path):
        *_, entries, symmetry = scipy.io.mminfo(io.BytesIO(content_of(path)))
        matrix = sp.coo_array(read_matrix(path))
    symmetric = symmetry == "symmetric"
    if symmetric:
        matrix = sp.tril(matrix)
    edges = pd.DataFrame({"source": matrix.row + 1, "target": matrix.col + 1})
    if entries != "pattern":
        edges["weight"] = matrix.data
    return from_frame(str(path), edges, "edges"), symmetric
