"""Starts a private Ray or joins a cluster, and ends or leaves it again."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module

import ray

from gsp_tune.cluster.environment import ADDED_BY_IMPORTS, RAY, environment
from gsp_tune.cluster.private_ray import (
    QUIET,
    private_ray,
    require_tested_ray,
    shut_down,
    without_uv_upload,
)
from gsp_tune.cluster.worker_start import tune_worker_variables
from gsp_tune.config.settings import Resources
from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.importing import importing_libraries

PRIVATE = "local"
# Before the data is loaded, it is unknown how many workers the sweep can use.
MOST_EARLY_WORKERS = 4
# Ray counts the free memory as it starts. A count from before the data was loaded is too high by
# less than one job's size, which matters only for larger jobs than this.
MOST_EARLY_JOB_BYTES = 2 * 2**30

_early_sessions: list[ExitStack] = []
"""The private Ray that `starting_early` has started, until `ray_session` takes it over."""


@contextmanager
def ray_session(
    address: str | None, job_bytes: int = 0, meanwhile: Callable[[], None] = lambda: None
) -> Iterator[bool]:
    """Joins `address` or `RAY_ADDRESS`, or else starts a private Ray that ends with the block.

    Yields whether Ray is private. One that the caller has initialised is used and left running.
    """
    require_tested_ray()
    if _early_sessions:
        with _early_sessions.pop():
            if job_bytes <= MOST_EARLY_JOB_BYTES:
                yield True
                return
    address = _address_meant(address)
    unset = {name: value for name, value in ADDED_BY_IMPORTS.items() if name not in os.environ}
    with environment(**RAY, **unset), ExitStack() as stack:
        if ray.is_initialized():
            yield False
            return
        stack.enter_context(without_uv_upload())
        on_terminate = signal.getsignal(signal.SIGTERM)
        if address == PRIVATE:
            stack.enter_context(private_ray(meanwhile))
        else:
            stack.callback(shut_down)
            _join(address)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray replaces it with a bare exit.
        yield address == PRIVATE


@contextmanager
def starting_early(address: str | None, resources: Resources) -> Iterator[None]:
    """Starts the private Ray that a `ray_session` within the block will use, and some workers.

    Those import their libraries while the driver imports its own and loads the data.
    """
    with ExitStack() as session:
        if _address_meant(address) == PRIVATE and not ray.is_initialized():
            held_signals: list[int] = []
            meanwhile = partial(_import_torch, held_signals)
            with suppress(GspTuneError):  # If Ray is needed, it gets another try and a message.
                session.enter_context(ray_session(PRIVATE, meanwhile=meanwhile))
                _start_workers(resources)
                _early_sessions.append(session)
                session.callback(_early_sessions.clear)
            if held_signals:
                signal.raise_signal(held_signals[0])
        yield


def _import_torch(held_signals: list[int]) -> None:
    """Adds any signal to `held_signals`, to be raised once Ray can be shut down in order.

    An interrupted import can also fail with an error, as if Ray's start had failed.
    """
    handlers = {
        number: signal.signal(number, lambda number, frame: held_signals.append(number))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        with importing_libraries():
            import_module("torch")
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _start_workers(resources: Resources) -> None:
    """Starts one for each core that the driver leaves free.

    Tune takes over an idle worker only if it has Tune's variables and has never run a task. Ray
    starts workers for tasks that are waiting, so these tasks wait for what no node has.
    """
    spare_cores = ray.cluster_resources().get("CPU", 0) - 1
    count = min(int(spare_cores / resources.cpus), resources.workers or MOST_EARLY_WORKERS)

    @ray.remote(resources={"nothing": 1}, runtime_env={"env_vars": tune_worker_variables()})
    def waiting_task() -> None:
        pass

    for _ in range(min(count, MOST_EARLY_WORKERS)):
        waiting_task.remote()


def _address_meant(address: str | None) -> str:
    return address or os.environ.get("RAY_ADDRESS") or PRIVATE


def _join(address: str) -> None:
    if "://" in address:
        raise GspTuneError(
            f"Cannot use {address}: the driver has to run on a node of the cluster. Start it there "
            "with --address auto or HOST:PORT, or submit it with `ray job submit`."
        )
    try:
        if address != "auto":
            # Left to itself, Ray retries an address that nothing listens on for minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, **QUIET)
    except Exception as error:
        raise GspTuneError(
            f"Could not join the Ray cluster at {address} ({one_line(error)}). Check that its head "
            "is up at that HOST:PORT, and that this machine has its Ray, Python and token."
        ) from error
