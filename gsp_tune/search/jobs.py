"""Turns a configuration into a job that any worker of the cluster can run."""

from dataclasses import dataclass
from typing import Any, Literal

from gsp_tune.config import Config, Search
from gsp_tune.search.cluster import Cluster
from gsp_tune.search.inputs import Inputs
from gsp_tune.search.study import RUNGS
from gsp_tune.search.trainables import Job

# Pre-training, testing and refitting see far more of the graph than a trial does.
LONG_JOB_FACTOR = 10
LEAST_LONG_TIMEOUT = 3600


@dataclass(frozen=True)
class Jobs:
    inputs: Inputs
    cluster: Cluster
    search: Search

    def pretrain(self, config: Config) -> Job:
        graph, projection = self.inputs.source(config)
        shared = self._shared(graph=graph, projection=projection)
        return Job("pretrain", config, shared, self._long_timeout, self.cluster.threads)

    def trial(self, config: Config) -> Job:
        prunes = self.search.pruner != "none" and config.method_class.uses_encoder
        rungs = {step: round(share * config.epochs) for step, share in RUNGS.items() if prunes}
        rungs = {step: epoch for step, epoch in rungs.items() if epoch}
        shared, threads, search = self._problem(config), self.cluster.threads, self.search
        return Job("trial", config, shared, search.trial_timeout, threads, search.metric, rungs)

    def final(self, kind: Literal["evaluate", "refit"], config: Config, weights: bool) -> Job:
        shared, threads, metric = self._problem(config), self.cluster.threads, self.search.metric
        return Job(kind, config, shared, self._long_timeout, threads, metric, keep_weights=weights)

    @property
    def _long_timeout(self) -> float:
        return max(LEAST_LONG_TIMEOUT, LONG_JOB_FACTOR * self.search.trial_timeout)

    def _problem(self, config: Config) -> dict[str, Any]:
        return self._shared(
            graph=self.inputs.graph(config),
            splits=self.inputs.splits(config),
            encoder=self.inputs.encoder(config),
            projection=self.inputs.projection(config),
        )

    def _shared(self, **values: Any) -> dict[str, Any]:
        return {name: self.cluster.share(v) for name, v in values.items() if v is not None}
