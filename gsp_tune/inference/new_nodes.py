"""The features of a request's nodes, encoded as the model's own were."""

from typing import Any

import numpy as np

from gsp_tune.config.datasets import DatasetKeys
from gsp_tune.data.features import STRUCTURAL_COLUMNS
from gsp_tune.data.graph import Features
from gsp_tune.data.readers.column_encoders.base import Context
from gsp_tune.data.readers.feature_columns import encode_columns
from gsp_tune.data.readers.feature_files import encode_matrix, from_long_form
from gsp_tune.data.readers.for_language_model import joined
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.formats import cell_text
from gsp_tune.data.readers.tables import Table, folded, text_array
from gsp_tune.data.reading_log import Reading
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.request import Node, features_by_name
from gsp_tune.wording import listed

LARGEST = float(np.finfo(np.float32).max)


def features_of(
    nodes: list[Node], schema: dict[str, Any] | None, n_features: int, notes: list[str]
) -> Features | None:
    """nodes × features, or None if the model describes nodes by their degree.

    A sentence is added to `notes` for anything in the request that is not used.
    """
    recipe = schema["features"] if schema else {}
    if not features_by_name(schema):
        have_no_features = all(node.features is None for node in nodes)
        if have_no_features and not recipe and n_features == len(STRUCTURAL_COLUMNS):
            return None
        return _from_lists(nodes, n_features, recipe.get("fill"))
    rows = list(map(_by_name, nodes))
    if recipe["form"] == "long":
        return _from_pairs(nodes, recipe, notes)
    headers = [step["name"] for step in recipe["columns"]]
    if unused := sorted(set().union(*rows) - set(map(folded, headers))):
        notes.append(f"Left out, since the model does not use them: {listed(unused)}.")
    table = _table_of(nodes, rows, headers)
    context = Context(table, DatasetKeys(decimal="."), ForModel(schema), notes, fitting=False)
    return encode_columns(recipe["columns"], context, can_ignore=False).features


def texts_of(nodes: list[Node], headers: list[str]) -> np.ndarray:
    """Each node's values under those names, as the one string that a text model reads."""
    return joined(_table_of(nodes, list(map(_by_name, nodes)), headers), headers)


def _by_name(node: Node) -> dict[str, Any]:
    if not isinstance(node.features, dict | None):
        raise _error(node, "the model takes features by name, as {NAME: VALUE}.")
    row = {folded(str(name)): value for name, value in (node.features or {}).items()}
    if len(row) < len(node.features or {}):
        raise _error(node, "two of its features differ only in case or spacing. Keep one.")
    return row


def _table_of(nodes: list[Node], rows: list[dict[str, Any]], headers: list[str]) -> Table:
    cells = []
    for header in headers:
        name = folded(header)
        for node, row in zip(nodes, rows, strict=True):
            if name not in row:
                raise _error(node, f"the model needs '{header}'. If it is unknown, send null.")
        cells.append(text_array(cell_text(row[name]).strip() for row in rows))
    return Table("nodes", headers, cells)


def _from_pairs(nodes: list[Node], recipe: dict[str, Any], notes: list[str]) -> Features | None:
    """Encodes the nodes as a long-form table, which has a row for each node and feature."""
    node_of_row, names, values = [], [], []
    for position, node in enumerate(nodes):
        for name, value in (node.features or {}).items():
            node_of_row.append(position)
            names.append(str(name).strip())
            values.append(cell_text(int(value) if isinstance(value, bool) else value).strip())
    cells = [text_array(names), text_array(values)]
    table = Table("nodes", ["feature", "value"], cells, lambda row: node_of_row[row] + 1)
    rows, reading = np.array(node_of_row, int), Reading(notes=notes)
    return from_long_form(table, rows, [0, 1], len(nodes), ".", recipe, reading).features


def _from_lists(nodes: list[Node], width: int, fill: list[float] | None) -> Features | None:
    rows = []
    for node in nodes:
        if not isinstance(node.features, list) or len(node.features) != width:
            raise _error(node, f"the model takes features as a list of {width:,} numbers.")
        rows.append(_numbers(node, node.features))
        if fill is None and np.isnan(rows[-1]).any():
            raise _error(node, "the model has no value to put in place of a missing feature.")
    return encode_matrix(np.stack(rows), "nodes", fill).features


def _numbers(node: Node, values: list[Any]) -> np.ndarray:
    """The values as an array, with NaN for null. Raises at one that is no finite number."""
    for value in values:
        if value is not None and (not isinstance(value, int | float) or abs(value) > LARGEST):
            raise _error(node, f"'{str(value)[:60]}' is not a finite number.")
    return np.array(values, np.float32)


def _error(node: Node, problem: str) -> GspTuneError:
    return GspTuneError(f"Node '{node.id[:60]}': {problem}")
