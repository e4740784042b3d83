"""A worker's side of a job: its device, its clock, its reports, and what it does on a failure."""

import faulthandler
import os
import socket
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import ray
import torch
from ray import tune

from gsp_tune.cluster.messages import Curves, Job, Parcel, Report, Result, halves
from gsp_tune.config.registry import explain
from gsp_tune.config.trial import Config
from gsp_tune.models.runtime import CPU, CUDA, card_failure, computing, keep_freed_memory
from gsp_tune.record.outcome import Outcome

PROGRESS_SECONDS = 2.0


class Shift:
    """The training of some members of a job, from the report that it has started."""

    def __init__(self, job: Job, members: dict[int, Config]) -> None:
        self.job, self.members, self.configs = job, members, list(members.values())
        self.device, unusable = _device()
        # Tells the driver when the clock starts, so that it can tell a timeout from a lost worker.
        _send(Report(curves={m: {} for m in members}, starting=True, unusable_card=unusable))
        self._started = self._reported = time.perf_counter()

    def progress(self, curves: Callable[[], Sequence[Curves]]) -> None:
        """Call it as often as you like: `curves` is called, and sent, only now and then."""
        if time.perf_counter() - self._reported >= PROGRESS_SECONDS:
            _send(Report(curves=dict(zip(self.members, curves(), strict=True))))
            self._reported = time.perf_counter()

    def send(self, results: Sequence[Result]) -> None:
        """One for each member, which is charged an equal share of the time."""
        seconds = (time.perf_counter() - self._started) / len(results)
        node = ray.get_runtime_context().get_node_id()[:8]
        stamped = (
            replace(
                r, outcome=replace(r.outcome, seconds=seconds, device=self.device.type, node=node)
            )
            for r in results
        )
        _send(Report(dict(zip(self.members, stamped, strict=True))))


def run(
    job: Job,
    work: Callable[[Shift], list[Result]],
    room: Callable[[Job, torch.device], int] = lambda job, device: 1,
) -> None:
    """Do `work` on the job's members, at most `room` at a time."""
    keep_freed_memory()
    listed = list(job.configs.items())
    size = room(job, _device()[0]) if listed[1:] else 1
    waiting = [dict(listed[start : start + size]) for start in range(0, len(listed), size)]
    while waiting:
        shift = Shift(job, waiting.pop(0))
        # This watchdog needs no GIL, so it also ends a hang inside native code.
        faulthandler.dump_traceback_later(job.timeout, exit=True, file=sys.__stderr__ or 2)
        try:
            with computing(job.resources.threads):
                results = work(shift)
        except Exception as error:  # Left to Tune, it would cost the warm worker too.
            results = [Result(Outcome(error=explain(error)))]
        finally:
            faulthandler.cancel_dump_traceback_later()
        if shift.device.type == "cuda" and not card_failure():
            torch.cuda.empty_cache()  # Other workers share the card.
        if len(results) == len(shift.members):
            shift.send(results)
        else:  # Out of memory, most likely.
            waiting = halves(shift.members) + waiting


def _send(report: Report) -> None:
    tune.report({"parcel": Parcel(report)})


def _device() -> tuple[torch.device, str]:
    """The device to train on, and why it is not the card that Ray gave this worker."""
    if not ray.get_gpu_ids():
        return CPU, ""
    if failure := _first_kernel():
        return CPU, f"The GPU of node {socket.gethostname()} cannot be used ({failure})."
    if card_failure():
        # After an illegal access or a device assert, every later call in this process fails.
        os._exit(1)
    return CUDA, ""


@cache
def _first_kernel() -> str:
    return card_failure()
