"""A worker's side of a job, wherever it runs: its clock, its reports, and its failures."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, Protocol

import torch

from gsp_tune.cluster.messages import Curves, Job, Report, Result, halves
from gsp_tune.config.registry import explain
from gsp_tune.config.trial import Config
from gsp_tune.models.runtime import computing
from gsp_tune.record.outcome import Outcome

PROGRESS_SECONDS = 2.0


class Host(Hashable, Protocol):
    """What a job needs of the process that runs it."""

    def node(self) -> str:
        """Returns a short name for the machine."""

    def device(self) -> tuple[torch.device, str]:
        """The device to train on, and why that is not the GPU which the job was given."""

    def fetch(self, reference: Any) -> Any:
        """The value that the driver shared."""

    def send(self, report: Report) -> None:
        """Sends the report to the driver."""

    def watching(self, shift: "Shift") -> AbstractContextManager[None]:
        """Surrounds the work of a shift, to limit its time and to tidy up after it."""


class Shift:
    """The training of some members of a job, from the report that it has started."""

    def __init__(self, job: Job, members: dict[int, Config], host: Host) -> None:
        self.job, self.host = job, host
        self.members, self.configs = members, list(members.values())
        self.device, unusable = host.device()
        # Tells the driver when the clock starts, so that it can tell a timeout from a lost worker.
        host.send(Report(curves={m: {} for m in members}, starting=True, unusable_card=unusable))
        self._started = self._reported = time.perf_counter()

    def progress(self, curves: Callable[[], Sequence[Curves]]) -> None:
        """Call it as often as you like: `curves` is called, and sent, only now and then."""
        if time.perf_counter() - self._reported >= PROGRESS_SECONDS:
            self.host.send(Report(curves=dict(zip(self.members, curves(), strict=True))))
            self._reported = time.perf_counter()

    def send(self, results: Sequence[Result]) -> None:
        """Sends a result for each member, and charges each an equal share of the time."""
        seconds = (time.perf_counter() - self._started) / len(results)
        where: dict[str, Any] = {"device": self.device.type, "node": self.host.node()}
        stamped = (
            replace(r, outcome=replace(r.outcome, seconds=seconds, **where)) for r in results
        )
        self.host.send(Report(dict(zip(self.members, stamped, strict=True))))


def run_job(
    job: Job,
    host: Host,
    work: Callable[[Shift], list[Result]],
    room: Callable[[Job, Host], int] = lambda job, host: 1,
) -> None:
    """Do `work` on the job's members, at most `room` at a time."""
    listed = list(job.configs.items())
    size = room(job, host) if listed[1:] else 1
    waiting = [dict(listed[start : start + size]) for start in range(0, len(listed), size)]
    while waiting:
        shift = Shift(job, waiting.pop(0), host)
        with host.watching(shift):
            try:
                with computing(job.resources.threads):
                    results = work(shift)
            except Exception as error:  # Left to Tune, it would cost the warm worker too.
                results = [Result(Outcome(error=explain(error)))]
        if len(results) == len(shift.members):
            shift.send(results)
        else:  # Out of memory, most likely.
            waiting = halves(shift.members) + waiting
