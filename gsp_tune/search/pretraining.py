"""A sweep's first stage: pre-training each encoder of its plan that is not cached yet."""

import time
from collections.abc import Callable
from functools import partial

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.messages import Result
from gsp_tune.cluster.tasks import Task
from gsp_tune.config.trial import Config
from gsp_tune.errors import GspTuneError
from gsp_tune.record.events import Listener
from gsp_tune.training.inputs import Inputs, encoder_title


def pretrain_missing(
    configs: list[Config], inputs: Inputs, jobs: Callable[[], Jobs], display: Listener
) -> None:
    """Pre-trains the missing encoders, and stores them in the workspace's cache.

    `jobs` may start Ray, so it is called only if an encoder is missing.
    """
    errors = []
    starts: dict[str, float] = {}

    def progressed(config: Config, curves: dict[int, dict[str, list[float]]]) -> None:
        (curve,) = curves.values()
        key = inputs.encoder_key(config)
        meta = {"title": encoder_title(config), "started": starts.setdefault(key, time.time())}
        display.encoder_progressed(key, meta | {"losses": curve.get("loss", [])})

    def task(config: Config) -> Task:
        job = jobs().job("pretrain", config)
        return Task(job, partial(ended, config), on_progress=partial(progressed, config))

    def ended(config: Config, results: dict[int, Result]) -> None:
        (result,) = results.values()
        if result.encoder is None:
            errors.append(f"{encoder_title(config)}: {result.outcome.error}")
        else:
            inputs.store_encoder(config, result.encoder)
            display.encoder_ready(inputs.encoder_key(config))

    if missing := [config for config in configs if inputs.encoder(config) is None]:
        runner = jobs().runner
        display.stage("Pre-training", len(configs), len(configs) - len(missing))
        tasks = map(task, missing)
        runner.run(lambda: next(tasks, None))
    if errors:
        raise GspTuneError("\n  ".join(["Pre-training failed:", *errors]))
