"""The MLflow UI on a workspace, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

from gsp_tune.errors import GspTuneError
from gsp_tune.tracking import store
from gsp_tune.workspace import Workspace

HOST = "127.0.0.1"


def landing_page(workspace: Workspace, port: int) -> str:
    """The runs of the experiment that has the newest sweep."""
    uri = store.tracking_uri(workspace)
    if not os.environ.get("MLFLOW_TRACKING_URI") and not (workspace.root / "mlflow.db").exists():
        raise GspTuneError(
            f"{workspace.root} has no runs yet. Run a sweep first, "
            "or set GSP_TUNE_HOME to its workspace."
        )
    base = store.without_credentials(uri) if store.is_server(uri) else f"http://{HOST}:{port}"
    try:
        client = store.open_client(workspace)
        experiments = [experiment.experiment_id for experiment in client.search_experiments()]
        newest = client.search_runs(experiments, "tags.stage = 'sweep'", max_results=1)
    except Exception as error:  # Whatever the store raises; its text may hold a password.
        raise GspTuneError(
            f"Could not read {store.without_credentials(uri)} ({type(error).__name__}). "
            "Check MLFLOW_TRACKING_URI."
        ) from error
    return store.runs_page(base, newest[0].info.experiment_id) if newest else base


def open_in_browser(page: str) -> None:
    """If there is one."""
    # Without a display, `webbrowser` would start a text browser on top of the terminal.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        webbrowser.open(page)


@contextmanager
def serving(workspace: Workspace, port: int) -> Iterator[subprocess.Popen[bytes]]:
    """The server, once it answers. It ends with the block."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise GspTuneError(
            f"Port {port} is in use or not allowed. Choose another with --port."
        ) from error
    environment = os.environ | {
        # In the environment, since a command line shows a database's password to every user.
        "MLFLOW_BACKEND_STORE_URI": store.tracking_uri(workspace),
        # Its job workers would take the start from 7 s and 0.5 GB to 30 s and 2.8 GB.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--port", str(port)]
    command += ["--workers", "1", "--artifacts-destination", str(workspace.root / "artifacts")]
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, process_group=0)
        try:
            while not _answers(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise GspTuneError(
                        f"MLflow did not start:\n{log.read()[-600:].decode(errors='replace')}"
                    )
                time.sleep(0.3)
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)
            server.wait()


def _answers(port: int) -> bool:
    connection = HTTPConnection(HOST, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
