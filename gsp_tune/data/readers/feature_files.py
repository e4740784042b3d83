"""Features that come apart from the nodes: a matrix, a table in long form, or JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse as sp

from gsp_tune.data.readers import matrix_market
from gsp_tune.data.readers.feature_columns import LEAST_ROWS_TO_JUDGE, Encoded, check_width
from gsp_tune.data.readers.formats import explaining_errors, from_frame, text_of
from gsp_tune.data.readers.ids import note_repeats
from gsp_tune.data.readers.missing_values import column_means, with_gaps_filled
from gsp_tune.data.readers.numbers import Numbers, as_floats, present
from gsp_tune.data.readers.tables import (
    Table,
    composed,
    first_alike,
    first_true,
    folded,
    positions,
    text_array,
)
from gsp_tune.data.reading_log import Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted, listed

MATRICES = (".npy", ".npz", matrix_market.SUFFIX)
FEATURE_NAMES = ("feature", "feature_id", "feature id", "word", "term", "token", "attribute", "key")
VALUE_NAMES = ("value", "count", "weight")


def from_matrix(path: Path, n_nodes: int, recipe: dict[str, Any] | None) -> Encoded:
    """Reads a `.npy`, SciPy `.npz` or Matrix Market file of nodes × features."""
    with explaining_errors(
        path, "Save a matrix of numbers with numpy.save, or scipy.sparse.save_npz."
    ):
        if matrix_market.is_matrix_market(path):
            matrix = matrix_market.read_matrix(path)
        else:
            matrix = sp.load_npz(path) if path.suffix.casefold() == ".npz" else np.load(path)
        matrix = matrix.astype(np.float32, casting="same_kind", copy=False)
    if matrix.ndim != 2 or matrix.shape[0] != n_nodes or not matrix.shape[1]:
        raise GspTuneError(
            f"{path} has shape {matrix.shape}. It needs a row for each of {n_nodes} nodes."
        )
    check_width(str(path), matrix.shape[1])
    if recipe and len(recipe["fill"]) != matrix.shape[1]:
        raise GspTuneError(
            f"{path} has {matrix.shape[1]} columns; the model needs {len(recipe['fill'])}."
        )
    matrix = sp.csr_array(matrix) if sp.issparse(matrix) else matrix
    if len(rows := (abs(matrix) == np.inf).nonzero()[0]):
        raise GspTuneError(
            f"{path}, row {rows[0] + 1}: a value is infinite. Correct it, or use NaN."
        )
    return encode_matrix(matrix, str(path), recipe["fill"] if recipe else None)


def encode_matrix(matrix: Any, name: str, fill: list[float] | None) -> Encoded:
    """A matrix as features, for files and requests alike.

    `fill` is what the model puts in place of each column's NaN. Without it, that is learned here.
    """
    if fill and not sp.issparse(matrix) and len(matrix) >= LEAST_ROWS_TO_JUDGE:
        empty = np.isnan(matrix).all(0) & (np.array(fill) != 0)
        if (column := first_true(empty)) is not None:
            raise GspTuneError(f"Column {column + 1} of {name} is all NaN, but the model needs it.")
    fill = fill or column_means(matrix)
    return Encoded(with_gaps_filled(matrix, fill), None, {"form": "array", "fill": fill})


def long_columns(table: Table, others: list[int], rows: np.ndarray) -> list[int] | None:
    """The columns of feature and value in a long-form table; None if it has a column per feature.

    `others` are the columns that hold no ids, and `rows` is each row's node.
    """
    named = [
        next((column for column in others if folded(table.headers[column]) in names), None)
        for names in (FEATURE_NAMES, VALUE_NAMES)
    ]
    if None not in named and (len(others) == 2 or table.find("feature") is not None):
        return [column for column in named if column is not None]
    first = first_alike(rows)
    several = any(table.cells[column] != table.cells[column].take(first) for column in others)
    if several and len(others) <= 2 and np.mean(first != np.arange(len(rows))) > 0.1:
        return others[::-1] if named[1] == others[0] else others
    return None


def from_long_form(
    table: Table,
    rows: np.ndarray,
    columns: list[int],
    n_nodes: int,
    decimal: str | None,
    recipe: dict[str, Any] | None,
    reading: Reading,
) -> Encoded:
    """Features from a table that has a row for each node and feature.

    `rows` is each row's node. `columns` are those of feature and value; without the second, every
    value is 1.
    """
    cells = pc.utf8_lower(composed(table.cells[columns[0]]))
    if (row := first_true(pc.equal(cells, ""))) is not None:
        raise table.error(row, "the feature has no name. Name it, or delete the row.")
    values = Numbers(table, decimal).read(columns[1]) if columns[1:] else np.ones(len(table))
    coded = cells.dictionary_encode()
    first = first_alike(rows.astype(np.int64) * len(coded.dictionary) + coded.indices.to_numpy())
    if (row := first_true(~np.isclose(values, values[first], 0, 0, equal_nan=True))) is not None:
        raise table.error(
            row,
            f"this id has another value for '{cells[row]}' in row {table.line_of(first[row])}. "
            "Keep one.",
        )
    kept = first == np.arange(len(first))
    if not kept.all():
        note_repeats(table, (~kept).sum(), reading)
    names = recipe["names"] if recipe else sorted(coded.dictionary.tolist())
    check_width(table.name, len(names))
    index = positions(cells, text_array(names))
    if (index < 0).all() and n_nodes >= LEAST_ROWS_TO_JUDGE:
        raise GspTuneError(f"{table.name} has none of the model's features, such as '{names[0]}'.")
    if unseen := cells.filter(index < 0).unique().tolist():
        count = counted(len(unseen), "feature")
        reading.notes.append(f"Left out {count} that the model has not seen: {listed(unseen)}.")
    kept &= index >= 0
    matrix = sp.csr_array((values[kept], (rows[kept], index[kept])), shape=(n_nodes, len(names)))
    fill = recipe["fill"] if recipe else column_means(matrix)
    features = with_gaps_filled(matrix, fill)
    return Encoded(features, names, {"form": "long", "names": names, "fill": fill})


def from_json(path: Path, encoding: str | None) -> Table:
    """A table from JSON that gives each id a list of numbers or of words, or values by name."""

    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        by_key: dict[str, Any] = {}
        for key, value in pairs:
            if by_key.setdefault(key, value) != value:
                raise GspTuneError(f"{path} has '{key[:60]}' twice, with other values. Keep one.")
        return by_key

    with explaining_errors(path):
        document = json.loads(text_of(path, encoding), object_pairs_hook=without_conflicts)
    entries = list(document.values()) if isinstance(document, dict) else []
    nested = any(isinstance(item, list | dict) for e in entries if type(e) is list for item in e)
    if nested or {type(entry) for entry in entries if entry is not None} not in ({list}, {dict}):
        raise GspTuneError(
            f'{path} must give each id its features, as {{"a": [0.5, 1], "b": [0, 2]}} or '
            '{"a": {"size": 3}}.'
        )
    words = text_array(item for entry in entries for item in entry or () if isinstance(item, str))
    if any(isinstance(entry, dict) for entry in entries):
        frame = pd.DataFrame([entry or {} for entry in entries], dtype=object)
    elif as_floats(present(words)) is None:
        pairs = [(key, item, 1) for key, entry in document.items() for item in entry or ()]
        frame = pd.DataFrame(pairs, columns=["id", "feature", "value"], dtype=object)
        return from_frame(str(path), frame, "features")
    else:
        cells = [entry and f"[{', '.join(map(str, entry))}]" for entry in entries]
        frame = pd.DataFrame({"features": cells}, dtype=object)
    frame = frame.rename(columns=lambda name: f"{name} (feature)" if folded(name) == "id" else name)
    return from_frame(str(path), frame.set_axis(pd.Index(list(document), name="id")), "features")
