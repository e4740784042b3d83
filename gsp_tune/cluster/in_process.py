"""Runs jobs one after another in the caller's own process, without Ray."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch

from gsp_tune.cluster.messages import Report
from gsp_tune.cluster.shift import Shift
from gsp_tune.cluster.tasks import Task
from gsp_tune.cluster.work import do_job, forget_jobs
from gsp_tune.config.settings import Resources
from gsp_tune.errors import GspTuneError
from gsp_tune.models.card_check import card_fault
from gsp_tune.models.runtime import CPU, CUDA


@dataclass(frozen=True, eq=False)
class _Reference:
    """Equal only to itself, as one of Ray's is."""

    value: Any


class _JobEnded(BaseException):
    """Leaves a job early. It is no `Exception`, which the job would take for a failed trial."""


class InProcess:
    """A `Runner` with one worker, and that worker's `Host`. Raises if a GPU that was asked for
    cannot be used."""

    slots = 1

    def __init__(self, resources: Resources) -> None:
        failure = "" if resources.gpus else "none was asked for"
        with suppress(torch.OutOfMemoryError):  # A job waits for memory itself.
            failure = failure or card_fault()
        if failure and resources.gpus == "auto" and torch.cuda.is_available():
            warnings.warn(
                f"The GPU cannot be used ({failure}), so this runs on the CPU.", stacklevel=2
            )
        if failure and resources.gpus not in (0, "auto"):
            raise GspTuneError(
                f"The GPU cannot be used ({failure}). For the CPU, set resources.gpus=0."
            )
        self.resources, self.gpus = resources, 0.0 if failure else 1.0
        self._references: dict[int, _Reference] = {}
        self._task: Task | None = None
        self._driver_error: Exception | None = None

    def share(self, value: Any) -> _Reference:
        """The same reference each time for the same object."""
        return self._references.setdefault(id(value), _Reference(value))

    def run(self, next_task: Callable[[], Task | None]) -> None:
        """Runs tasks until `next_task` has none."""
        try:
            while task := next_task():
                self._task = task
                try:
                    do_job(task.job, self)
                except _JobEnded:
                    if self._driver_error:
                        raise self._driver_error from None
        finally:
            forget_jobs()

    def node(self) -> str:
        """Empty, since there is only this machine."""
        return ""

    def device(self) -> tuple[torch.device, str]:
        """The GPU, if one works and is allowed."""
        return CUDA if self.gpus else CPU, ""

    def fetch(self, reference: _Reference) -> Any:
        """The object itself."""
        return reference.value

    def send(self, report: Report) -> None:
        """Hands it to the task at once, and ends the job when no member of it is left."""
        assert self._task
        try:
            self._task = self._task.after(report)
        except Exception as error:
            self._task, self._driver_error = None, error
        if self._task is None:
            raise _JobEnded

    def watching(self, shift: Shift) -> AbstractContextManager[None]:
        """No timeout applies, since only ending the caller's process could enforce one."""
        return nullcontext()
