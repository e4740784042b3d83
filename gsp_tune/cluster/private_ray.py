"""Every use of Ray's private names. `tests/cluster/test_private_ray.py` fails when one changes."""

import gc
import logging
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray

from gsp_tune.cluster.environment import PRIVATE_RAY, environment
from gsp_tune.cluster.worker_start import SETUP_HOOK
from gsp_tune.errors import GspTuneError, one_line

QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
TESTED_RAY = "2.61"
"""The release of Ray on which this file was tested. `pyproject.toml` allows no other."""


def require_tested_ray() -> None:
    """Raises on another release, where a patch that has lost its effect would open Ray's ports."""
    if ray.__version__.split(".")[:2] != TESTED_RAY.split("."):
        raise GspTuneError(
            f"gsp-tune works with Ray {TESTED_RAY} only, and Ray {ray.__version__} is installed. "
            f"Run: pip install 'ray[tune]=={TESTED_RAY}.*'"
        )


def without_uv_upload() -> AbstractContextManager[Any]:
    """Under `uv run`, Ray would upload the working directory to every worker."""
    return patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


def newest_pending_trial(tune_controller: Any) -> Any:
    """The trial that Tune's controller added last, unless it has started."""
    trials = tune_controller.get_trials()
    return trials[-1] if trials and trials[-1].status == "PENDING" else None


def keep_idle_workers(tune_controller: Any, trial: Any, count: int) -> None:
    """Has Tune keep so many workers like the trial's until its run ends, even with no work."""
    tune_controller._actor_cache.increase_max(trial.placement_group_factory, count)


def shut_down(wait_for_processes: bool = False) -> None:
    """Shuts Ray down with garbage collection paused.

    Any thread can set off a collection. If that frees a reference to an object while Ray's core is
    ending, Ray ends the process.
    """
    collects = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown(wait_for_processes=wait_for_processes)
    finally:
        if collects:
            gc.enable()


@contextmanager
def private_ray(meanwhile: Callable[[], None]) -> Iterator[None]:
    """Starts a Ray that listens on loopback only, and contacts nothing.

    Ray has no public switch for either. Its API server, which a sweep has no use for, asks the
    clouds' metadata addresses who the provider is even with usage statistics off.

    `meanwhile` is called in the second or two in which this process would only wait for the node.
    """
    # Imported here, so that another release gets to the message of `require_tested_ray`.
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Socket paths below this folder may not pass 107 bytes.
    parent = tempfile.gettempdir()
    folder = Path(tempfile.mkdtemp(prefix="gsp-", dir=parent if len(parent) < 25 else "/tmp"))
    processes: list[subprocess.Popen[bytes]] = []

    def popen(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
        # A SIGTERM to our process group must reach the driver first, which then ends Ray in order.
        # On Linux the kernel ends these processes with their parent; elsewhere Ray needs one group.
        options["process_group"] = 0 if sys.platform == "linux" else None
        processes.append(subprocess.Popen(command, **options))
        if Path(command[0]).name == "raylet":
            meanwhile()
        return processes[-1]

    token = secrets.token_hex(32)
    with (
        # A token that ends with this Ray. Left to itself, Ray writes one into the user's home.
        environment(**PRIVATE_RAY, RAY_AUTH_TOKEN=token),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
        # The autoscaler and the log relay have nothing to do here, and delay the start.
        patch("ray._private.node.Node.start_monitor"),
        patch("ray._private.node.Node.start_log_monitor"),
        patch("ray._private.services.ConsolePopen", popen),
    ):
        try:
            AuthenticationTokenLoader.instance().reset_cache()
            _start(folder)
            yield
        finally:
            shut_down(wait_for_processes=True)
            for process in processes:  # Ray forgets those of a start that has failed.
                process.kill()
                process.wait()
            AuthenticationTokenLoader.instance().reset_cache()
            shutil.rmtree(folder, ignore_errors=True)


def _start(folder: Path) -> None:
    try:
        ray.init(
            "local",
            include_dashboard=False,
            runtime_env={"worker_process_setup_hook": SETUP_HOOK},
            _temp_dir=str(folder),
            **QUIET,
        )
    except Exception as error:  # A start that times out raises a bare Exception.
        raise GspTuneError(
            f"Ray did not start ({one_line(error, 200)}). The machine may be too busy, or short "
            f"of memory or of room in {folder.parent}. Run the same command again once it has "
            "more to spare, or join a running Ray with --address."
        ) from error
