"""A Ray worker as the host of a job. All that it needs comes in the job, and all that it makes goes
back in reports, so it has no use for a shared disk, a dataset or MLflow."""

import faulthandler
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
import torch
from ray import tune

from gsp_tune.cluster.messages import Parcel, Report
from gsp_tune.cluster.shift import Shift
from gsp_tune.cluster.work import do_job
from gsp_tune.models.card_check import card_fault
from gsp_tune.models.runtime import CPU, CUDA, card_failure, keep_freed_memory


def run_in_worker(tune_config: dict[str, Any]) -> None:
    """The Ray Tune trainable, which does one job of any kind."""
    keep_freed_memory()
    do_job(tune_config["job"], RAY_WORKER)


class RayWorker:
    """The `Host` of a job that Ray Tune has placed."""

    def node(self) -> str:
        """Returns the start of Ray's id for the node."""
        return ray.get_runtime_context().get_node_id()[:8]

    def device(self) -> tuple[torch.device, str]:
        """The device to train on, and why it is not the card that Ray gave this worker."""
        if not ray.get_gpu_ids():
            return CPU, ""
        # A neighbour may have filled the card for a while. The job's own retries wait for that.
        with suppress(torch.OutOfMemoryError):
            if fault := card_fault():
                return CPU, f"The GPU of node {socket.gethostname()} cannot be used ({fault})."
            if card_failure():
                # After an illegal access or a device assert, every later call here would fail.
                os._exit(1)
        return CUDA, ""

    def fetch(self, reference: Any) -> Any:
        """Gets the value from Ray's object store."""
        return ray.get(reference)

    def send(self, report: Report) -> None:
        """Sends the report to the driver through Tune."""
        tune.report({"parcel": Parcel(report)})

    @contextmanager
    def watching(self, shift: Shift) -> Iterator[None]:
        """Ends this process at the job's timeout."""
        # This watchdog needs no GIL, so it also ends a hang inside native code.
        faulthandler.dump_traceback_later(shift.job.timeout, exit=True, file=sys.__stderr__ or 2)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
        if shift.device.type == "cuda":
            with suppress(RuntimeError):  # After a fatal error, the next job ends this process.
                torch.cuda.empty_cache()  # Other workers share the card.


RAY_WORKER = RayWorker()
