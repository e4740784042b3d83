"""MLflow: what a run costs to write, and how soon a served model answers."""

import json
import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from benchmarks.generated import planted, write_files
from benchmarks.system import GB, PLAIN, SEARCH, scratch, trials_in, watch
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.report.results import Results
from gsp_tune.tracking.mirror import Mirror
from gsp_tune.workspace import Workspace

REGISTER = ["tracking.register_as=model", "tracking.alias=champion", "controls=[]"]


def mirror() -> Iterator[str]:
    """CPU time for each of 2,000 finished trials' runs on SQLite, at 100 trials a second"""
    with scratch() as home, mock.patch.dict(os.environ):
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        watch(home, "sweep", PLAIN, *SEARCH, "search.trials=1", "--out", home / "out")
        folder, (trial,), me = SweepFolder(home / "out"), trials_in(home / "out"), psutil.Process()
        with closing(Mirror(folder, Workspace(home), Listener())) as writing:
            writing.begin(Results.read(folder))
            writing.flush()
            processes = [me, *me.children()]
            for points in (1, 50):
                curves = {name: curve[:points] for name, curve in trial.outcome.curves.items()}
                ended = replace(trial, outcome=replace(trial.outcome, curves=curves))
                before = [sum(own.cpu_times()[:2]) for own in processes]
                for number in range(2000 * points, 2000 * (points + 1)):
                    writing.trial_progressed(replace(ended, number=number, state="running"))
                    writing.trial_ended(replace(ended, number=number, ended=time.time()))
                    time.sleep(0.01)
                if not writing.flush() or writing.error:
                    raise RuntimeError(writing.error)
                spent = np.subtract([sum(own.cpu_times()[:2]) for own in processes], before) / 2
                yield (
                    f"two curves of {points} points: {spent[0]:.2f} ms in the driver, "
                    f"{spent[1:].sum():.2f} ms in the writer"
                )


def serving() -> Iterator[str]:
    """`mlflow models serve` on a registered model, from a client on the same machine"""
    with scratch() as home:
        write_files(planted(100_000, 1_000_000, 16, 4), home / "graph", n_labels=60)
        cora = ["recommended", "dataset=Cora"]
        large = ["recommended", f"dataset={home / 'graph'}", "search.trials=1", "splits=2"]
        large += ["pretrain.epochs=1", "views=smoothed+encoded", "hops=10"]
        large += ["features=weighted", "diffusion=0", "ensemble=false", "search.portfolio=[]"]
        for name, space, known, features in (
            ("Cora's ensemble", cora, "7", [1.0] * 20 + [0.0] * 1413),
            ("100,000 nodes", large, "n7", {f"x{i}": 0.5 for i in range(16)}),
        ):
            watch(home, "sweep", *space, *REGISTER)
            new = {"nodes": [{"id": "new", "features": features}]}
            joining = new | {"edges": [{"source": "new", "target": known}]}
            started = time.monotonic()
            with _served(home) as (server, connection):
                yield f"{name}: ready in {time.monotonic() - started:.0f} s"
                for what, request, count in (
                    ("one known id", {"ids": [known]}, 300),
                    ("one new node, joined", joining, 20),
                    ("one new node, alone", new | {"alone": True}, 100),
                ):
                    times = [_timed(connection, request) for _ in range(count)]
                    median, slow = 1000 * np.percentile(times, [50, 95])
                    yield f"  {what}: median {median:.1f} ms, 95th percentile {slow:.1f} ms"
                memory = max(own.memory_info().rss for own in server.children(recursive=True))
                yield f"  the server's resident memory: {memory / GB:.2f} GB"


@contextmanager
def _served(home: Path) -> Iterator[tuple[psutil.Popen, HTTPConnection]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", "models:/model@champion"]
    command += ["--env-manager", "local", "--port", str(port)]
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{home}/mlflow.db"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment["MLFLOW_DISABLE_TELEMETRY"] = "true"
    with tempfile.TemporaryFile("w+") as log:
        server = psutil.Popen(command, env=environment, stdout=log, stderr=log)
        connection = HTTPConnection("127.0.0.1", port)
        try:
            while connection.sock is None:
                if server.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(log.read())
                with suppress(OSError):
                    connection.connect()
                time.sleep(0.1)
            yield server, connection
        finally:
            with suppress(psutil.Error):
                for process in (*server.children(recursive=True), server):
                    process.kill()


def _timed(connection: HTTPConnection, request: dict[str, object]) -> float:
    body, started = json.dumps({"inputs": request}), time.perf_counter()
    connection.request("POST", "/invocations", body.encode(), {"Content-Type": "application/json"})
    answer = json.load(connection.getresponse())
    if "predictions" not in answer:
        raise RuntimeError(answer)
    return time.perf_counter() - started
