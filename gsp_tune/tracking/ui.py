"""The MLflow UI on a workspace, on loopback.

The server is a thread of the command, so however the command ends, nothing is left of it.
"""

import json
import logging
import os
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gsp_tune.errors import GspTuneError
from gsp_tune.tracking import private_mlflow, store
from gsp_tune.tracking.layout import LAYOUT_TAG
from gsp_tune.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

HOST = "127.0.0.1"
SCRIPT = "gsp-tune.js"


def landing_page(workspace: Workspace, port: int) -> str:
    """The runs of the experiment that has the newest sweep."""
    uri = store.tracking_uri(workspace)
    if store.is_unmade(workspace):
        raise GspTuneError(
            f"{workspace.root} has no runs yet. Run a sweep first, "
            "or set GSP_TUNE_HOME to its workspace."
        )
    try:
        _, newest = _layouts(store.open_client(workspace))
    except GspTuneError:
        raise
    except Exception as error:  # Whatever the store raises; its text may hold a password.
        raise GspTuneError(
            f"Could not read {store.without_credentials(uri)} ({type(error).__name__}). "
            "Check MLFLOW_TRACKING_URI."
        ) from error
    remote = store.is_server(uri)
    base = store.without_credentials(uri) if remote else f"http://{HOST}:{port}"
    return store.runs_page(base, newest, shared=remote) if newest else base


def open_in_browser(page: str) -> None:
    """If there is one."""
    # Without a display, `webbrowser` would start a text browser on top of the terminal.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        webbrowser.open(page)


class Server(threading.Thread):
    """Serves until it is told to stop."""

    def wait(self) -> int:
        """Returns an exit status only if the server has failed."""
        while self.is_alive():  # Python 3.11 takes a thread for ended if its `join` is interrupted.
            time.sleep(0.2)
        return 1


@contextmanager
def serving(workspace: Workspace, port: int) -> Iterator[Server]:
    """The server, once it answers. It ends with the block."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise GspTuneError(
            f"Port {port} is in use or not allowed. Choose another with --port."
        ) from error
    import uvicorn

    with listener:
        config = uvicorn.Config(_app(workspace), log_level="error", timeout_graceful_shutdown=2)
        running = uvicorn.Server(config)
        server = Server(target=running.run, args=[[listener]], daemon=True)
        server.start()
        try:
            while not running.started:
                if not server.is_alive():
                    raise GspTuneError("MLflow did not start. Its reason is above.")
                time.sleep(0.05)
            for name in ("mlflow", "uvicorn.error"):  # From here on, the page shows an error.
                logging.getLogger(name).setLevel(logging.CRITICAL)
            yield server
        finally:
            running.should_exit = True
            server.join(5)


def _app(workspace: Workspace) -> Any:
    """Returns MLflow's application, with our script in its front page."""
    from starlette.responses import HTMLResponse, Response
    from starlette.routing import Route

    client = store.open_client(workspace)
    app = private_mlflow.server_app(store.tracking_uri(workspace), workspace.artifacts)
    page = private_mlflow.front_page().replace(
        "<script", f'<script src="{SCRIPT}"></script><script', 1
    )
    code, fresh = Path(__file__).with_name("layout.js").read_text(), {"Cache-Control": "no-store"}

    def script(_: Any) -> Response:
        layouts, newest = _layouts(client)
        start = newest and store.runs_page("", newest, shared=False).lstrip("/")
        text = f"{code}\nprepare({json.dumps(layouts)}, {json.dumps(start)});"
        own_pages = {"Cross-Origin-Resource-Policy": "same-origin"}
        return Response(text, headers=fresh | own_pages, media_type="text/javascript")

    # Inside MLflow's middleware, which checks the host and origin of these requests too.
    routes = [Route("/", lambda _: HTMLResponse(page, headers=fresh)), Route(f"/{SCRIPT}", script)]
    app.router.routes[:0] = routes
    return app


def _layouts(client: "MlflowClient") -> tuple[dict[str, str], str | None]:
    """The prepared layouts by experiment, and the experiment of the newest sweep."""
    saved = {
        experiment.experiment_id: experiment.tags.get(LAYOUT_TAG)
        for experiment in client.search_experiments()
    }
    newest = client.search_runs(list(saved), "tags.stage = 'sweep'", max_results=1)
    layouts = {experiment: layout for experiment, layout in saved.items() if layout}
    return layouts, newest[0].info.experiment_id if newest else None
