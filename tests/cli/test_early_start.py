"""Ray starts before the data is loaded, unless the sweep may have nothing left to compute."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import pytest

from gsp_tune.cli.early_start import may_resume
from gsp_tune.cluster import session
from gsp_tune.config.settings import Resources
from gsp_tune.config.space import load_space
from tests.cluster.harness import ROOT
from tests.helpers import SMALL, searched


def test_only_a_folder_with_the_same_values_may_be_resumed(graph_folder, workspace, tmp_path):
    space = SMALL | {"dataset": str(graph_folder), "shots": 1, "controls": [], "checkpoints": False}

    def guess(out=None, **keys):
        return may_resume(load_space(space, keys), workspace, out)

    assert not guess()
    folder = searched(space, out=workspace.sweeps / "sweep-0123456789").folder.path
    assert guess() and guess(folder) and guess(**{"search.trials": 99})
    assert not guess(tmp_path / "new") and not guess(name="other")
    assert not guess(lr=0.5) and not guess(method="gpf") and not guess(dataset="digits")


def test_a_folder_of_the_first_release_may_be_resumed(workspace):
    folder = shutil.copytree(ROOT / "tests/released/format-1", workspace.sweeps / "sweep-0")
    identity = json.loads((folder / "sweep.json").read_text())["identity"]
    del identity["results version"]
    space = load_space(identity | {"dataset": str(ROOT / "docs/example")})
    assert may_resume(space, workspace, None)


def test_a_signal_during_the_import_waits_until_ray_has_started(monkeypatch):
    events = []

    @contextmanager
    def ray_session(address, meanwhile):
        meanwhile()
        events.append("started")
        try:
            yield True
        finally:
            events.append("shut down")

    monkeypatch.setattr(session, "ray", Mock(is_initialized=lambda: False))
    monkeypatch.setattr(session, "ray_session", ray_session)
    monkeypatch.setattr(session, "_start_workers", Mock())
    monkeypatch.setattr(session, "import_module", lambda name: signal.raise_signal(signal.SIGTERM))
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), session.starting_early(None, Resources()):
            events.append("went on")
    finally:
        signal.signal(signal.SIGTERM, before)
    assert events == ["started", "shut down"]


SCRIPT = """
import os, sys, time, psutil, ray
from gsp_tune.cluster.session import MOST_EARLY_JOB_BYTES, ray_session, starting_early
from gsp_tune.config.settings import Resources

def named(name):
    return [p.pid for p in psutil.Process().children(recursive=True) if p.name() == name]

added = []
def note(event, arguments):
    if event == "os.putenv" and arguments[0] not in os.environb and named("raylet"):
        added.append(arguments[0])
sys.addaudithook(note)

with starting_early(None, Resources(workers=1)):
    import gsp_tune.driver, sklearn
    from ray import tune
    assert set(added) <= {b"PYTHONBREAKPOINT"}, added  # Ray adds that one itself.
    while not (early_workers := named("ray::IDLE")):
        time.sleep(0.1)
    with ray_session(None) as is_private:
        trainable = lambda config: {"pid": os.getpid(), "ready": "torch" in sys.modules}
        (result,) = tune.Tuner(trainable, run_config=tune.RunConfig(storage_path=os.getcwd())).fit()
    assert is_private and result.metrics["ready"] and result.metrics["pid"] in early_workers
    assert not ray.is_initialized()

with starting_early(None, Resources(cpus=4096)):
    early_node = named("raylet")
    with ray_session(None, MOST_EARLY_JOB_BYTES + 1):
        assert len(named("raylet")) == 1 and named("raylet") != early_node
assert not named("raylet")
"""


@pytest.mark.skipif(os.cpu_count() == 1, reason="The driver leaves no core to an early worker")
@pytest.mark.slow
def test_tune_takes_over_the_early_worker_and_a_large_job_gets_a_new_ray():
    Path("script.py").write_text(SCRIPT)
    command, environment = [sys.executable, "script.py"], os.environ | {"PYTHONPATH": str(ROOT)}
    for name in ("KMP_DUPLICATE_LIB_OK", "KMP_INIT_AT_FORK"):  # From this process's own imports.
        environment.pop(name, None)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
