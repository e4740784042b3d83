"""A job with what the driver does about it, and what it takes to run such tasks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

from gsp_tune.cluster.messages import Curves, Job, Report, Result
from gsp_tune.config.settings import Resources
from gsp_tune.config.trial import Config


@dataclass
class Task:
    """A job, and what the driver does with its results. Each dictionary is keyed by member."""

    job: Job
    on_end: Callable[[dict[int, Result]], None]
    """Called exactly once for each member, unless the run is interrupted."""
    should_stop: Callable[[int, Result], bool] = lambda member, result: False
    """Asked at each rung. If it says so, that rung's result is the member's last."""
    on_progress: Callable[[dict[int, Curves]], None] = lambda curves: None
    """Called as members start, and then every few seconds, with their curves so far."""
    started: float | None = None
    retried: bool = False

    def with_only(self, members: dict[int, Config]) -> "Task":
        """Returns the same task for only some of its members."""
        return replace(self, job=replace(self.job, configs=members))

    def after(self, report: Report) -> "Task | None":
        """Acts on a worker's report. Returns the task of the members that are left, if any are."""
        members = self.job.configs
        if curves := {m: curve for m, curve in report.curves.items() if m in members}:
            self.on_progress(curves)
        ended = {
            member: result
            for member, result in report.results.items()
            if member in members and (result.step is None or self.should_stop(member, result))
        }
        if ended:
            self.on_end(ended)
        left = {member: config for member, config in members.items() if member not in ended}
        return self.with_only(left) if left else None


class Runner(Protocol):
    """Where jobs run: on a Ray cluster, or in this process."""

    resources: Resources
    gpus: float
    """How much of a GPU each job gets."""

    @property
    def slots(self) -> int:
        """How many jobs run at a time."""

    def share(self, value: Any) -> Any:
        """A reference by which a job's worker can fetch `value`."""

    def run(self, next_task: Callable[[], Task | None]) -> None:
        """Runs tasks until `next_task` has none and none is running."""
