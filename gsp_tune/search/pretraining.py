"""The first Tune run: each distinct encoder that is not in the cache."""

from collections.abc import Callable
from functools import partial

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.runner import Task, run_tasks
from gsp_tune.cluster.trainables import Result, pretrain_encoder
from gsp_tune.config.trial import Config
from gsp_tune.errors import GspTuneError
from gsp_tune.record.events import Listener
from gsp_tune.training.inputs import Inputs, encoder_title


def pretrain_missing(
    configs: list[Config], inputs: Inputs, jobs: Callable[[], Jobs], listener: Listener
) -> None:
    """`jobs` starts Ray, so it is called only if there is something to train."""
    missing = [config for config in configs if inputs.encoder(config) is None]
    if not missing:
        return
    errors = []

    def ended(config: Config, result: Result) -> None:
        if result.encoder is None:
            errors.append(f"{encoder_title(config)}: {result.outcome.error}")
            return
        inputs.store_encoder(config, result.encoder)
        listener.encoder_ready(inputs.encoder_key(config))

    maker = jobs()
    listener.stage("Pre-training", len(configs), len(configs) - len(missing))
    tasks = (Task(maker.job("pretrain", config), partial(ended, config)) for config in missing)
    run_tasks(pretrain_encoder, lambda: next(tasks, None), maker.cluster)
    if errors:
        raise GspTuneError("\n  ".join(["Pre-training failed:", *errors]))
