"""The two Ray Tune trainables. All that they need comes in a job, and all that they make goes back
in a report: a worker has no use for a shared disk, a dataset or MLflow."""

import faulthandler
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import ray
import torch
from ray import tune

from gsp_tune.config.registry import explain
from gsp_tune.config.trial import Config
from gsp_tune.models.field import Cutter
from gsp_tune.models.runtime import computing
from gsp_tune.pretrain.loop import pretrain
from gsp_tune.record.outcome import Outcome
from gsp_tune.storage import Bundle, prefixed
from gsp_tune.training.learner import Learner, Problem, best_preset, trained

Kind = Literal["pretrain", "trial", "evaluate", "refit"]


@dataclass(frozen=True, repr=False)
class Job:
    """What a worker is sent."""

    kind: Kind
    config: Config
    shared: dict[str, Any]
    """References into Ray's object store: `graph`, `splits`, `encoder` and `projection`."""
    timeout: float
    threads: int
    metric: str
    rungs: dict[int, int]
    """The epochs at which to report, by Optuna's step."""
    keep_weights: bool


@dataclass(frozen=True, repr=False)
class Result:
    """What a worker sends back."""

    outcome: Outcome
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    encoder: Bundle | None = None
    step: int | None = None
    """The rung that it was measured at; None when the job is done."""


class Parcel:
    """Tune keeps every trial's last report for good. The driver empties this, so it stays small."""

    def __init__(self, result: Result | None) -> None:
        self._result = result

    def take(self) -> Result | None:
        """The result, once."""
        result, self._result = self._result, None
        return result


def pretrain_encoder(tune_config: dict[str, Any]) -> None:
    """Trains one encoder."""

    def work(job: Job, device: torch.device) -> Result:
        graph, projection = (ray.get(job.shared[name]) for name in ("graph", "projection"))
        return Result(Outcome(), encoder=pretrain(job.config, graph, projection, device))

    _run(tune_config["job"], work)


def tune_prompt(tune_config: dict[str, Any]) -> None:
    """Trains one configuration on all its splits: as a trial, for the test, or to keep."""
    _run(tune_config["job"], _tune)


def _run(job: Job, work: Callable[[Job, torch.device], Result]) -> None:
    # Tells the driver when the clock starts, so that it can tell a timeout from a lost worker.
    tune.report({"parcel": Parcel(None)})
    started = time.perf_counter()
    device = torch.device("cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu")
    # This watchdog needs no GIL, so it also ends a hang inside native code.
    faulthandler.dump_traceback_later(job.timeout, exit=True, file=sys.__stderr__ or 2)
    try:
        with computing(job.threads):
            result = work(job, device)
    except Exception as error:  # Left to Tune, it would cost the warm worker too.
        result = Result(Outcome(error=explain(error)))
    finally:
        faulthandler.cancel_dump_traceback_later()
    node = ray.get_runtime_context().get_node_id()[:8]
    seconds = time.perf_counter() - started
    outcome = replace(result.outcome, seconds=seconds, device=device.type, node=node)
    tune.report({"parcel": Parcel(replace(result, outcome=outcome))})


def _tune(job: Job, device: torch.device) -> Result:
    others = {name: ray.get(ref) for name, ref in job.shared.items() if name != "graph"}
    problem = Problem(_cutter(job.shared["graph"]), device=device, metric=job.metric, **others)
    if _last_trial and not (job.kind == "evaluate" and _same_training(_last_trial[0][0], job)):
        _last_trial.clear()
    if job.kind == "refit":
        learner = trained(job.config, problem, on_all=True)
        return Result(Outcome(sparsity=learner.sparsity()), learner.weights(0))
    if job.kind == "evaluate":
        return _evaluate(job, problem)
    started = time.perf_counter()
    learner = Learner(best_preset(job.config, problem), problem)
    for step, epoch in job.rungs.items():
        so_far = replace(
            _measure(learner.train_until(epoch)), seconds=time.perf_counter() - started
        )
        tune.report({"parcel": Parcel(Result(so_far, step=step))})
    learner.train_until(job.config.epochs)
    _last_trial.append((job, learner, _measure(learner)))
    return Result(_last_trial[0][2])


# A cell with one trial is evaluated right after it, mostly by the same worker.
_last_trial: list[tuple[Job, Learner, Outcome]] = []


def _same_training(first: Job, second: Job) -> bool:
    return first.config == second.config and first.shared == second.shared


def _evaluate(job: Job, problem: Problem) -> Result:
    if _last_trial:
        _, learner, outcome = _last_trial.pop()
    else:
        learner = trained(job.config, problem)
        outcome = _measure(learner)
    splits, arrays = problem.splits, learner.prompt_arrays()
    if len(splits.test):
        arrays["predictions"] = learner.probabilities(splits.test).argmax(-1).astype(np.int32)
    for split in range(len(splits.train) if job.keep_weights else 0):
        arrays |= prefixed(f"split{split}.", learner.weights(split))
    return Result(outcome, arrays)


def _measure(learner: Learner) -> Outcome:
    scores, metric = learner.validate(), learner.problem.metric
    return Outcome.of(scores, metric, sparsity=learner.sparsity(), curves=learner.curves)


@lru_cache(maxsize=4)
def _cutter(graph: Any) -> Cutter:
    return Cutter(ray.get(graph))
