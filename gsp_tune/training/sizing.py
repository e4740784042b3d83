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
# A field of which only a few fit is bound by arithmetic, and gains too little.
CACHED_FLOATS, LEAST_ON_CPU = 1_700_000, 4
# What a pack may take where free memory is not known.
SPARE_BYTES = {"cpu": 2**28, "cuda": 2**34}
# The interpreter and its libraries; on a card, the context and its kernels.
IDLE_BYTES = 800 * 2**20
# How many arrays of nodes × width a pass over the graph holds at once.
ARRAYS_AT_ONCE = 5


def can_pack(config: Config) -> bool:
    """Whether trials like it can train as one batch. A user's backbone takes one at a time."""
    kind = config.method_class
    if config.baseline or is_plugin(config.values.get("backbone", "")):
        return False
    if config.views and not config.head_class.stackable:
        return False
    return kind.packable and not kind.needs_encoder()


def shape_of(values: Mapping[str, Any]) -> dict[str, Any]:
    """What the members of a pack have in common."""
    return {key: key in NUMBERS or value for key, value in values.items()}


def pack_room(
    config: Config,
    graph: Graph,
    splits: Splits,
    architecture: Architecture | None,
    device: str,
    free_bytes: int | None = None,
) -> int:
    """How many trials like this one to train at once, on a `device` of that type."""
    width, depth = (max(architecture.widths), architecture.depth) if architecture else (0, 0)
    pooled = bool(architecture) and (graph.task == "graph" or config.readout == "subgraph")
    rows = len(splits.train) * _most_rows(graph, splits, depth, pooled)
    activations = rows * (width or INPUT_WIDTH)
    trained = graph.n_features * INPUT_WIDTH if config.adapter == "learned" else 0
    if config.method_class.tunes_encoder:
        trained += depth * width**2
    weights = 4 * len(splits.train) * trained  # With their gradients and Adam's two moments.
    validated = CHUNK_ROWS if pooled else graph.n_nodes
    validation = ARRAYS_AT_ONCE * validated * max(width, INPUT_WIDTH)
    floats = 2 * weights + max(3 * depth * activations, validation)
    fitting = (free_bytes or SPARE_BYTES[device]) // (4 * floats)
    if device == "cpu":
        cached = CACHED_FLOATS // (activations + weights)
        fitting = min(fitting, cached if cached >= LEAST_ON_CPU else 1)
    return max(1, min(fitting, LARGEST[device]))


def most_job_bytes(inputs: Inputs, configs: Iterable[Config]) -> int:
    """Estimates the peak memory of a worker that pre-trains on or predicts their graphs."""
    sizes = set()
    for config in configs:
        architecture = inputs.architecture(config)
        width = max(architecture.widths) if architecture else 0
        for spec in (config.dataset, *(config.corpus if config.pretraining else ())):
            sizes.add((inputs.dataset(spec).graph, width))
    return max(_job_bytes(*size) for size in sizes)


def _job_bytes(graph: Graph, width: int) -> int:
    stored = sum(array.nbytes for array in graph.arrays().values())
    # Operators, their transposes and their copies as tensors.
    return IDLE_BYTES + 2 * stored + 4 * ARRAYS_AT_ONCE * graph.n_nodes * max(width, INPUT_WIDTH)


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
