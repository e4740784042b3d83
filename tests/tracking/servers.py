"""A real tracking server and a real S3 server on loopback. The harness ends them."""

import socket
import sys

from tests.cluster.harness import until
from tests.helpers import free_port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _started(harness, module, *arguments, **environment):
    """Returns the server's address, once it listens."""
    port = free_port()
    (folder := harness.root / f"server-{port}").mkdir()
    command = [sys.executable, "-m", module, *arguments, "--host", "127.0.0.1", "--port", port]
    server = harness.start(command, folder, **environment)
    until(lambda: is_listening(port) or server.poll() is not None)
    assert server.poll() is None, harness.said(server)
    return f"http://127.0.0.1:{port}"


def s3_server(harness):
    return _started(harness, "moto.server")


def tracking_server(harness, *options, **environment):
    environment["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    return _started(harness, "mlflow", "server", "--workers", 1, *options, **environment)
