"""A user's feature columns or feature file as a matrix, and the recipe that repeats it on new data.

A missing number is its column's mean in the data that the recipe was made from. A missing or unseen
category is no category: all zeros.
"""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gsp_tune.data.graph import Features, compact
from gsp_tune.data.numbers import Numbers, is_numeric
from gsp_tune.data.tables import Table, check_size, first_true, folded
from gsp_tune.errors import GspTuneError, one_line

MOST_CATEGORIES = 1000
MOST_FEATURES = 200_000


@dataclass(frozen=True)
class Encoded:
    features: Features | None
    """None if there are none."""
    names: list[str] | None
    recipe: dict[str, Any]
    notes: list[str] = field(default_factory=list)


def from_columns(table: Table, columns: list[int], recipe: dict[str, Any] | None) -> Encoded:
    notes: list[str] = []
    steps = recipe["columns"] if recipe else _plan_columns(table, columns, notes)
    where = [table.require(step["name"], "The model needs it.") for step in steps]
    numeric = [i for i, step in zip(where, steps, strict=True) if "categories" not in step]
    numbers = Numbers(table, numeric)
    blocks, names = [], []
    for column, step in zip(where, steps, strict=True):
        if "categories" in step:
            blocks.append(_one_hot(table.cells[column], step["categories"]))
            names += [f"{step['name']}={category}" for category in step["categories"]]
            continue
        values = numbers.read(column)
        if recipe is None:
            step |= _scaling(values)
        values = (np.where(np.isnan(values), step["fill"], values) - step["shift"]) / step["scale"]
        blocks.append(sp.csc_array(values.astype(np.float32)[:, None]))
        names.append(step["name"])
    _check_width(table.name, len(names))
    features = compact(sp.hstack(blocks, format="csc")) if blocks else None
    return Encoded(features, names, {"form": "columns", "columns": steps}, notes)


def from_long_form(
    table: Table, rows: np.ndarray, columns: list[int], n_nodes: int, recipe: dict[str, Any] | None
) -> Encoded:
    """`rows` is the node of each row, and `columns` are those of the feature and the value."""
    cells = pc.utf8_lower(table.cells[columns[0]])
    if (row := first_true(pc.equal(cells, ""))) is not None:
        raise table.error(row, "the feature has no name. Name it, or delete the row.")
    names = recipe["names"] if recipe else sorted(cells.unique().to_pylist())
    _check_width(table.name, len(names))
    index = positions(cells, pa.array(names, pa.large_string()))
    known = index >= 0
    if not known.any():
        raise GspTuneError(f"{table.name} has none of the model's features, such as '{names[0]}'.")
    pairs = np.where(known, rows.astype(np.int64) * len(names) + index, -1 - np.arange(len(rows)))
    if (row := first_repeat(pairs)) is not None:
        raise table.error(row, f"this id has a value for '{cells[row].as_py()}' already. Keep one.")
    values = Numbers(table, columns[1:]).read(columns[1])
    matrix = sp.csr_array((values[known], (rows[known], index[known])), shape=(n_nodes, len(names)))
    features, fill = _filled(matrix, recipe)
    return Encoded(features, names, {"form": "long", "names": names, "fill": fill})


def from_array(path: Path, n_nodes: int, recipe: dict[str, Any] | None) -> Encoded:
    check_size(path)
    try:
        matrix = sp.load_npz(path) if path.suffix.casefold() == ".npz" else np.load(path)
        matrix = matrix.astype(np.float32, casting="same_kind", copy=False)
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise GspTuneError(
            f"{path} is not a matrix of numbers ({one_line(error, 120)}). "
            "Save it with numpy.save, or scipy.sparse.save_npz."
        ) from error
    if matrix.ndim != 2 or matrix.shape[0] != n_nodes or not matrix.shape[1]:
        raise GspTuneError(
            f"{path} has shape {matrix.shape}. It needs a row for each of {n_nodes} nodes."
        )
    _check_width(str(path), matrix.shape[1])
    if recipe and len(recipe["fill"]) != matrix.shape[1]:
        raise GspTuneError(
            f"{path} has {matrix.shape[1]} columns; the model needs {len(recipe['fill'])}."
        )
    matrix = sp.csr_array(matrix) if sp.issparse(matrix) else matrix
    if len(rows := (abs(matrix) == np.inf).nonzero()[0]):
        raise GspTuneError(
            f"{path}, row {rows[0] + 1}: a value is infinite. Correct it, or use NaN."
        )
    features, fill = _filled(matrix, recipe)
    return Encoded(features, None, {"form": "array", "fill": fill})


def positions(cells: pa.Array, values: pa.Array) -> np.ndarray:
    """Where each cell is among `values`, or -1."""
    return pc.index_in(cells, values).fill_null(-1).to_numpy()


def first_repeat(values: np.ndarray) -> int | None:
    repeated = np.ones(len(values), bool)
    repeated[np.unique(values, return_index=True)[1]] = False
    return first_true(repeated)


def _plan_columns(table: Table, columns: list[int], notes: list[str]) -> list[dict[str, Any]]:
    steps: list[dict[str, Any]] = []
    # By name, so that the order of the columns changes no result.
    for column in sorted(columns, key=lambda column: folded(table.headers[column])):
        name, cells = table.headers[column], table.cells[column]
        if not name or name.startswith("Unnamed: "):
            # Mostly row numbers that pandas wrote, and row order can give the label away.
            notes.append(f"Left out column {column + 1} of {table.name}: it has no name.")
        elif is_numeric(cells):
            steps.append({"name": name})
        else:
            present = pc.utf8_lower(cells.filter(pc.not_equal(cells, "")))
            distinct = present.unique()
            if 0 < len(distinct) <= min(MOST_CATEGORIES, max(2, len(present) // 2)):
                steps.append({"name": name, "categories": sorted(distinct.to_pylist())})
            else:
                why = "it is free text" if len(present) else "it is empty"
                notes.append(f"Left out the column '{name}' of {table.name}: {why}.")
    return steps


def _scaling(values: np.ndarray) -> dict[str, float]:
    """Columns come in any unit. One within ±1 stays, and one that is mostly zero stays sparse."""
    present = values[~np.isnan(values)]
    mean, largest = float(present.mean()), float(np.abs(present).max())
    if largest <= 1 or np.count_nonzero(present) < len(present) / 2:
        return {"fill": mean, "shift": 0.0, "scale": max(largest, 1.0)}
    return {"fill": mean, "shift": mean, "scale": float(present.std()) or 1.0}


def _one_hot(cells: pa.Array, categories: list[str]) -> sp.csc_array:
    index = positions(pc.utf8_lower(cells), pa.array(categories, pa.large_string()))
    rows = np.flatnonzero(index >= 0)
    entries = (np.ones(len(rows), np.float32), (rows, index[rows]))
    return sp.csc_array(entries, shape=(len(cells), len(categories)))


def _filled(matrix: Any, recipe: dict[str, Any] | None) -> tuple[Features, list[float]]:
    """Replaces NaN, in place."""
    dense = isinstance(matrix, np.ndarray)
    values = matrix if dense else matrix.data
    missing = np.isnan(values)
    columns = missing.nonzero()[1] if dense else matrix.indices[missing]
    values[missing] = 0
    present = matrix.shape[0] - np.bincount(columns, minlength=matrix.shape[1])
    fill = (
        recipe["fill"] if recipe else (matrix.sum(0, np.float64) / np.maximum(present, 1)).tolist()
    )
    values[missing] = np.array(fill)[columns]
    return compact(matrix), fill


def _check_width(name: str, width: int) -> None:
    if width > MOST_FEATURES:
        raise GspTuneError(
            f"{name} gives {width:,} features; the limit is {MOST_FEATURES:,}. Drop rare ones."
        )
