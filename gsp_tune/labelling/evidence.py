"""Which columns speak for a class. A linear stand-in proposes them, and the model itself is asked.

A model may average forests, kernels and label spreading, so no gradient tells what it goes by. But
most of it is close to linear in the features of a node and of those around it.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch

from gsp_tune.data.feature_scaling import fit_weighting, idf
from gsp_tune.data.graph import Dataset, dense
from gsp_tune.data.subgraphs import graph_means
from gsp_tune.inference.predictor import Predictor
from gsp_tune.labelling.projected import Projected
from gsp_tune.models.runtime import CPU
from gsp_tune.views.data import RESTART, diffused, smoother_of

MOST_NAMED = 5
# A column is named only if it adds this share of what the strongest does.
LEAST_SHARE = 0.15
PROMINENT_PER_NAMED = 10
RIDGE = 1e-3
MOST_ROWS_FITTED = 20_000
LEAST_SCORE = 1e-6


class Evidence:
    """One model on one dataset."""

    def __init__(self, model: Predictor, data: Dataset) -> None:
        self._model, self._data = model, data
        self.scores = model.scores_of(data, np.arange(data.graph.n_items))
        """items × classes."""
        self.names = data.columns or [f"feature {i + 1}" for i in range(data.graph.n_features)]

    def proposed(
        self, items: np.ndarray, label: int, rivals: Sequence[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the columns that raise the class over its `rivals` for those items, best first.

        After them come all other columns, from the one that stands out most at and around the
        items. Those are the ones to compare with.
        """
        graph, axes = self._projected.data.graph, self._projected.axes
        share = np.bincount(items, minlength=graph.n_items).astype(np.float32) / len(items)
        if graph.offsets is not None:
            share = share @ graph_means(graph.offsets)
        smoothed = self._smoothed(share[:, None])[:, 0]  # Smoothing is symmetric.
        around = share @ self._projected.data.neighbour_shares
        # For each view, the mean of each column as these items see it.
        seen = np.stack([weights @ graph.features for weights in (share, smoothed, around)], 1)
        # A rival counts as far as the model takes these items for it.
        threats = self.scores[items][:, rivals].mean(0) + LEAST_SCORE
        contrast = self._slopes[:, label] - np.average(self._slopes[:, rivals], 1, threats)
        gains = (seen * (axes @ contrast.reshape(3, -1).T)).sum(1)
        return leading(gains), np.argsort(-abs(seen).sum(1), kind="stable")

    def scores_without(
        self, items: np.ndarray, columns: Sequence[Sequence[int]], groups: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns the model's scores once each item of group g has lost `columns[g]`.

        By default all items are in one group. A word or category is then absent, and any other
        column has its mean.
        """
        graph = self._data.graph
        groups = np.zeros(graph.n_items, int) if groups is None else groups
        if graph.offsets is not None:
            groups = np.repeat(groups, np.diff(graph.offsets))
        is_removed = np.zeros((len(columns), graph.n_features), np.float32)
        for row, removed in zip(is_removed, columns, strict=True):
            row[list(removed)] = 1
        mask = sp.csr_array(is_removed)[groups]
        features = graph.features - mask.multiply(graph.features) + mask * self._blank_values
        features = (
            dense(features) if isinstance(graph.features, np.ndarray) else sp.csr_array(features)
        )
        return self._model.scores_of(
            replace(self._data, graph=replace(graph, features=features)), items
        )

    @cached_property
    def _blank_values(self) -> np.ndarray:
        weighting = fit_weighting(self._data.graph.features, idf, flags=True)
        values = np.zeros(self._data.graph.n_features, np.float32)
        values[~weighting["counts"]] = weighting["mean"]
        return values

    @cached_property
    def _projected(self) -> Projected:
        return Projected.of(self._data.graph, text="words")

    def _smoothed(self, rows: np.ndarray) -> np.ndarray:
        data = self._projected.data
        return diffused(
            smoother_of(data.graph, CPU), torch.from_numpy(rows), RESTART, data.hops
        ).numpy()

    @cached_property
    def _slopes(self) -> np.ndarray:
        """The ridge regression of the log scores on the three views' axes, as axes × classes."""
        data = self._projected.data
        graph, own = data.graph, data.features.numpy()
        items = np.random.default_rng(0).permutation(graph.n_items)[:MOST_ROWS_FITTED]
        of_items = (
            sp.eye_array(graph.n_nodes, format="csr")
            if graph.offsets is None
            else graph_means(graph.offsets)
        )
        of_items = of_items[items]
        views = np.hstack(
            [of_items @ own, of_items @ self._smoothed(own), of_items @ data.neighbour_shares @ own]
        )
        views -= views.mean(0)
        scatter = views.T @ views
        ridge = (RIDGE * scatter.trace() / len(scatter) + 1e-12) * np.eye(len(scatter))
        return np.linalg.solve(
            scatter + ridge, views.T @ np.log(self.scores[items].clip(LEAST_SCORE))
        )


def leading(gains: np.ndarray) -> np.ndarray:
    """Returns the places of the gains that matter beside the largest, from that one down."""
    count = np.count_nonzero(gains > LEAST_SHARE * gains.max(initial=0))
    return np.argsort(-gains, kind="stable")[:count]


def to_name(ranking: np.ndarray, n_columns: int) -> list[int]:
    """Returns the first few, and leaves at least as many columns to compare them with."""
    return ranking[: min(MOST_NAMED, max(1, n_columns // 2))].tolist()


def as_many_others(by_prominence: np.ndarray, named: Sequence[int]) -> list[int]:
    """Returns as many columns as are named, spread evenly over the most prominent of the rest.

    Random ones would mostly be words that are not there, whose removal changes nothing.
    """
    rest = by_prominence[~np.isin(by_prominence, named)][: PROMINENT_PER_NAMED * len(named)]
    return rest[:: max(1, len(rest) // max(1, len(named)))][: len(named)].tolist()
