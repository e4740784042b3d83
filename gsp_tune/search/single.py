"""Jobs for configurations that the caller picks one at a time, as under a `Tuner` of their own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gsp_tune.cluster.in_process import InProcess
from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.messages import Job, Result
from gsp_tune.cluster.tasks import Runner
from gsp_tune.config.keys import Mark
from gsp_tune.config.space import Space, load_space
from gsp_tune.config.spacefile import flattened, owner_of
from gsp_tune.config.trial import Config
from gsp_tune.config.trial_keys import marked
from gsp_tune.errors import GspTuneError
from gsp_tune.record.events import Listener
from gsp_tune.search.plan import Plan
from gsp_tune.search.pretraining import Pretrainings
from gsp_tune.training.inputs import Inputs


@dataclass(frozen=True, eq=False)
class Singles:
    """A space with its overrides, and the inputs that all its configurations share.

    It holds the test labels, as a sweep's driver does, and its jobs do not.
    """

    space: str | Path | Mapping[str, Any]
    overrides: Mapping[str, Any]
    inputs: Inputs
    runner_for: Callable[[Space], Runner]

    def trial(self, sampled: Mapping[str, Any], n_reports: int) -> Job:
        """Returns the trial, which reports so many times. Its encoder is pre-trained if need be."""
        space, config = self._configuration(sampled)
        if not self.inputs.splits(config).can_validate:
            raise GspTuneError("No label is left to validate on. Label two items of some class.")
        here = Jobs(self.inputs, InProcess(space.settings.resources), space.settings.search)
        Pretrainings([config] if config.pretraining else [], self.inputs, Listener()).run(
            lambda: here
        )
        epochs = np.unique(np.linspace(0, config.epochs, n_reports + 1).round().astype(int))
        return replace(
            self._jobs(space).trials({0: config}), rungs=dict(enumerate(epochs[1:-1].tolist(), 1))
        )

    def pretraining(self, sampled: Mapping[str, Any]) -> Job:
        """Returns the pre-training of the configuration's encoder."""
        space, config = self._configuration(sampled)
        if not config.pretraining:
            raise GspTuneError("This configuration has no encoder to pre-train.")
        return self._jobs(space).job("pretrain", config)

    def keep(self, config: Config, result: Result) -> str:
        """Puts a pre-training's encoder in the workspace's cache, and returns its path."""
        assert result.encoder
        self.inputs.store_encoder(config, result.encoder)
        return str(self.inputs.encoder_path(config))

    def _jobs(self, space: Space) -> Jobs:
        return Jobs(self.inputs, self.runner_for(space), space.settings.search)

    def _configuration(self, sampled: Mapping[str, Any]) -> tuple[Space, Config]:
        keys = {
            k: v.item() if isinstance(v, np.generic) else v for k, v in flattened(sampled).items()
        }
        if sealed := sorted(set(map(owner_of, keys)) & set(marked(Mark.SEALED))):
            raise GspTuneError(
                f"{sealed[0]} decides which labels are set aside for the test, so searching it "
                "would read sealed labels. Set it in the space, with a trainable for each value."
            )
        space = load_space(self.space, {**self.overrides, **keys})
        if keys:  # A sampler draws every key, also those that its other values switch off.
            space = replace(space, overridden=frozenset(["method"]))
        plan = Plan.of(space, self.inputs)
        if plan.cells[1:]:
            names = ", ".join(plan.cells[0].keys)
            raise GspTuneError(f"One trial cannot have each value of {names}. Set one value.")
        return space, plan.cells[0].default


def figures_of(result: Result, job: Job) -> dict[str, Any]:
    """Returns a trial's figures by their names in `trials.csv`. Raises if the trial has failed."""
    outcome, (config,) = result.outcome, job.configs.values()
    if outcome.error:
        raise GspTuneError(outcome.error)
    epoch = config.epochs if result.step is None else job.rungs[result.step]
    return outcome.measured | {
        "val_log_loss": outcome.log_loss,
        "epoch": epoch,
        "seconds": outcome.seconds,
    }
