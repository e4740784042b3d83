"""Datasets from named arrays: PyTorch Geometric's objects, and those that a file held."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from gsp_tune.config.datasets import NO_WEIGHT, DatasetKeys
from gsp_tune.data.graph import UNLABELLED, Dataset, Features, Folds, Graph, compact
from gsp_tune.data.readers import formats, weights
from gsp_tune.data.readers.feature_columns import by_degree, check_width
from gsp_tune.data.readers.for_model import ForModel
from gsp_tune.data.readers.labels import (
    MOST_CLASSES,
    UNSUPPORTED,
    not_classes,
    other_target,
    read_labels,
    under_split,
)
from gsp_tune.data.readers.leaks import KnownLabels, leak_in_matrix
from gsp_tune.data.readers.masks import masks_of, per_graph
from gsp_tune.data.readers.parts import (
    UNUSED,
    Given,
    beside_words,
    given_by,
    part_named,
    part_numbered,
    parts_of_masks,
    parts_of_words,
)
from gsp_tune.data.readers.tables import text_array
from gsp_tune.data.reading import LEFT_OUT, Reading, counted, listed
from gsp_tune.errors import GspTuneError, suggestion

KEYS = ("label", "split", "unlabelled", "weight", "categorical", "numeric")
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
    """One `Data` is a node task and several are a graph task. A negative or NaN `y` is unknown.

    A lone graph is a graph task if it has one label, or none and that is the `model`'s task.
    Of a `public` benchmark only `x`, `y` and the edges are read, and its masks are kept as `folds`.
    """
    whole = {k: v for k, v in getattr(source, "__dict__", {}).items() if part_named(k) is not None}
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
        fields, whole = [{key: own[key] for key in PUBLIC if key in own} for own in fields], {}
    return Arrays(name, fields, whole, keys or DatasetKeys(), {}, model or ForModel()).dataset(
        public
    )


def _array(value: Any) -> Any:
    """A tensor, dense or sparse, or a list, as NumPy's or SciPy's."""
    if not hasattr(value, "detach"):
        return value if sp.issparse(value) else np.asarray(value)
    value = value.detach().cpu()
    if str(value.layout) != "torch.strided":
        value = value.to_sparse_coo().coalesce()
        return sp.coo_array((_array(value.values()), value.indices().numpy()), value.shape)
    return (value.float() if value.is_floating_point() and value.itemsize < 4 else value).numpy()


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
        self._left = dict.fromkeys(key for own in graphs for key in own if key != "num_nodes")
        self._sizes = np.array([own["num_nodes"] for own in graphs])
        for key in filter(
            None, (keys.label, keys.split, None if keys.weight == NO_WEIGHT else keys.weight)
        ):
            if key not in self._left:
                raise GspTuneError(f"{name} has no '{key}'. {suggestion(key, self._left)}")

        # The keys that say what a column is can vouch for just these two arrays.
        for kind, array in (("numeric", "x"), ("categorical", keys.label or "y")):
            title = titles.get(array, array)
            if getattr(keys, kind) not in ([], [title]):
                raise GspTuneError(f"dataset.{kind} does not apply to arrays other than '{title}'.")

    def dataset(self, public: bool = False) -> Dataset:
        """A `public` benchmark is taken as it was published."""
        sizes, reading, model = self._sizes, self._reading, self._model
        task, weighted = model.task, model.weighted
        if not sizes.all():
            raise GspTuneError(f"Graph {sizes.argmin()} has no nodes. Remove it.")
        offsets = np.r_[0, np.cumsum(sizes)]
        edges = self._edges(offsets)
        weight = self._weights(edges, weighted)
        if drops_loops := weights.drops_loops(edges, weight, model):
            edges, weight = weights.without_loops(edges, weight, reading.notes)
        if weight is not None:
            reading.edges = len(weight) - weights.note_zeros(weight, reading)
        adjacency = weights.read_adjacency(edges, weight, offsets[-1], bool(weighted), reading)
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
            owner = np.repeat(np.arange(len(sizes)), sizes)
            items = owner if graph.task == "graph" else np.arange(graph.n_nodes)
            known, title = KnownLabels(labels, classes, parts, items), self._titles.get("x", "x")
            where = f"'{title}' of {self._name}"
            reading.objection = leak_in_matrix(features, columns, known, where, title)
        ids = self._names("node_names", "id", graph.n_nodes) if graph.task == "node" else None
        for key in self._left:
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
        """A lone graph's array of different names, of which there must be `count`."""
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
        found = [None if own.get(key) is None else _array(own[key]) for own in self._graphs]
        self._left.pop(key, None)
        if any(array is not None for array in found):
            self._reading.add(self._name, self._titles.get(key, key), role, "its name")
        return found

    def _edges(self, offsets: np.ndarray) -> np.ndarray:
        found = self._take("edge_index", "edges")
        for edges, size in zip(found, self._sizes, strict=True):
            if edges.dtype.kind not in "iu" and (edges.dtype.kind != "f" or (edges % 1).any()):
                raise GspTuneError("edge_index must hold whole numbers: the rows of the nodes.")
            if edges.size and not 0 <= edges.min() <= edges.max() < size:
                raise GspTuneError(f"edge_index names nodes outside 0 to {size - 1}.")
        return np.hstack([e.astype(np.int64) + n for e, n in zip(found, offsets, strict=False)])

    def _weights(self, edges: np.ndarray, weighted: bool | None) -> np.ndarray | None:
        named, counts = self._keys.weight, [np.shape(own["edge_index"])[1] for own in self._graphs]

        def are_weights(key: str) -> bool:
            if key.casefold() not in (*weights.NAMES, ENTRIES):
                return False
            # A bare `weight` may be the nodes' own.
            first = np.shape(self._graphs[0].get(key, 0))[:1]
            return key.casefold().startswith("edge") or first == (counts[0],)

        found = [named] if named and named != NO_WEIGHT else list(filter(are_weights, self._left))
        if named == NO_WEIGHT or weighted is False:
            why = "dataset.weight" if named == NO_WEIGHT else weights.NOT_FOR_THE_MODEL
            for key in found:
                del self._left[key]
                self._reading.add(self._name, self._titles.get(key, key), LEFT_OUT, why)
            return None
        if len(found) > 1:
            raise GspTuneError(f"{self._name} has several weights. Choose with dataset.weight.")
        if not found:
            return None
        title, arrays = self._titles.get(found[0], found[0]), self._take(found[0], "weight")
        arrays = [np.zeros(0) if own is None else own for own in arrays]
        for number, (own, count) in enumerate(zip(arrays, counts, strict=True)):
            if own.shape not in ((count,), (count, 1)) or own.dtype.kind not in "biuf":
                raise GspTuneError(
                    f"'{title}' of graph {number} has shape {own.shape}. Give a number for each of "
                    f"its {counted(count, 'edge')}, {weights.WITHOUT}"
                )

        def error(edge: int, problem: str) -> GspTuneError:
            ends = f"from node {edges[0, edge]} to {edges[1, edge]}"
            return GspTuneError(f"{self._name}, '{title}', edge {edge}: {ends}, {problem}")

        return weights.checked(np.concatenate([own.ravel() for own in arrays]), error)

    def _features(self) -> Features | None:
        found = self._take("x", "features")
        if all(x is None or 0 in x.shape for x in found):
            return None
        for number, (x, size) in enumerate(zip(found, self._sizes, strict=True)):
            shape = () if x is None else x.shape
            if (
                shape[:1] != (size,)
                or shape[1:] != found[0].shape[1:]
                or x.dtype.kind not in "biuf"
            ):
                raise GspTuneError(
                    f"x of graph {number} has shape {shape}. It needs a row of numbers for each of "
                    f"its {size} nodes, as wide as the first graph's."
                )
        if any(map(sp.issparse, found)):
            features = compact(sp.vstack([sp.coo_array(x) for x in found]))
        else:
            x = np.concatenate(found) if found[1:] else found[0]
            features = compact(x.reshape(len(x), -1).astype(np.float32, copy=False))
        check_width(self._name, features.shape[1])
        if not np.isfinite(features.data if sp.issparse(features) else features).all():
            raise GspTuneError(
                "x holds NaN or infinity. Replace them, for example by column means."
            )
        return features

    def _labels(self, given: list[Any], graph: Graph) -> tuple[np.ndarray, list[str]]:
        each, name = graph.n_items // len(given), self._keys.label or "y"
        wrong = GspTuneError(
            f"{name} must hold one class for each {graph.task}: a whole number or text. "
            f"{UNSUPPORTED}"
        )
        if any(
            y is not None and (y.size != each or max(y.shape, default=1) != each) for y in given
        ):
            raise wrong
        unlabelled, vouched = self._keys.unlabelled, bool(self._keys.categorical)
        if any(y is not None and y.dtype.kind in "OUS" for y in given):
            values = [
                v for y in given for v in ([None] * each if y is None else y.ravel().tolist())
            ]
            return read_labels(text_array(_texts(values)), unlabelled, name, vouched, self._reading)
        y = np.concatenate([np.full(each, np.nan) if y is None else y.ravel() for y in given])
        known = ~np.isnan(y := y.astype(float))
        if not np.isfinite(y[known]).all() or (y[known] % 1).any():
            raise wrong
        markers = [float(v) for v in unlabelled or () if re.fullmatch(r"-?\d+(\.0+)?", v)]
        known &= y >= 0 if unlabelled is None else ~np.isin(y, markers)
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

    def _splits(self, graph: Graph) -> Given:
        arrays, n_items = {}, graph.n_items
        for key, value in self._whole.items():
            if (part := part_named(key)) is not None:
                self._reading.add(self._name, key, "split", "its name")
                arrays[key] = part, masks_of(key, _array(value), n_items)
        for key in list(self._left):
            # No array is a feature by its name, so one that is numbered can only be a split.
            if (part := part_named(key)) is not None or (part := part_numbered(key)) is not None:
                found = self._take(key, "split")
                if graph.task == "graph":
                    arrays[key] = part, per_graph(key, found, False).astype(bool)[None]
                else:
                    arrays[key] = part, masks_of(key, found[0], n_items)
        if len(counts := {len(own) for _, own in arrays.values()} - {1}) > 1:
            sizes = ", ".join(f"'{key}' {len(own)}" for key, (_, own) in arrays.items())
            raise GspTuneError(f"The masks of {self._name} differ in their splits: {sizes}.")
        # A mask of one column, such as a common test set, belongs to every split.
        by_fold = [
            {key: (part, own[fold % len(own)]) for key, (part, own) in arrays.items()}
            for fold in range(max(counts, default=1))
        ]
        given = given_by(by_fold[0], self._name)
        if counts:
            every = [
                parts_of_masks(own, f"{self._name}, fold {i}") for i, own in enumerate(by_fold)
            ]
            given = Given(given.parts, np.stack(every))
        if (key := self._keys.split or "split") in self._left:
            found = self._take(key, "split")
            words = per_graph(key, found, "") if graph.task == "graph" else found[0].ravel()
            parts = parts_of_words(text_array(words.astype(str).tolist()))
            if len(parts) != n_items or (parts == UNUSED).any():
                raise GspTuneError(f"'{key}' must say train, val or test for each {graph.task}.")
            given = beside_words(given, by_fold[0], key, parts, self._name)
        return given
