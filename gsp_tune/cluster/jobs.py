"""Turns configurations into a job that any worker can run."""

from collections.abc import Mapping
from dataclasses import dataclass

from gsp_tune.cluster.messages import Job, Kind
from gsp_tune.cluster.tasks import Runner
from gsp_tune.config.settings import Search
from gsp_tune.config.trial import Config
from gsp_tune.training.inputs import Inputs
from gsp_tune.training.sizing import pack_room, suits_a_card

# Shares of `epochs` at which a trial may be pruned, by Optuna's step.
LAST_STEP = 9
RUNGS = {step: step / LAST_STEP for step in (1, 3)}
# Pre-training, testing and refitting see far more of the graph than a trial does.
LONG_JOB_FACTOR = 10
LEAST_LONG_TIMEOUT = 3600


@dataclass(frozen=True)
class Jobs:
    """Makes the jobs for one runner."""

    inputs: Inputs
    runner: Runner
    search: Search

    def job(self, kind: Kind, config: Config, keep_weights: bool = False) -> Job:
        """Makes a job of that kind for one configuration."""
        return self._job(kind, {0: config}, keep_weights)

    def trials(self, configs: Mapping[int, Config]) -> Job:
        """Makes the job of a pack, whose configurations are given by trial number."""
        return self._job("trial", configs, False)

    def room(self, config: Config) -> int:
        """How many trials like this one are worth sending as a pack."""
        inputs, device = self.inputs, "cuda" if self.runner.gpus else "cpu"
        if device == "cpu" and self.search.pruner != "none":
            return 1  # A pruned member goes on costing its share until its whole pack stops.
        on = inputs.graph(config), inputs.splits(config), inputs.architecture(config)
        return pack_room(config, *on, device)

    def _job(self, kind: Kind, configs: Mapping[int, Config], keep_weights: bool) -> Job:
        """Its inputs are shared once for all jobs that have them."""
        inputs, search, timeout = self.inputs, self.search, self.search.trial_timeout
        config, *_ = configs.values()
        if kind == "pretrain":
            parts = inputs.source(config)
        else:
            parts = inputs.parts(config) | {"graph": inputs.graph(config)}
        shared = {name: self.runner.share(v) for name, v in parts.items() if v is not None}
        rungs = {
            step: epoch for step, share in RUNGS.items() if (epoch := round(share * config.epochs))
        }
        if kind != "trial":
            timeout = max(LEAST_LONG_TIMEOUT, LONG_JOB_FACTOR * timeout)
        resources = self.runner.resources
        may_stay_on_a_core = resources.gpus == "auto" and kind != "pretrain"
        return Job(
            kind=kind,
            configs=dict(configs),
            shared=shared,
            timeout=timeout,
            resources=resources,
            metric=search.metric,
            rungs=rungs if search.pruner != "none" else {},
            keep_weights=keep_weights,
            gpus=self.runner.gpus,
            is_small=may_stay_on_a_core and not suits_a_card(config, parts["graph"], len(configs)),
        )
