"""One step of a user's own classes on a toy graph, so that mistakes show before Ray starts."""

import numpy as np

from gsp_tune.config.registry import explain, is_plugin
from gsp_tune.config.trial import Config
from gsp_tune.data.features import Preprocessing, svd_projection
from gsp_tune.data.graph import Dataset, Graph, adjacency_of
from gsp_tune.data.splits import make_splits
from gsp_tune.errors import GspTuneError
from gsp_tune.models.encoder import INPUT_WIDTH, Architecture, load_weights
from gsp_tune.models.field import Cutter
from gsp_tune.pretrain.loop import pretrain, untrained_encoder
from gsp_tune.pretrain.supervised import SourceLabels
from gsp_tune.training.learner import Learner, Problem, trained
from gsp_tune.training.model import Model
from gsp_tune.training.scoring import Scorer

NODES, CLASSES, GRAPH_SIZE = 60, 3, 5
NOT_STORED = (
    "Once it is stored and loaded, it predicts otherwise. Keep all that fit learns in parameters, "
    "or in buffers made with register_buffer, since nothing else is stored."
)


def rehearse(config: Config, task: str) -> None:
    """Raises if they fail with their own keys at the defaults. Other values can fail a trial."""
    core_keys = {key: value for key, value in config.values.items() if key not in config.own}
    brief = {"epochs": 1, "pretrain.epochs": 1, "adapter": "learned", "pretrain.checkpoint": None}
    config, dataset = Config.of(core_keys | brief, config.sources), _toy(task)
    graph = Preprocessing("raw", undirected=True)(dataset.graph)
    projection = svd_projection(graph.features, INPUT_WIDTH)
    objective = str(config.origin.objective)
    try:
        encoder = untrained_encoder(Architecture.of(config), 0).bundle() if config.network else None
        has_own_backbone = is_plugin(config.values.get("backbone", ""))
        if config.pretraining and (has_own_backbone or is_plugin(objective)):
            labels = SourceLabels((dataset.labels,), dataset.classes)
            pretrain(config, graph, projection, labels=labels if config.is_supervised else None)
        if config.sources.keys() - {objective}:
            splits = make_splits(dataset, 2, 2, 0)
            learner = trained(config, Problem(Cutter(graph), splits, encoder, projection))
            learner.validate()
            learner.prompt_arrays()
            if config.views and is_plugin(config.views.head):
                _require_stored_whole(learner)
    except Exception as error:
        names = " with ".join(config.sources)
        raise GspTuneError(f"{names} fails on a small test graph. {explain(error)}") from error


def _require_stored_whole(learner: Learner) -> None:
    """A head that keeps what it learns elsewhere would validate well, and then fail to predict."""
    config, problem = learner.config, learner.problem
    graph, encoder = problem.cutter.graph, learner.models[0].encoder
    (loaded,) = Model.for_splits(1, config, graph, encoder, problem.projection, CLASSES)
    load_weights(loaded, learner.weights(0))
    items = np.arange(graph.n_items)
    try:
        again = Scorer(config, [loaded], problem.cutter).probabilities(items)
    except Exception as error:
        raise GspTuneError(f"{NOT_STORED} ({explain(error)})") from error
    if not np.allclose(again[0, 0], learner.scorer.probabilities(items)[0, 0], atol=1e-4):
        raise GspTuneError(NOT_STORED)


def _toy(task: str) -> Dataset:
    """Returns rings of five nodes with random features, as one graph or as a set."""
    nodes = np.arange(NODES)
    following = nodes - nodes % GRAPH_SIZE + (nodes + 1) % GRAPH_SIZE
    graph = Graph(
        np.random.default_rng(0).random((NODES, 8), np.float32),
        adjacency_of(nodes, following, NODES),
        np.arange(0, NODES + 1, GRAPH_SIZE) if task == "graph" else None,
    )
    return Dataset("toy", graph, np.arange(graph.n_items) % CLASSES, list(map(str, range(CLASSES))))
