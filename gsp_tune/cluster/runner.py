"""Runs an agenda of jobs as one Ray Tune experiment, on warm workers.

Tune only schedules: nothing that it stores is read again, so there is no `Tuner.restore`.
"""

import logging
import signal
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from gsp_tune.cluster.messages import Report, Result, halves
from gsp_tune.cluster.private_ray import keep_idle_workers, newest_pending_trial
from gsp_tune.cluster.tasks import Task
from gsp_tune.cluster.worker import run_in_worker
from gsp_tune.errors import GspTuneError
from gsp_tune.record.outcome import Outcome

if TYPE_CHECKING:
    from gsp_tune.cluster.connection import Cluster

# Workers wait whenever a stage's last job is running, and a new one takes seconds to start. Only a
# few are kept, so that a large cluster is given back as its sweep ends.
IDLE_WORKERS = 8


def run_tasks(next_task: Callable[[], Task | None], cluster: "Cluster") -> None:
    """Run tasks until `next_task` has none and none is in flight."""
    dispatcher = _Dispatcher(next_task, cluster)
    with (
        tempfile.TemporaryDirectory(prefix="gsp-tune-") as scratch,
        _quiet(),
        _stopping_on_signals(dispatcher),
    ):
        tune.Tuner(
            tune.with_resources(run_in_worker, partial(_placement, cluster.request)),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(dispatcher),
                scheduler=_Scheduler(dispatcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="run", storage_path=scratch, verbose=0, stop=_Stopper(dispatcher)
            ),
        ).fit()
    if dispatcher.failure:
        raise dispatcher.failure


def _placement(request: dict[str, float], config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([request | {"GPU": 0} if config["is_spare"] else request])


class _Dispatcher:
    """The state behind Tune's searcher, scheduler and stopper."""

    def __init__(self, next_task: Callable[[], Task | None], cluster: "Cluster") -> None:
        self._next_task, self._cluster = next_task, cluster
        self._in_flight: dict[str, Task | None] = {}
        self._on_spare_cores: set[str] = set()
        """Those in flight that have no card, beside workers that have one."""
        self._again: deque[Task] = deque()
        self._failed_starts = 0
        self.failure: BaseException | None = None

    def __reduce__(self) -> Any:
        # Tune pickles its searcher and stopper, for a restore that never happens.
        return tuple, ()

    def __deepcopy__(self, memo: Any) -> "_Dispatcher":
        return self

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        with self._guarded():
            n_spare = len(self._on_spare_cores)
            has_room = len(self._in_flight) - n_spare < self._cluster.slots
            has_spare = n_spare < self._cluster.spare_slots
            may_start = not self.failure and (has_room or has_spare)
            if may_start and (task := self._again.popleft() if self._again else self._next_task()):
                if is_spare := has_spare and task.job.is_small:
                    self._on_spare_cores.add(trial_id)
                if is_spare or has_room:
                    self._in_flight[trial_id] = task
                    return {"job": task.job, "is_spare": is_spare}
                self._again.appendleft(task)
        return None if self._in_flight else Searcher.FINISHED

    def reported(self, trial_id: str, report: Report) -> bool:
        """Whether the job is over."""
        task = self._in_flight.get(trial_id)
        if task is None:
            return True
        if report.starting:
            task.started, self._failed_starts = time.monotonic(), 0
        with self._guarded():
            if report.unusable_card:
                self._cluster.card_unusable(report.unusable_card)
            self._in_flight[trial_id] = left = task.after(report)
            return left is None
        return True

    def ended(self, trial_id: str) -> None:
        task = self._in_flight.pop(trial_id, None)
        self._on_spare_cores.discard(trial_id)
        if task is None or self.failure:
            return
        # It ended without a last report, so its worker is gone.
        started, task.started, members = task.started, None, task.job.configs
        if started is None:  # Only a job that had begun can be to blame.
            self._again.append(task)
            self._failed_starts += 1
            if self._failed_starts > 3 * self._cluster.slots + 3:
                self.failure = GspTuneError(
                    "Ray's workers die before they start a trial. Check that "
                    "`python -c 'import gsp_tune.cluster.worker'` works on every node."
                )
            return
        seconds = time.monotonic() - started
        timed_out = seconds >= task.job.timeout * 0.99
        if len(members) > 1:
            self._again += map(task.with_only, halves(members))
        elif not (timed_out or task.retried):
            self._again.append(replace(task, retried=True))
        else:
            error = "Its worker died twice: killed, out of memory, or crashed in native code."
            if timed_out:
                error = f"Timed out after {task.job.timeout:g} s. See search.trial_timeout."
            with self._guarded():
                task.on_end(dict.fromkeys(members, Result(Outcome(seconds=seconds, error=error))))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        # Tune would log the driver's own error as the trial's, and carry on.
        try:
            yield
        except Exception as error:
            self.failure = self.failure or error


class _Searcher(Searcher):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        return self._dispatcher.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._dispatcher.ended(trial_id)

    def get_state(self) -> dict[str, Any]:
        return {}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()


class _Scheduler(FIFOScheduler):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        super().__init__()
        self._dispatcher, self._is_first = dispatcher, True

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        if self._is_first and not trial.config["is_spare"]:
            keep_idle_workers(tune_controller, trial, IDLE_WORKERS)
            self._is_first = False

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        over = self._dispatcher.reported(trial.trial_id, result["parcel"].take())
        return TrialScheduler.STOP if over else TrialScheduler.CONTINUE

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        # A free worker goes to the newest trial. Given to the oldest, it would replace the worker
        # that is still starting for that trial, and short trials would never fill the cluster.
        return newest_pending_trial(tune_controller)


class _Stopper(tune.Stopper):
    def __init__(self, dispatcher: _Dispatcher) -> None:
        self._dispatcher = dispatcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._dispatcher.failure is not None


@contextmanager
def _stopping_on_signals(dispatcher: _Dispatcher) -> Iterator[None]:
    """Ctrl-C, SIGTERM and SIGHUP end the run between two steps of Tune's loop, which cleans up."""

    def stop(number: int, frame: Any) -> None:
        again, dispatcher.failure = dispatcher.failure, KeyboardInterrupt()
        if again:
            raise KeyboardInterrupt

    main = threading.current_thread() is threading.main_thread()
    numbers = [signal.SIGINT, signal.SIGTERM] if main else []
    if main and signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As under nohup.
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _quiet() -> Iterator[None]:
    """What Tune would log about a trial is in the trial's own record."""
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.train", "ray.air")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
