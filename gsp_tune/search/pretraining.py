"""The first Tune run: each distinct encoder that is not in the cache."""

from collections.abc import Callable
from functools import partial

from gsp_tune.config import Config
from gsp_tune.errors import GspTuneError
from gsp_tune.search.events import Listener
from gsp_tune.search.inputs import Inputs, encoder_title
from gsp_tune.search.jobs import Jobs
from gsp_tune.search.runner import Task, run_tasks
from gsp_tune.search.trainables import Result, pretrain_encoder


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
    tasks = (Task(maker.pretrain(config), partial(ended, config)) for config in missing)
    run_tasks(pretrain_encoder, lambda: next(tasks, None), maker.cluster)
    if errors:
        raise GspTuneError("\n  ".join(["Pre-training failed:", *errors]))
