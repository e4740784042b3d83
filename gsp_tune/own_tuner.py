"""A sweep's jobs as Ray Tune trainables, for a `Tuner` that the user builds.

An actor on the user's node plays the sweep's driver: it reads the data once, pre-trains each
encoder once, and hands out jobs that refer to them.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gsp_tune.cluster.messages import Job, Report
from gsp_tune.cluster.tasks import Task
from gsp_tune.cluster.work import do_job
from gsp_tune.cluster.worker import RayWorker
from gsp_tune.config.settings import Resources
from gsp_tune.config.space import Space
from gsp_tune.errors import GspTuneError
from gsp_tune.search.single import Singles, figures_of
from gsp_tune.tracking.store import locate
from gsp_tune.training.inputs import Inputs
from gsp_tune.workspace import Workspace


class _Sharing:
    """As much of a `Runner` as making a job takes. The user's `Tuner` runs it."""

    gpus, slots = 0.0, 1

    def __init__(self) -> None:
        self.resources = Resources()
        self._shared: dict[int, tuple[Any, Any]] = {}

    def for_space(self, space: Space) -> "_Sharing":
        self.resources = space.settings.resources
        return self

    def share(self, value: Any) -> Any:
        if id(value) not in self._shared:
            self._shared[id(value)] = value, ray.put(value)
        return self._shared[id(value)][1]

    def run(self, next_task: Callable[[], Task | None]) -> None:
        raise NotImplementedError("The user's Tuner runs these jobs.")


class _Supplier(Singles):
    def __init__(
        self,
        space: Any,
        overrides: Mapping[str, Any],
        workspace: Workspace,
        most_shots: int | None,
        folder: Path,
    ) -> None:
        os.chdir(folder)  # The space's relative paths start there.
        os.environ["GSP_TUNE_HOME"] = str(workspace.root)
        inputs = Inputs(workspace, most_shots, partial(locate, workspace=workspace))
        super().__init__(space, overrides, inputs, _Sharing().for_space)


@dataclass(frozen=True, eq=False)
class _Reporting(RayWorker):
    """Hands a job's reports to `on_report`, in place of a sweep's driver."""

    on_report: Callable[[Report], None]

    def send(self, report: Report) -> None:
        self.on_report(report)


def make_trainable(
    space: Any, overrides: Mapping[str, Any], most_shots: int | None, stage: str, n_reports: int
) -> Callable[[dict[str, Any]], None]:
    """Starts the actor, which lives as long as the function that is returned."""
    if not ray.is_initialized():
        raise GspTuneError("A trainable needs a running Ray. Call ray.init() first.")
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor: Any = ray.remote(_Supplier).options(num_cpus=0, scheduling_strategy=here)
    supplier = actor.remote(space, overrides, Workspace.from_environment(), most_shots, Path.cwd())

    def gsp_tune_trial(sampled: dict[str, Any]) -> None:
        job = ray.get(supplier.trial.remote(sampled, n_reports))
        do_job(job, _Reporting(partial(_report_trial, job)))

    def gsp_tune_pretraining(sampled: dict[str, Any]) -> None:
        job = ray.get(supplier.pretraining.remote(sampled))
        do_job(job, _Reporting(partial(_report_pretraining, job, supplier)))

    return gsp_tune_trial if stage == "trial" else gsp_tune_pretraining


def _report_trial(job: Job, report: Report) -> None:
    for result in report.results.values():
        tune.report(figures_of(result, job))


def _report_pretraining(job: Job, supplier: Any, report: Report) -> None:
    figures: dict[str, Any] = {}
    losses = report.curves.get(0, {}).get("loss")
    for result in report.results.values():
        if result.encoder is None:
            raise GspTuneError(result.outcome.error)
        losses = result.encoder.meta["losses"]
        figures["encoder"] = ray.get(supplier.keep.remote(job.configs[0], result))
    if losses:
        tune.report({"pretrain_loss": losses[-1], "epoch": len(losses)} | figures)
