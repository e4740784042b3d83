"""Datasets from named arrays: PyTorch Geometric's objects, and those that a file held."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from gsp_tune.config.datasets import NO_WEIGHT, DatasetKeys
from gsp_tune.data.graph import UNLABELLED, Dataset, Features, Folds, Graph, compact
from gsp_tune.data.readers import edge_weights, formats
from gsp_tune.data.readers.feature_columns import by_degree, check_width
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.given_splits import (
    UNUSED,
    GivenSplits,
    part_named,
    part_numbered,
    parts_of_masks,
    parts_of_words,
    splits_of_masks,
    with_split_column,
)
from gsp_tune.data.readers.labels import (
    MOST_CLASSES,
    UNSUPPORTED,
    not_classes,
    other_target,
    read_labels,
    under_split,
)
from gsp_tune.data.readers.leaks import KnownLabels, leak_in_matrix
from gsp_tune.data.readers.split_arrays import masks_of, value_per_graph
from gsp_tune.data.readers.tables import text_array
from gsp_tune.data.reading_log import LEFT_OUT, Reading
from gsp_tune.errors import GspTuneError, suggestion
from gsp_tune.wording import counted, listed

KEYS = ("label", "split", "unlabelled", "weight", "categorical", "numeric", "several_labels")
PUBLIC = ("edge_index", "x", "y", "num_nodes", "train_mask", "val_mask", "test_mask")
ENTRIES = "entries of the adjacency"
Fields = dict[str, Any]
"""One graph's arrays by name, with its `num_nodes`."""


def from_pyg(
    source: Any,
    name: str = "data",
    keys: DatasetKeys | None = None,
    model: ForModel | None = None,
    *,
    public: bool = False,
) -> Dataset:
    """A dataset from PyG's objects. A negative or NaN `y` means that the label is unknown.

    Several graphs are a graph task. One graph is a node task, unless it has just one label, or has
    none and the `model` classifies graphs. Of a `public` benchmark only `x`, `y` and the edges are
    read, and its masks are kept as `folds`.
    """
    attributes = getattr(source, "__dict__", {})
    whole = {key: value for key, value in attributes.items() if part_named(key) is not None}
    if hasattr(source, "get_idx_split"):  # The Open Graph Benchmark's.
        whole |= source.get_idx_split()
    source = source.to_data_list() if hasattr(source, "to_data_list") else source
    several = hasattr(source, "__getitem__") and not hasattr(source, "to_dict")
    graphs = list(source) if several else [source]
    if not graphs or any(getattr(graph, "edge_index", None) is None for graph in graphs):
        raise GspTuneError(
            f"This {type(source).__name__} is no dataset. Give a path, a mapping of tables, "
            "a networkx graph, a PyG Data with edge_index, or a list of such graphs."
        )
    for graph in graphs:
        if len(shape := np.shape(graph.edge_index)) != 2 or shape[0] != 2:
            raise GspTuneError(
                f"edge_index has shape {tuple(shape)}, and must be 2 × edges. If each row is an "
                "edge, transpose it."
            )
    fields = [graph.to_dict() | {"num_nodes": graph.num_nodes} for graph in graphs]
    if public:
        fields = [{key: graph[key] for key in PUBLIC if key in graph} for graph in fields]
        whole = {}
    arrays = Arrays(name, fields, whole, keys or DatasetKeys(), {}, model or ForModel())
    return arrays.dataset(public)


def _array(value: Any) -> Any:
    """A tensor or a list as a NumPy array, or as a SciPy array if it is sparse."""
    if not hasattr(value, "detach"):
        return value if sp.issparse(value) else np.asarray(value)
    value = value.detach().cpu()
    if str(value.layout) != "torch.strided":
        value = value.to_sparse_coo().coalesce()
        return sp.coo_array((_array(value.values()), value.indices().numpy()), value.shape)
    if value.is_floating_point() and value.itemsize < 4:  # NumPy has no bfloat16.
        value = value.float()
    return value.numpy()


def _texts(values: list[Any]) -> list[str]:
    texts = (value.decode() if isinstance(value, bytes) else value for value in values)
    return [formats.cell_text(text).strip() for text in texts]


class Arrays:
    """Gives each of one or several graphs' arrays its role."""

    def __init__(
        self,
        name: str,
        graphs: list[Fields],
        whole: Fields,
        keys: DatasetKeys,
        titles: Mapping[str, str],
        model: ForModel,
    ) -> None:
        """`whole` holds masks or indices over all items, and `titles` the user's own names."""
        keys.allow_only(KEYS, "arrays")
        self._name, self._graphs, self._whole, self._keys = name, graphs, whole, keys
        self._titles, self._model, self._reading = titles, model, Reading()
        self._free = dict.fromkeys(key for graph in graphs for key in graph if key != "num_nodes")
        """The names of the arrays that have no role yet, in their order."""
        self._sizes = np.array([graph["num_nodes"] for graph in graphs])
        weight = None if keys.weight == NO_WEIGHT else keys.weight
        for key in (keys.label, keys.split, weight):
            if key and key not in self._free:
                raise GspTuneError(f"{name} has no '{key}'. {suggestion(key, self._free)}")

        # The keys that say what a column is can vouch for just these two arrays.
        for kind, array in (("numeric", "x"), ("categorical", keys.label or "y")):
            title = titles.get(array, array)
            if getattr(keys, kind) not in ([], [title]):
                raise GspTuneError(f"dataset.{kind} does not apply to arrays other than '{title}'.")

    def dataset(self, public: bool = False) -> Dataset:
        """The dataset. A `public` benchmark is taken as published, and not checked for leaks."""
        sizes, reading, model = self._sizes, self._reading, self._model
        task, weighted = model.task, model.weighted
        if not sizes.all():
            raise GspTuneError(f"Graph {sizes.argmin()} has no nodes. Remove it.")
        offsets = np.r_[0, np.cumsum(sizes)]
        edges = self._edges(offsets)
        weight = self._weights(edges, weighted)
        if drops_loops := edge_weights.drops_loops(edges, weight, model):
            edges, weight = edge_weights.without_loops(edges, weight, reading.notes)
        if weight is not None:
            reading.edges = len(weight) - edge_weights.note_zeros(weight, reading)
        adjacency = edge_weights.read_adjacency(edges, weight, offsets[-1], bool(weighted), reading)
        features, column_names = self._features(), None
        has_features = features is not None
        if features is not None:
            columns = column_names = self._column_names(features.shape[1])
        else:
            features, columns = by_degree(adjacency, reading.notes)
        given = self._take(self._keys.label or "y", "label")
        if len(sizes) > 1 or (given[0] is not None and sizes[0] > 1):
            task = "graph" if len(sizes) > 1 or given[0].size == 1 else "node"
        graph = Graph(features, adjacency, offsets if task == "graph" else None)
        labels, classes = self._labels(given, graph)
        splits = self._splits(graph)
        parts, folds = splits.parts, splits.folds(labels, classes, Reading() if public else reading)
        if public and parts is not None:  # Without `fold`, a benchmark's splits are drawn.
            folds = folds or Folds(parts[None].astype(np.int8), labels, classes)
            parts = None
        labels, classes = under_split(labels, classes, parts, reading)
        if has_features and not (public or model.exists or self._keys.numeric or reading.objection):
            graph_of_node = np.repeat(np.arange(len(sizes)), sizes)
            items = graph_of_node if graph.task == "graph" else np.arange(graph.n_nodes)
            known = KnownLabels(labels, classes, parts, items)
            title = self._titles.get("x", "x")
            where = f"'{title}' of {self._name}"
            reading.objection = leak_in_matrix(features, columns, known, where, title)
        ids = self._names("node_names", "id", graph.n_nodes) if graph.task == "node" else None
        for key in self._free:
            if re.search(r"(?i)(?<![a-z])(test|split)(?![a-z])", key):
                raise GspTuneError(
                    f"'{key}' of {self._name} may be a split. Call it test_mask or test_idx, or "
                    "remove it, so that no test row is trained on."
                )
            why = "only features, edges, their weights, labels and masks are used"
            reading.add(self._name, self._titles.get(key, key), LEFT_OUT, why)
        schema = model.new_schema({}, {}, drops_loops=drops_loops, column_names=column_names)
        schema = None if public else schema
        return Dataset(
            self._name, graph, labels, classes, ids, columns, parts, schema, reading, folds
        )

    def _names(self, key: str, role: str, count: int | None) -> list[str] | None:
        """The names in that array, if a lone graph has it. They must be `count` different ones."""
        if self._model.old_rules or self._graphs[1:] or self._graphs[0].get(key) is None:
            return None
        names = _texts(self._take(key, role)[0].ravel().tolist())
        if len(set(names) - {""}) < len(names) or count not in (None, len(names)):
            needed = "" if count is None else f", and needs {count:,}"
            raise GspTuneError(
                f"'{key}' of {self._name} has {len(set(names) - {''}):,} different names in "
                f"{len(names):,} places{needed}. Give each its own, or remove the array."
            )
        return names

    def _column_names(self, width: int) -> list[str] | None:
        names = self._names("attr_names", "names of the features", width)
        if names and (fitted_on := self._model.recorded("column_names")) not in (None, names):
            raise GspTuneError(
                f"The attr_names of {self._name} are not the model's, which start with "
                f"{listed(fitted_on)}. Give the same features, in the same order."
            )
        return names

    def _take(self, key: str, role: str) -> list[Any]:
        """Each graph's array of that name, or None."""
        arrays = [None if graph.get(key) is None else _array(graph[key]) for graph in self._graphs]
        self._free.pop(key, None)
        if any(array is not None for array in arrays):
            self._reading.add(self._name, self._titles.get(key, key), role, "its name")
        return arrays

    def _edges(self, offsets: np.ndarray) -> np.ndarray:
        """2 × edges, with the nodes numbered through all graphs."""
        arrays = self._take("edge_index", "edges")
        for edges, size in zip(arrays, self._sizes, strict=True):
            if edges.dtype.kind not in "iu" and (edges.dtype.kind != "f" or (edges % 1).any()):
                raise GspTuneError("edge_index must hold whole numbers: the rows of the nodes.")
            if edges.size and not 0 <= edges.min() <= edges.max() < size:
                raise GspTuneError(f"edge_index names nodes outside 0 to {size - 1}.")
        pairs = zip(arrays, offsets[:-1], strict=True)
        return np.hstack([edges.astype(np.int64) + offset for edges, offset in pairs])

    def _weights(self, edges: np.ndarray, weighted: bool | None) -> np.ndarray | None:
        """Each edge's weight; None if there are none, or the user or the model wants none."""
        named = self._keys.weight
        counts = [np.shape(graph["edge_index"])[1] for graph in self._graphs]

        def are_weights(key: str) -> bool:
            if key.casefold() not in (*edge_weights.NAMES, ENTRIES):
                return False
            # An array that is called just `weight` may belong to the nodes.
            length = np.shape(self._graphs[0].get(key, 0))[:1]
            return key.casefold().startswith("edge") or length == (counts[0],)

        if named and named != NO_WEIGHT:
            candidates = [named]
        else:
            candidates = list(filter(are_weights, self._free))
        if named == NO_WEIGHT or weighted is False:
            why = "dataset.weight" if named == NO_WEIGHT else edge_weights.NOT_FOR_THE_MODEL
            for key in candidates:
                del self._free[key]
                self._reading.add(self._name, self._titles.get(key, key), LEFT_OUT, why)
            return None
        if len(candidates) > 1:
            raise GspTuneError(f"{self._name} has several weights. Choose with dataset.weight.")
        if not candidates:
            return None
        key = candidates[0]
        title = self._titles.get(key, key)
        arrays = [np.zeros(0) if array is None else array for array in self._take(key, "weight")]
        for number, (array, count) in enumerate(zip(arrays, counts, strict=True)):
            if array.shape not in ((count,), (count, 1)) or array.dtype.kind not in "biuf":
                raise GspTuneError(
                    f"'{title}' of graph {number} has shape {array.shape}. Give a number for each "
                    f"of its {counted(count, 'edge')}, {edge_weights.WITHOUT}"
                )

        def error(edge: int, problem: str) -> GspTuneError:
            ends = f"from node {edges[0, edge]} to {edges[1, edge]}"
            return GspTuneError(f"{self._name}, '{title}', edge {edge}: {ends}, {problem}")

        return edge_weights.checked(np.concatenate([array.ravel() for array in arrays]), error)

    def _features(self) -> Features | None:
        by_graph = self._take("x", "features")
        if all(x is None or 0 in x.shape for x in by_graph):
            return None
        for number, (x, size) in enumerate(zip(by_graph, self._sizes, strict=True)):
            shape = () if x is None else x.shape
            if (
                shape[:1] != (size,)
                or shape[1:] != by_graph[0].shape[1:]
                or x.dtype.kind not in "biuf"
            ):
                raise GspTuneError(
                    f"x of graph {number} has shape {shape}. It needs a row of numbers for each of "
                    f"its {size} nodes, as wide as the first graph's."
                )
        if any(map(sp.issparse, by_graph)):
            features = compact(sp.vstack([sp.coo_array(x) for x in by_graph]))
        else:
            x = np.concatenate(by_graph) if by_graph[1:] else by_graph[0]
            features = compact(x.reshape(len(x), -1).astype(np.float32, copy=False))
        check_width(self._name, features.shape[1])
        if not np.isfinite(features.data if sp.issparse(features) else features).all():
            raise GspTuneError(
                "x holds NaN or infinity. Replace them, for example by column means."
            )
        return features

    def _labels(self, given: list[Any], graph: Graph) -> tuple[np.ndarray, list[str]]:
        n_per_graph, name = graph.n_items // len(given), self._keys.label or "y"
        not_one_class = GspTuneError(
            f"{name} must hold one class for each {graph.task}: a whole number or text. "
            f"{UNSUPPORTED}"
        )
        if any(
            y is not None and (y.size != n_per_graph or max(y.shape, default=1) != n_per_graph)
            for y in given
        ):
            raise not_one_class
        unlabelled, vouched = self._keys.unlabelled, bool(self._keys.categorical)
        if any(y is not None and y.dtype.kind in "OUS" for y in given):
            values = [
                v
                for y in given
                for v in ([None] * n_per_graph if y is None else y.ravel().tolist())
            ]
            return read_labels(text_array(_texts(values)), unlabelled, name, vouched, self._reading)
        y = np.concatenate(
            [np.full(n_per_graph, np.nan) if y is None else y.ravel() for y in given]
        )
        y = y.astype(float)
        known = ~np.isnan(y)
        if not np.isfinite(y[known]).all() or (y[known] % 1).any():
            raise not_one_class
        if unlabelled is None:
            known &= y >= 0
        else:
            markers = [float(text) for text in unlabelled if re.fullmatch(r"-?\d+(\.0+)?", text)]
            known &= ~np.isin(y, markers)
        classes, index = np.unique(y[known], return_inverse=True)
        class_names = self._class_names(list(map(int, classes)))
        if len(classes) > min(MOST_CLASSES, max(3, len(y) / 2)):
            self._reading.objection = not_classes(name, len(classes), len(y))
        elif not vouched:
            self._reading.objection = other_target(class_names, len(index), name)
        labels = np.full(len(y), UNLABELLED)
        labels[known] = index
        return labels, class_names

    def _class_names(self, numbers: list[int]) -> list[str]:
        if (names := self._names("class_names", "names of the classes", None)) is None:
            return list(map(str, numbers))
        if unnamed := [number for number in numbers if not 0 <= number < len(names)]:
            raise GspTuneError(
                f"{self._name} has {len(names):,} class_names, and so none for the label "
                f"{unnamed[0]}. Number the labels from 0, in the order of the names."
            )
        return [names[number] for number in numbers]

    def _splits(self, graph: Graph) -> GivenSplits:
        arrays, n_items = {}, graph.n_items
        for key, value in self._whole.items():
            if (part := part_named(key)) is not None:
                self._reading.add(self._name, key, "split", "its name")
                arrays[key] = part, masks_of(key, _array(value), n_items)
        for key in list(self._free):
            # No array is a feature by its name, so one that is numbered can only be a split.
            if (part := part_named(key)) is not None or (part := part_numbered(key)) is not None:
                by_graph = self._take(key, "split")
                if graph.task == "graph":
                    arrays[key] = part, value_per_graph(key, by_graph, False).astype(bool)[None]
                else:
                    arrays[key] = part, masks_of(key, by_graph[0], n_items)
        counts = {len(masks) for _, masks in arrays.values()} - {1}
        if len(counts) > 1:
            sizes = ", ".join(f"'{key}' {len(masks)}" for key, (_, masks) in arrays.items())
            raise GspTuneError(f"The masks of {self._name} differ in their splits: {sizes}.")
        # A mask of one column, such as a common test set, belongs to every split.
        by_fold = [
            {key: (part, masks[fold % len(masks)]) for key, (part, masks) in arrays.items()}
            for fold in range(max(counts, default=1))
        ]
        given = splits_of_masks(by_fold[0], self._name)
        if counts:
            parts_by_fold = [
                parts_of_masks(masks, f"{self._name}, fold {fold}")
                for fold, masks in enumerate(by_fold)
            ]
            given = GivenSplits(given.parts, np.stack(parts_by_fold))
        if (key := self._keys.split or "split") in self._free:
            by_graph = self._take(key, "split")
            words = (
                value_per_graph(key, by_graph, "") if graph.task == "graph" else by_graph[0].ravel()
            )
            parts = parts_of_words(text_array(words.astype(str).tolist()))
            if len(parts) != n_items or (parts == UNUSED).any():
                raise GspTuneError(f"'{key}' must say train, val or test for each {graph.task}.")
            given = with_split_column(given, by_fold[0], key, parts, self._name)
        return given
