"""One step of a user's own class on a toy graph, so that its mistakes show before Ray starts."""

import numpy as np

from gsp_tune.config.registry import explain, is_plugin
from gsp_tune.config.trial import Config
from gsp_tune.data.features import svd_projection
from gsp_tune.data.graph import Dataset, Graph, adjacency_of, symmetrised
from gsp_tune.data.splits import make_splits
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import INPUT_WIDTH, Architecture
from gsp_tune.models.field import Cutter
from gsp_tune.pretrain.loop import pretrain, untrained_encoder
from gsp_tune.training.learner import Problem, trained

NODES, CLASSES, GRAPH_SIZE = 60, 3, 5


def rehearse(config: Config, task: str) -> None:
    """Its own keys are at their defaults: a searched value that fails is one failed trial."""
    kept = {key: value for key, value in config.values.items() if key not in config.own}
    brief = {"epochs": 1, "pretrain.epochs": 1, "adapter": "learned", "pretrain.checkpoint": None}
    config, dataset = Config.of(kept | brief, config.sources), _toy(task)
    graph = dataset.graph
    projection = svd_projection(graph.features, INPUT_WIDTH)
    try:
        own_backbone = is_plugin(config.values.get("backbone", ""))
        encoder = untrained_encoder(Architecture.of(config), 0).bundle() if config.network else None
        if config.pretraining and (own_backbone or is_plugin(str(config.origin.objective))):
            pretrain(config, graph, projection)
        if own_backbone or is_plugin(config.method):
            splits = make_splits(dataset, 2, 2, 0)
            learner = trained(config, Problem(Cutter(graph), splits, encoder, projection))
            learner.validate()
            learner.prompt_arrays()
    except Exception as error:
        names = " with ".join(config.sources)
        raise GspTuneError(f"{names} fails on a small test graph. {explain(error)}") from error


def _toy(task: str) -> Dataset:
    nodes = np.arange(NODES)
    following = nodes - nodes % GRAPH_SIZE + (nodes + 1) % GRAPH_SIZE
    graph = Graph(
        np.random.default_rng(0).random((NODES, 8), np.float32),
        symmetrised(adjacency_of(nodes, following, NODES)),
        np.arange(0, NODES + 1, GRAPH_SIZE) if task == "graph" else None,
    )
    return Dataset("toy", graph, np.arange(graph.n_items) % CLASSES, list(map(str, range(CLASSES))))
