"""What each kind of job computes. It is the same on a Ray worker and in the caller's process."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from gsp_tune.cluster.messages import HELD_OUT, Job, Result
from gsp_tune.cluster.shift import Host, Shift, run_job
from gsp_tune.metrics import overlap_of, sparsity_of
from gsp_tune.models.encoder import Architecture
from gsp_tune.models.field import Cutter
from gsp_tune.models.runtime import CPU
from gsp_tune.pretrain.loop import pretrain
from gsp_tune.record.outcome import Outcome
from gsp_tune.storage import prefixed
from gsp_tune.training.calibration import answers_for_test, tempered
from gsp_tune.training.fit import Fit
from gsp_tune.training.learner import Learner, trained
from gsp_tune.training.pack import Pack, Problem
from gsp_tune.training.sizing import pack_room

# The share of its memory that a pack plans to take, since its size is only estimated.
CARD_MARGIN = 0.5
# A cell with one trial is evaluated right after it, mostly by the same worker.
_last_trial: list[tuple[Job, Learner, Result]] = []


def do_job(job: Job, host: Host) -> None:
    """Does the job, and sends its results to the driver through `host`."""
    run_job(job, host, _pretrain if job.kind == "pretrain" else _tune, _room)


def forget_jobs() -> None:
    """Frees the graphs and models that were kept for later jobs."""
    _last_trial.clear()
    _cutter.cache_clear()


def _pretrain(shift: Shift) -> list[Result]:
    def on_epoch(losses: list[float]) -> None:
        shift.progress(lambda: [{"loss": losses}])

    source = {name: shift.host.fetch(reference) for name, reference in shift.job.shared.items()}
    encoder = pretrain(shift.configs[0], device=shift.device, on_epoch=on_epoch, **source)
    return [Result(Outcome(), encoder=encoder)]


def _tune(shift: Shift) -> list[Result]:
    job, config, problem = (
        shift.job,
        shift.configs[0],
        _problem(shift.job, shift.host, shift.device),
    )
    if _last_trial and not (job.kind == "evaluate" and _same_training(_last_trial[0][0], job)):
        _last_trial.clear()
    if job.kind == "refit":
        fit = Fit.of(config, problem)
        return [Result(Outcome(sparsity=fit.sparsity, warning=fit.warning), fit.arrays())]
    if job.kind == "evaluate":
        return [_evaluate(shift, problem)]
    if job.kind == "score":
        learner = trained(config, problem)
        scores = tempered(learner.probabilities(problem.splits.test), learner.temperature())
        return [Result(Outcome(), {"scores": scores})]
    alone = len(shift.configs) == 1
    pack = Learner.of(config, problem) if alone else Pack(shift.configs, problem)
    on_point = partial(shift.progress, pack.all_curves)
    for step, epoch in job.rungs.items():
        so_far = (result.outcome for result in _measure(pack.train_until(epoch, on_point)))
        shift.send([Result(outcome, step=None if outcome.error else step) for outcome in so_far])
    results = _measure(pack.train_until(config.epochs, on_point))
    if isinstance(pack, Learner) and len(job.configs) == 1:
        _last_trial.append((job, pack, results[0]))
    return results


def _problem(job: Job, host: Host, device: torch.device) -> Problem:
    others = {name: host.fetch(ref) for name, ref in job.shared.items() if name != "graph"}
    cutter = _cutter(job.shared["graph"], host)
    return Problem(cutter, device=device, metric=job.metric, **others)


def _room(job: Job, host: Host) -> int:
    """The driver knows neither this card's free memory, nor whether the card works."""
    if job.resources.pack != "auto":
        return len(job.configs)
    problem, (config, *_), free = (
        _problem(job, host, CPU if job.is_small else host.device()[0]),
        job.configs.values(),
        None,
    )
    if (device := problem.device.type) == "cuda":
        # Its neighbours see the same free memory, so each plans with its own share of it.
        free = int(CARD_MARGIN * min(job.gpus or 1, 1) * torch.cuda.mem_get_info()[0])
    architecture = Architecture.read(problem.encoder) if problem.encoder else None
    return pack_room(config, problem.cutter.graph, problem.splits, architecture, device, free)


def _same_training(first: Job, second: Job) -> bool:
    return [*first.configs.values()] == [*second.configs.values()] and first.shared == second.shared


def _evaluate(shift: Shift, problem: Problem) -> Result:
    if _last_trial:
        _, learner, measured = _last_trial.pop()
    else:
        learner = trained(shift.configs[0], problem)
        (measured,) = _measure(learner)
    splits, arrays = problem.splits, learner.prompt_arrays() | measured.arrays
    if held_out := learner.held_out():
        arrays |= held_out[0].arrays()
    if len(splits.test):
        scores = learner.probabilities(splits.test)
        arrays |= answers_for_test(scores, learner.temperature(), problem.metric)
    for split in range(len(splits.train) if shift.job.keep_weights else 0):
        arrays |= prefixed(f"split{split}.", learner.weights(split))
    return Result(measured.outcome, arrays)


def _measure(pack: Pack) -> list[Result]:
    """Each member's figures, and its held-out scores."""
    held_out, curves, untouched = pack.held_out(), pack.all_curves(), pack.untouched()
    metric, (first, *others) = pack.problem.metric, pack.problem.splits.train
    # Splits that train on the very same labels agree on their features whatever those are worth.
    splits_differ = any(not np.array_equal(first, other) for other in others)

    def result(member: int) -> Result:
        if member in pack.errors:
            return Result(Outcome(error=pack.errors[member]))
        figures: dict[str, Any] = {"curves": curves[member], "warning": pack.warning}
        if untouched is not None:
            figures["sparsity"] = sparsity_of(untouched[member])
            figures["overlap"] = overlap_of(untouched[member]) if splits_differ else None
        if not held_out:
            return Result(Outcome(metric=metric, **figures))
        validated = held_out[member]
        figures |= {"log_loss": validated.calibration[1], "held_out": validated.distinct}
        outcome = Outcome.of(validated.scores(metric), metric, **figures)
        return Result(outcome, {HELD_OUT: np.stack([validated.kept(), *pack.passed_over])})

    return list(map(result, range(len(pack.configs))))


@lru_cache(maxsize=4)
def _cutter(graph: Any, host: Host) -> Cutter:
    return Cutter(host.fetch(graph))
