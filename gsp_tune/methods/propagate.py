"""A baseline with no encoder and no gradient: prototypes of smoothed features. Transductive."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.special import softmax

from gsp_tune.data.features import principal_axes, unit_rows
from gsp_tune.data.graph import Graph, symmetrised
from gsp_tune.data.summaries import graph_means, size_statistics, smoothed
from gsp_tune.data.weighting import counts_first, fit_weighting, plain_idf
from gsp_tune.methods.base import Method
from gsp_tune.methods.learner import Learner, Problem
from gsp_tune.methods.prototypes import SHARPNESS, refined
from gsp_tune.models.layers import GCN

COMPONENTS = 100
TRUST = 0.5
# In order of preference when validation cannot tell them apart, or there is none.
HOPS = (2, 10, 0)
REFINEMENTS = (0, 10)
SIZE_VIEW = -1
"""In place of a number of hops: a graph's log nodes, log edges and mean degree."""

Arrays = Mapping[str, np.ndarray]


class Propagate(Method):
    """No encoder and no training: nearest class prototype on smoothed features."""

    uses_encoder = False
    pretrained = False
    has_prompt = False


class PropagateLearner(Learner):
    """Chooses the view and the number of refinements on validation, once for all splits."""

    def __init__(self, problem: Problem, choice: tuple[int, int] | None = None) -> None:
        super().__init__(problem)
        graph = problem.reader.graph
        views = HOPS if graph.task == "node" else (*HOPS, SIZE_VIEW)
        choices = [choice] if choice else list(product(views, REFINEMENTS))
        if len(choices) > 1 and problem.splits.can_validate:
            choices.sort(key=self._error_with)
        self._use(choices[0])

    def _error_with(self, choice: tuple[int, int]) -> float:
        self._use(choice)
        return -float(np.mean(self.validate()[self.problem.metric]))

    def _use(self, choice: tuple[int, int]) -> None:
        self.choice, splits = choice, self.problem.splits
        self._z, self._encoding = _fitted_view(self.problem.reader.graph, choice[0])
        self._prototypes = [
            _prototypes(self._z, own, splits.labels[own], splits.n_classes, choice[1])
            for own in splits.train
        ]

    def train_until(self, epoch: int) -> None:
        """There is nothing to train."""

    def probabilities(self, items: np.ndarray) -> np.ndarray:
        return np.stack([_assign(self._z[items], prototypes) for prototypes in self._prototypes])

    def weights(self, split: int) -> dict[str, np.ndarray]:
        learned = {"prototypes": self._prototypes[split], "choice": np.array(self.choice)}
        return {**self._encoding, **learned}


def apply(weights: Arrays, graph: Graph) -> np.ndarray:
    """Class probabilities for every item of `graph`, from a split's `weights`."""
    raw = _view(graph, weights, int(weights["choice"][0]))
    return _assign(_placed(raw, weights), weights["prototypes"])


@lru_cache(maxsize=1)
def _fitted_view(graph: Graph, hops: int) -> tuple[np.ndarray, Arrays]:
    encoding = dict(_feature_encoding(graph))
    raw = _view(graph, encoding, hops)
    spread = raw.std(0) if hops == SIZE_VIEW else np.ones(raw.shape[1], np.float32)
    encoding |= {
        "view_mean": raw.mean(0),
        "view_scale": 1 / np.where(spread > 1e-6, spread, np.inf),
    }
    return _placed(raw, encoding), encoding


@lru_cache(maxsize=1)
def _feature_encoding(graph: Graph) -> Arrays:
    encoding = fit_weighting(graph.features, plain_idf)
    weighted = unit_rows(counts_first(graph.features, encoding))
    axes = principal_axes(weighted, COMPONENTS)
    return encoding | {"axes": axes, "centre": (weighted @ axes).mean(0)}


def _view(graph: Graph, encoding: Arrays, hops: int) -> np.ndarray:
    if hops == SIZE_VIEW:
        return size_statistics(graph)
    z = unit_rows(counts_first(graph.features, encoding)) @ encoding["axes"]
    z = unit_rows(z - encoding["centre"])
    (operator,) = GCN.operators(symmetrised(graph.adjacency))
    z = smoothed(operator, z, hops)
    return z if graph.offsets is None else graph_means(graph.offsets) @ z


def _placed(raw: np.ndarray, encoding: Arrays) -> np.ndarray:
    return unit_rows((raw - encoding["view_mean"]) * encoding["view_scale"])


def _prototypes(
    z: np.ndarray, shots: np.ndarray, labels: np.ndarray, n_classes: int, refinements: int
) -> np.ndarray:
    anchors = unit_rows(np.stack([z[shots[labels == c]].mean(0) for c in range(n_classes)]))
    return refined(z, SHARPNESS * anchors, TRUST, refinements) / SHARPNESS


def _assign(z: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    return softmax(SHARPNESS * (z @ prototypes.T), axis=1)
