"""Which trials can share a pack, how many pay or fit, and how much memory a job takes."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from gsp_tune.config.registry import is_plugin
from gsp_tune.config.trial import Config
from gsp_tune.data.graph import Graph
from gsp_tune.data.splits import Splits
from gsp_tune.data.subgraphs import ego_nodes
from gsp_tune.models.encoder import INPUT_WIDTH, Architecture
from gsp_tune.models.field import CHUNK_ROWS
from gsp_tune.training.inputs import Inputs

NUMBERS = ("lr", "weight_decay", "lam", "nonzeros")
"""The keys in which the members of a pack may differ."""
LARGEST = {"cpu": 32, "cuda": 64}
# On a CPU a pack saves calls, which pays only while a layer's activations stay in the cache.
CACHED_FLOATS = 1_700_000
# What a pack may take where free memory is not known.
SPARE_BYTES = {"cpu": 2**28, "cuda": 2**34}
# The interpreter and its libraries; on a card, the context and its kernels.
IDLE_BYTES = 800 * 2**20
# How many arrays of nodes × width a pass over the graph holds at once.
ARRAYS_AT_ONCE = 5
# On smaller graphs a core takes about as long as a card's launches do. These are estimates.
LEAST_NODES_TO_TRAIN, LEAST_NODES_TO_SCORE = 1000, 20_000
FLOAT_BYTES = 4
# A value and an index, in the matrix and in its transpose. The indices have 32 bits.
FLOATS_PER_ENTRY, MOST_ENTRIES = 4, 2**31 - 1
USUAL_TEXT_WIDTH = 384


def can_pack(config: Config) -> bool:
    """Whether trials like it can train as one batch. A user's backbone takes one at a time."""
    method = config.method_class
    if config.baseline or is_plugin(config.values.get("backbone", "")):
        return False
    if config.views and not config.head_class.stackable:
        return False
    return method.packable and not method.needs_encoder()


def suits_a_card(config: Config, graph: Graph, n_members: int) -> bool:
    """Whether a job has enough work to pay for its copies to a card and its kernels' launches."""
    trains = bool(config.epochs) and not config.baseline
    least_nodes = LEAST_NODES_TO_TRAIN if trains else LEAST_NODES_TO_SCORE
    return n_members * graph.n_nodes >= least_nodes


def shape_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns what the members of a pack have in common. Of `NUMBERS`, that is only having them."""
    return {key: True if key in NUMBERS else value for key, value in values.items()}


def pack_room(
    config: Config,
    graph: Graph,
    splits: Splits,
    architecture: Architecture | None,
    device: str,
    free_bytes: int | None = None,
) -> int:
    """Returns how many trials like this one to train at once, on a `device` of that type."""
    width = max(architecture.widths) if architecture else 0
    depth = architecture.depth if architecture else 0
    pooled = bool(architecture) and (graph.task == "graph" or config.readout == "subgraph")
    n_splits = len(splits.train)

    # These count the floats that one trial holds.
    rows = n_splits * _most_rows(graph, splits, depth, pooled)
    activations = rows * (width or INPUT_WIDTH)
    parameters = graph.n_features * INPUT_WIDTH if config.adapter == "learned" else 0
    if config.method_class.tunes_encoder:
        parameters += depth * width**2
    weights = 4 * n_splits * parameters  # With their gradients and Adam's two moments.
    validated_rows = CHUNK_ROWS if pooled else graph.n_nodes
    validation = ARRAYS_AT_ONCE * validated_rows * max(width, INPUT_WIDTH)
    # Each member has its own copy of the sparse features and edges that those rows read.
    read = min(rows * (1 + graph.adjacency.nnz // graph.n_nodes), n_splits * graph.n_nodes)
    sparse_entries = 0 if isinstance(graph.features, np.ndarray) else graph.features.nnz
    entries = 1 + (sparse_entries + graph.adjacency.nnz) * max(read, rows) // graph.n_nodes
    peak = 2 * weights + max(3 * depth * activations, validation) + FLOATS_PER_ENTRY * entries

    room = (free_bytes or SPARE_BYTES[device]) // (FLOAT_BYTES * peak)
    room = min(room, MOST_ENTRIES // entries)
    if device == "cpu":
        room = min(room, CACHED_FLOATS // (activations + weights))
    return max(1, min(room, LARGEST[device]))


def most_job_bytes(inputs: Inputs, configs: Iterable[Config]) -> int:
    """Estimates the peak memory of a worker that pre-trains on or predicts their graphs."""
    sizes = set()
    for config in configs:
        architecture = inputs.architecture(config)
        width = max(architecture.widths) if architecture else 0
        for spec in (config.dataset, *(config.corpus if config.pretraining else ())):
            sizes.add((inputs.dataset(spec).graph, width, bool(config.views)))
    return max(_job_bytes(*size) for size in sizes)


def _job_bytes(graph: Graph, width: int, has_views: bool) -> int:
    stored = sum(array.nbytes for array in graph.arrays().values())
    if graph.texts:  # Its vectors become features, of which there is a copy for each `text`.
        stored += graph.n_nodes * USUAL_TEXT_WIDTH * FLOAT_BYTES
    one_pass = FLOAT_BYTES * ARRAYS_AT_ONCE * graph.n_nodes * max(width, INPUT_WIDTH)
    # Views, remembered for later trials, and each split's embedding take about as much again.
    passes = 2 if has_views else 1
    # The graph counts twice, to allow for its operators, their transposes and their tensors.
    return IDLE_BYTES + 2 * stored + passes * one_pass


@lru_cache(maxsize=16)
def _most_rows(graph: Graph, splits: Splits, depth: int, pooled: bool) -> int:
    """Returns the most rows that the first layer writes for any split."""

    def rows(items: np.ndarray) -> int:
        if pooled and graph.offsets is not None:
            return int(np.diff(graph.offsets)[items].sum())
        if pooled:
            return sum(len(ego_nodes(graph.adjacency, item, graph.ego)) for item in items)
        for _ in range(depth - 1):
            items = np.union1d(items, graph.adjacency[items].indices)
        return len(items)

    return max(map(rows, splits.train))
