"""MLflow's writer in a process of its own, so that the driver neither imports nor waits for it.

It is no child of `multiprocessing`, which would run a user's script again.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from typing import IO, Any

from gsp_tune.importing import importing_libraries
from gsp_tune.tracking.steps import Reply, Step
from gsp_tune.tracking.store import ENVIRONMENT, tracking_uri
from gsp_tune.workspace import Workspace


class WriterProcess:
    """Starts when it is first needed, and again if it has died."""

    def __init__(self, workspace: Workspace, manifest: dict[str, Any]) -> None:
        self._opening = (workspace, manifest)
        self._environment = ENVIRONMENT | dict(os.environ)
        self._environment |= {"MLFLOW_TRACKING_URI": tracking_uri(workspace)}
        self._environment |= {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock, self._closed = threading.Lock(), False
        self._child: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Does nothing if it is running or closed."""
        with self._lock:
            if not self._closed and (self._child is None or self._child.poll() is not None):
                self._child = self._spawn()

    def send(self, steps: list[Step]) -> Reply:
        """Waits for the reply, without the interpreter lock."""
        try:
            self.start()
            if self._child is None:  # It was closed before it had started.
                raise EOFError
            assert self._child.stdin and self._child.stdout
            _send((self._opening, steps), self._child.stdin)
            return pickle.load(self._child.stdout)
        except (OSError, EOFError, ValueError, pickle.PickleError):
            with self._lock:
                return Reply(blocked=f"its writer ended ({self._end()})", is_outage=True)

    def close(self) -> None:
        """Ends it wherever it is. The next writer completes a run that it leaves half written."""
        with self._lock:
            self._end()
            self._closed = True
            self._log.close()

    def _spawn(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
            # Beyond the terminal's signals: it has the runs to close after them.
            start_new_session=True,
        )

    def _end(self) -> str:
        """Returns its exit status and its last words."""
        if self._closed:
            return "closed"
        if self._child is None:
            return "it did not start"
        self._child.kill()
        with suppress(OSError), self._child:  # Closes its pipes, which may hold unsent bytes.
            pass
        status = self._child.wait()
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"status {status}: {last_line[:200]}" if status == 1 else f"status {status}"


def _send(message: Any, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def _end_with(driver: int) -> None:
    """Even in the middle of a write, or it could meet the writer of the sweep's next run."""
    while os.getppid() == driver:
        time.sleep(0.1)
    os._exit(0)


def _serve(driver: int) -> None:
    # A scheduler signals every process of its job.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=[driver], daemon=True).start()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever MLflow prints must not end up among the replies.
    with importing_libraries():
        from gsp_tune.tracking.writer import Connection

    connection = None
    with suppress(EOFError):
        while True:
            opening, steps = pickle.load(sys.stdin.buffer)
            connection = connection or Connection(*opening)
            _send(connection.write(steps), replies)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
