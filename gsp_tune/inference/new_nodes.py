"""The features of a request's nodes, encoded as the model's own were."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from gsp_tune.data.features import STRUCTURAL_COLUMNS
from gsp_tune.data.graph import Features
from gsp_tune.data.readers.encoding import Step, encode_columns, filled
from gsp_tune.data.readers.formats import cell_text
from gsp_tune.data.readers.tables import Table, folded, text_array
from gsp_tune.data.reading import listed
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.request import Node, features_by_name

LARGEST = float(np.finfo(np.float32).max)


def features_of(
    nodes: list[Node], schema: dict[str, Any] | None, n_features: int, notes: list[str]
) -> Features | None:
    """nodes × features; None where their degree describes them. `notes` gets what is unused."""
    recipe = schema["features"] if schema else {}
    if not features_by_name(schema):
        bare = all(node.features is None for node in nodes)
        if bare and not recipe and n_features == len(STRUCTURAL_COLUMNS):
            return None
        return _from_lists(nodes, n_features, recipe.get("fill"))
    rows = list(map(_by_name, nodes))
    steps = recipe.get("columns", [])
    known = {folded(name) for name in recipe.get("names") or (step["name"] for step in steps)}
    if unused := sorted(set().union(*rows) - known):
        notes.append(f"Left out, since the model does not use them: {listed(unused)}.")
    if recipe["form"] == "long":
        return _from_pairs(nodes, rows, recipe["names"], recipe["fill"])
    return _from_columns(nodes, rows, steps, notes)


def _by_name(node: Node) -> dict[str, Any]:
    if not isinstance(node.features, dict | None):
        raise _error(node, "the model takes features by name, as {NAME: VALUE}.")
    row = {folded(str(name)): value for name, value in (node.features or {}).items()}
    if len(row) < len(node.features or {}):
        raise _error(node, "two of its features differ only in case or spacing. Keep one.")
    return row


def _from_columns(
    nodes: list[Node], rows: list[dict[str, Any]], steps: list[Step], notes: list[str]
) -> Features | None:
    headers, cells = [step["name"] for step in steps], []
    for header in headers:
        name = folded(header)
        if lacking := next(
            (n for n, row in zip(nodes, rows, strict=True) if name not in row), None
        ):
            raise _error(lacking, f"the model needs '{header}'. If it is unknown, send null.")
        cells.append(text_array(cell_text(row[name]).strip() for row in rows))
    return encode_columns(Table("nodes", headers, cells), steps, ".", notes, few=True).features


def _from_pairs(
    nodes: list[Node], rows: list[dict[str, Any]], names: list[str], fill: list[float]
) -> Features:
    column = {folded(name): i for i, name in enumerate(names)}
    matrix = sp.dok_array((len(nodes), len(names)), dtype=np.float32)
    for i, (node, row) in enumerate(zip(nodes, rows, strict=True)):
        used = [name for name in row if name in column]
        for name, value in zip(used, _numbers(node, [row[name] for name in used]), strict=True):
            matrix[i, column[name]] = value
    return filled(matrix.tocsr(), fill)[0]


def _from_lists(nodes: list[Node], width: int, fill: list[float] | None) -> Features:
    rows = []
    for node in nodes:
        if not isinstance(node.features, list) or len(node.features) != width:
            raise _error(node, f"the model takes features as a list of {width:,} numbers.")
        rows.append(_numbers(node, node.features))
        if fill is None and np.isnan(rows[-1]).any():
            raise _error(node, "the model has no value to put in place of a missing feature.")
    return filled(np.stack(rows), fill)[0]


def _numbers(node: Node, values: list[Any]) -> np.ndarray:
    """With NaN for null."""
    for value in values:
        if value is not None and (not isinstance(value, int | float) or abs(value) > LARGEST):
            raise _error(node, f"'{str(value)[:60]}' is not a finite number.")
    return np.array(values, np.float32)


def _error(node: Node, problem: str) -> GspTuneError:
    return GspTuneError(f"Node '{node.id[:60]}': {problem}")
