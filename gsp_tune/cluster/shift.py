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
from gsp_tune.models.runtime import CPU, computing
from gsp_tune.record.outcome import Outcome

PROGRESS_SECONDS = 2.0
# A neighbour on the card may hold its memory only for a moment.
PAUSES_FOR_MEMORY = (1, 3, 9)
OUT_OF_MEMORY = "The GPU stayed out of memory, so this ran on the CPU."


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

    def __init__(
        self, job: Job, members: dict[int, Config], host: Host, on_cpu: bool = False
    ) -> None:
        self.job, self.host = job, host
        self.members, self.configs = members, list(members.values())
        self.device, unusable = (CPU, "") if on_cpu or job.is_small else host.device()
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


Work = Callable[[Shift], list[Result]]


def run_job(
    job: Job,
    host: Host,
    work: Work,
    room: Callable[[Job, Host], int] = lambda job, host: 1,
) -> None:
    """Do `work` on the job's members, at most `room` at a time."""
    listed = list(job.configs.items())
    size = room(job, host) if listed[1:] else 1
    waiting = [dict(listed[start : start + size]) for start in range(0, len(listed), size)]
    while waiting:
        members = waiting.pop(0)
        shift, results, lacks_memory = _attempt(Shift(job, members, host), work)
        if lacks_memory and len(members) == 1:
            shift, results = _with_patience(job, members, host, work)
        if len(results) == len(shift.members):
            shift.send(results)
        else:  # Out of memory, most likely.
            waiting = halves(shift.members) + waiting


def _attempt(shift: Shift, work: Work) -> tuple[Shift, list[Result], bool]:
    """Returns the shift, its results or one error, and whether that was the card's memory."""
    with shift.host.watching(shift):
        try:
            with computing(shift.job.resources.threads):
                return shift, work(shift), False
        except Exception as error:  # Left to Tune, it would cost the warm worker too.
            lacks_memory = isinstance(error, torch.OutOfMemoryError) and shift.device != CPU
            return shift, [Result(Outcome(error=explain(error)))], lacks_memory


def _with_patience(
    job: Job, members: dict[int, Config], host: Host, work: Work
) -> tuple[Shift, list[Result]]:
    """Tries a lone member on the card a few more times, and then on the CPU."""
    for seconds in PAUSES_FOR_MEMORY:
        time.sleep(seconds)
        shift, results, lacks_memory = _attempt(Shift(job, members, host), work)
        if not lacks_memory:
            return shift, results
    shift, (result,), _ = _attempt(Shift(job, members, host, on_cpu=True), work)
    warning = f"{OUT_OF_MEMORY} {result.outcome.warning}".strip()
    return shift, [replace(result, outcome=replace(result.outcome, warning=warning))]
