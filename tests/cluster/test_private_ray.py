"""The private names of Ray that `cluster/private_ray.py` uses.

A failure here means that an upgrade has moved one. Mend that file, and then raise `TESTED_RAY` and
the bound in `pyproject.toml`.
"""

import inspect
import re
import subprocess
import sys
from pkgutil import resolve_name

import pytest
from ray._raylet import AuthenticationTokenLoader
from ray.tune.execution.tune_controller import TuneController
from ray.tune.experiment import Trial

from gsp_tune.cluster import private_ray
from gsp_tune.cluster.session import ray_session
from gsp_tune.errors import GspTuneError
from tests.cluster.harness import ROOT

PATCHED = re.findall(r'patch\("(ray\.[\w.]+)"', inspect.getsource(private_ray))


@pytest.mark.parametrize("name", PATCHED)
def test_ray_has_what_is_patched(name):
    owner, _, attribute = name.rpartition(".")
    assert hasattr(resolve_name(owner), attribute), f"Ray no longer has {name}"


def test_ray_has_what_is_called():
    assert callable(AuthenticationTokenLoader.instance().reset_cache)
    assert list(inspect.signature(TuneController.get_trials).parameters) == ["self"]
    assert Trial.PENDING == "PENDING"


def test_private_calls_stay_in_their_files():
    private = re.compile(r"\b(ray|torch)\._[a-z]|tune_controller\.")
    using = {p.name for p in (ROOT / "gsp_tune").rglob("*.py") if private.search(p.read_text())}
    assert using == {"private_ray.py"} and len(PATCHED) > 4


def test_another_release_of_ray_is_refused_before_anything_starts(monkeypatch):
    monkeypatch.setattr("ray.__version__", f"{private_ray.TESTED_RAY}0.1")
    monkeypatch.setattr("ray.init", None)
    with pytest.raises(GspTuneError, match=r"is installed\. Run: pip install"), ray_session(None):
        pass


def test_pip_installs_only_the_tested_release_of_ray():
    major, minor = map(int, private_ray.TESTED_RAY.split("."))
    bounds = f'"ray[tune]>={major}.{minor},<{major}.{minor + 1}"'
    assert bounds in (ROOT / "pyproject.toml").read_text()


FAILING = """
import psutil
from gsp_tune.cluster.session import ray_session
from gsp_tune.errors import GspTuneError

try:
    with ray_session(None):
        pass
except GspTuneError as error:
    print(error, f"Left running: {len(psutil.Process().children())}")
"""


def test_a_start_that_times_out_is_explained_and_leaves_no_process(monkeypatch):
    monkeypatch.setenv("RAY_gcs_server_port_wait_time_s", "0")
    done = subprocess.run([sys.executable, "-c", FAILING], capture_output=True, text=True)
    assert re.fullmatch(r"Ray did not start .*--address\. Left running: 0\n", done.stdout)
    assert "Traceback" not in done.stderr


COLLECTING = """
import threading, time, ray
from gsp_tune.cluster.connection import connect
from gsp_tune.config.settings import Resources

def litter(references):
    while references:
        cycle = [references.pop()]
        cycle.append(cycle)
        cycle = [[] for _ in range(3000)]
        time.sleep(0.0005)

with connect(None, Resources()):
    references = [ray.put(i) for i in range(5000)]
    threading.Thread(target=litter, args=[references], daemon=True).start()
print("survived")
"""


@pytest.mark.cluster
def test_a_thread_that_collects_garbage_while_ray_ends_does_not_end_the_driver(harness):
    assert "survived" in harness.finish(harness.start([sys.executable, "-c", COLLECTING]))
