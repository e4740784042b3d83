"""A sweep's first stage: pre-training each encoder of its plan that is not cached yet."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.messages import Curves, Result
from gsp_tune.cluster.tasks import Task
from gsp_tune.config.trial import Config
from gsp_tune.errors import GspTuneError
from gsp_tune.record.events import Listener
from gsp_tune.training.inputs import Inputs, encoder_title


class Pretrainings:
    """Pre-trains the missing encoders of some configurations into the workspace's cache."""

    def __init__(self, configs: list[Config], inputs: Inputs, listener: Listener) -> None:
        self._inputs, self._listener, self._total = inputs, listener, len(configs)
        self._unstarted = deque(config for config in configs if inputs.encoder(config) is None)
        self._n_unfinished = len(self._unstarted)
        self._errors: list[str] = []
        self._starts: dict[str, float] = {}

    def run(self, jobs: Callable[[], Jobs], then: Callable[[], Task | None] = lambda: None) -> bool:
        """Returns whether anything was missing. Only then does it call `jobs`, which starts Ray.

        The same workers go on to the tasks that `then` gives, since new ones take seconds to start.
        """
        if not self._unstarted:
            return False
        maker = jobs()
        self._listener.stage("Pre-training", self._total, self._total - len(self._unstarted))

        def next_task() -> Task | None:
            if self._unstarted:
                config = self._unstarted.popleft()
                job, on_progress = maker.job("pretrain", config), partial(self._progressed, config)
                return Task(job, partial(self._ended, config), on_progress=on_progress)
            return None if self._n_unfinished or self._errors else then()

        maker.runner.run(next_task)
        if self._errors:
            raise GspTuneError("\n  ".join(["Pre-training failed:", *self._errors]))
        return True

    def _progressed(self, config: Config, curves: dict[int, Curves]) -> None:
        (curve,), key = curves.values(), self._inputs.encoder_key(config)
        started = self._starts.setdefault(key, time.time())
        meta = {"title": encoder_title(config), "started": started, "losses": curve.get("loss", [])}
        self._listener.encoder_progressed(key, meta)

    def _ended(self, config: Config, results: dict[int, Result]) -> None:
        (result,) = results.values()
        self._n_unfinished -= 1
        if result.encoder is None:
            self._errors.append(f"{encoder_title(config)}: {result.outcome.error}")
        else:
            self._inputs.store_encoder(config, result.encoder)
            self._listener.encoder_ready(self._inputs.encoder_key(config))
