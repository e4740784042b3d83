"""Real drivers, Ray nodes and MLflow servers on this machine, each ended by its process id."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import optuna
import pandas as pd
import psutil

from gsp_tune.cluster.environment import PRIVATE_RAY
from gsp_tune.record.folder import SweepFolder
from gsp_tune.workspace import Workspace
from tests.helpers import COMMAND, SMALL, free_port, mlflow_runs, optuna_storage

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


def alive(process):
    try:
        return process.is_running() and process.status() != "zombie"
    except psutil.Error:
        return False


def can_mount():
    return subprocess.run(["sh", "-c", "unshare --mount true"], capture_output=True).returncode == 0


class Harness:
    def __init__(self, root, graph_folder):
        self.root, self.data, self.out = root, graph_folder, root / "driver/out"
        self.home = root / "driver"
        self.home.mkdir(exist_ok=True)
        self.environment = {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
        }
        self.environment |= {"GSP_TUNE_HOME": str(self.home / "workspace"), "no_proxy": "*"}
        self._processes, self._scratch = [], []
        shutil.copy(Path(__file__).with_name("faulty.py"), self.home)

    def space(self, acts, **keys):
        space = SMALL | {"dataset": str(self.data), "shots": 1, "splits": 1, "epochs": 2}
        space |= {
            "method": "faulty.py:Faulty",
            "folder": str(self.root),
            "pretrain.objective": "none",
        }
        del space["pretrain.epochs"]
        space |= {"act": {"grid": [str(act) for act in acts]}, "controls": [], "checkpoints": False}
        (self.home / "space.yaml").write_text(json.dumps(space | keys))

    def start(self, command, cwd=None, **environment):
        log = self.root / f"log{len(self._processes)}"
        # A Ray that earlier tests share in this process has set its variables here.
        inherited = {
            k: v for k, v in os.environ.items() if k not in (*PRIVATE_RAY, "RAY_AUTH_TOKEN")
        }
        with log.open("w") as file:
            process = psutil.Popen(
                list(map(str, command)),
                cwd=cwd or self.home,
                env=inherited | self.environment | environment,
                stdout=file,
                stderr=file,
                process_group=0,
            )
        self._processes.append((process, log))
        return process

    def driver(self, *arguments, command=COMMAND, **environment):
        return self.start(
            [*command, "sweep", "space.yaml", "--out", self.out, *arguments], **environment
        )

    def said(self, process):
        return next(log for own, log in self._processes if own is process).read_text()

    def finish(self, process, status=0):
        assert process.wait(300) == status, self.said(process)
        assert "Traceback" not in self.said(process)
        return self.said(process)

    def hold(self, name):
        (self.root / f"hold-{name}").touch()
        (self.root / f"hold-{name}.reached").unlink(missing_ok=True)

    def reach(self, name, process):
        reached = self.root / f"hold-{name}.reached"
        until(lambda: reached.exists() or process.poll() is not None)
        assert reached.exists(), self.said(process)

    def release(self, name):
        (self.root / f"hold-{name}").unlink()

    def starts(self):
        """Each start of a training: its act, and the worker's process id."""
        path = self.root / "starts"
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def start_counts(self):
        return Counter(act for act, _ in self.starts())

    def records(self):
        return SweepFolder(self.out).trials().get("main", [])

    def trials(self):
        return pd.read_csv(self.out / "trials.csv", dtype={"act": str}, keep_default_na=False)

    def runs(self, stage=None):
        return mlflow_runs(Workspace(self.home / "workspace"), stage)

    def assert_exactly(self, budget):
        """That many finished trials in Optuna, the table and MLflow, and nothing left running."""
        study = optuna.load_study(study_name="main", storage=optuna_storage(self.out))
        assert [trial.state.is_finished() for trial in study.trials] == [True] * budget
        assert sorted(run.info.run_id for run in self.runs("trial")) == sorted(
            self.trials()["mlflow_run_id"]
        )
        assert len(self.trials()) == budget and len(self.runs("sweep")) == 1
        assert "RUNNING" not in {run.info.status for run in self.runs()}

    def node(self, head=None, *options, hidden=(), **environment):
        """Started by launch/node.sh in a folder of its own. Returns it and the head's address."""
        home = Path(tempfile.mkdtemp(prefix="node", dir="/tmp"))
        self._scratch.append(home)
        host = f"127.0.0.{len(self._scratch) + 1}"
        address = head or f"{host}:{free_port()}"
        role = [head] if head else ["head", "--port", address.split(":")[1], "--temp-dir", home]
        command = [ROOT / "launch/node.sh", *role, "--node-ip-address", host, *options]
        command += ["--object-store-memory", 100_000_000]
        if hidden and can_mount():
            mounts = "".join(f"mount -t tmpfs none '{folder}' && " for folder in hidden)
            command = ["unshare", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh", *command]
        node = self.start(command, home, HOME=str(home), PYTHONUNBUFFERED="1", **environment)
        until(lambda: "Ray runtime started" in self.said(node) or node.poll() is not None)
        assert node.poll() is None, self.said(node)
        return node, address

    def kill(self, process):
        with suppress(psutil.Error):
            for own in (*process.children(recursive=True), process):
                with suppress(psutil.Error):
                    own.kill()

    def close(self):
        for process, _ in self._processes:
            self.kill(process)
        for folder in self._scratch:
            shutil.rmtree(folder, ignore_errors=True)
