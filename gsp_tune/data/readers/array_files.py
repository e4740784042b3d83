"""Datasets from files of named arrays: NumPy's `.npz` and MATLAB's `.mat`."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from gsp_tune.config.datasets import DatasetKeys
from gsp_tune.data.graph import UNLABELLED, Dataset, dense
from gsp_tune.data.readers import formats
from gsp_tune.data.readers.arrays import ENTRIES, Arrays, Fields
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.given_splits import part_named, part_numbered
from gsp_tune.data.readers.labels import UNSUPPORTED
from gsp_tune.data.readers.tables import first_true
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted

NPZ_NAMES = {
    "edge_index": ("edge_index", "edges", "edge_list", "adj", "adj_matrix", "adjacency"),
    "x": ("x", "node_features", "features", "node_feat", "feats", "attr", "attr_matrix"),
    "y": ("y", "node_labels", "labels", "label", "node_label", "target"),
}
# No list of edges is among them, since it may count its nodes from 0 or from 1.
MAT_NAMES = {
    "edge_index": ("network", "net", "a", "w", "adj", "adj_matrix", "adjacency"),
    "x": (*NPZ_NAMES["x"], "attributes", "attrb", "fea"),
    "y": (*NPZ_NAMES["y"], "group", "gnd"),
}


def from_file(path: Path, name: str, keys: DatasetKeys, model: ForModel) -> Dataset:
    """Reads a file whose arrays have the names in `NPZ_NAMES` or `MAT_NAMES`."""
    is_mat = formats.stem_and_suffix(path)[1] == ".mat"
    fields = _from_mat(path) if is_mat else _from_npz(path)
    titles = {}  # For each array that is renamed, the name that the user knows it by.
    for pyg_name, names in (MAT_NAMES if is_mat else NPZ_NAMES).items():
        if pyg_name == "y" and keys.label:
            continue
        candidates = [key for key in fields if key.casefold() in names]
        if len(candidates) > 1:
            raise GspTuneError(
                f"{path} has both '{candidates[0]}' and '{candidates[1]}'. Keep one."
            )
        if candidates:
            titles[pyg_name], fields[pyg_name] = candidates[0], fields.pop(candidates[0])
    if (edges := fields.get("edge_index")) is None:
        usual = "network, and make it an adjacency matrix" if is_mat else "edge_index or edges"
        raise GspTuneError(
            f"{path} has no array of edges, only {', '.join(fields)}. Call it {usual}."
        )
    title, symmetric = titles["edge_index"], False
    is_square = edges.shape == edges.shape[:1] * 2
    if is_square and (is_mat or title.casefold().startswith("adj")):
        ends = edges.nonzero()
        symmetric = not (edges != edges.T).sum()
        if len(ends[0]) and ((entries := edges[ends]) != 1).any():
            fields[ENTRIES], titles[ENTRIES] = entries, f"the entries of {title}"
        edges = np.stack(ends)
    elif is_mat or edges.ndim != 2 or 2 not in edges.shape:
        shape = "nodes × nodes" if is_mat else "edges × 2"
        raise GspTuneError(f"'{title}' in {path} has shape {edges.shape}. It must be {shape}.")
    elif edges.shape[0] != 2 or (edges.shape[1] == 2 and title != "edge_index"):
        edges = edges.T
    label, notes = keys.label or "y", list[str]()
    if fields.get(label) is not None:
        where = f"'{titles.get(label, label)}' in {path}"
        fields[label] = _class_of_each(fields[label], where, keys.several_labels == "drop", notes)
    sized = [fields.get("x"), fields.get(label)]
    if not model.old_rules:
        sized.append(fields.get("node_names"))
    sizes = [array.shape[0] for array in sized if array is not None and array.ndim]
    fields |= {"edge_index": edges, "num_nodes": sizes[0] if sizes else int(edges.max()) + 1}
    dataset = Arrays(name, [fields], {}, keys, titles, model).dataset()
    dataset.reading.notes += notes
    if symmetric:  # The matrix holds each edge twice.
        dataset.reading.edges = sp.triu(dataset.graph.adjacency).nnz
    return dataset


def _from_npz(path: Path) -> Fields:
    """The file's arrays. Those that end in `_data`, `_indices` and so on become a sparse matrix."""
    with formats.explaining_errors(path), np.load(path) as file:
        fields: Fields = {key: _loaded(file, key) for key in file}
        for stem in [key.removesuffix("indptr") for key in fields if key.endswith("indptr")]:
            parts = tuple(fields.pop(stem + part) for part in ("data", "indices", "indptr"))
            matrix = sp.csr_array(parts, shape=tuple(fields.pop(f"{stem}shape")))
            matrix.check_format(full_check=True)
            fields[stem.rstrip("_.")] = matrix
    return fields


def _loaded(file: Any, key: str) -> np.ndarray | None:
    try:
        return file[key]
    except ValueError:  # An array of objects is a pickle, which could run code.
        if part_named(key) is None and not any(key in names for names in NPZ_NAMES.values()):
            return None
        raise


def _from_mat(path: Path) -> Fields:
    with formats.explaining_errors(path, "In MATLAB, save it with the option -v7."):
        content = io.BytesIO(formats.content_of(path))
        variables = scipy.io.loadmat(content, squeeze_me=True, spmatrix=False)
    fields = {
        key: sp.csr_array(value) if sp.issparse(value) else np.asarray(value)
        for key, value in variables.items()
        if not key.startswith("__")
    }
    for key, value in fields.items():
        is_part = part_named(key) is not None or part_numbered(key) is not None
        if is_part and not np.isin(dense(value), (0, 1)).all():
            raise GspTuneError(
                f"'{key}' in {path} holds indices, which may count from 0 or from 1. Save it as a "
                "mask, with a logical value for each node."
            )
    return fields


def _class_of_each(labels: Any, where: str, drop_several: bool, notes: list[str]) -> np.ndarray:
    """Each node's class, also where `labels` is nodes × classes of zeros and ones."""
    labels = dense(labels)
    if labels.ndim != 2 or min(labels.shape) == 1 or not np.isin(labels, (0, 1)).all():
        return labels
    counts = labels.sum(axis=1)
    if (node := first_true(counts > 1)) is not None:
        if not drop_several:
            raise GspTuneError(
                f"{where} gives row {node + 1} several classes. {UNSUPPORTED} Keep one in each "
                "row, or take such rows as unlabelled: dataset.several_labels=drop"
            )
        notes.append(
            f"Taken as unlabelled: {counted((counts > 1).sum(), 'row')} of several classes."
        )
    return np.where(counts == 1, labels.argmax(axis=1), UNLABELLED)
