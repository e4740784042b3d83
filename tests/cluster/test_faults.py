"""What clusters do to a sweep, done to real processes."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import optuna
import pytest
import torch
from ray._common.usage.usage_lib import get_cluster_config_to_report

from gsp_tune.search.agenda import FAILURES_TO_GIVE_UP
from tests.cluster.harness import alive, can_mount, until
from tests.helpers import COMMAND, free_port, optuna_storage

pytestmark = pytest.mark.cluster


def test_two_nodes_share_the_work_and_one_may_join_late_and_die(harness):
    resources = ("--num-cpus", 1, "--num-gpus", 1)
    hidden = (harness.home, harness.data)
    _, address = harness.node(None, *resources, hidden=hidden)
    harness.space(range(12))
    harness.hold(0)
    harness.hold(5)
    driver = harness.driver(RAY_ADDRESS=address)
    harness.reach(0, driver)  # The head's one slot is taken, so trials 1 to 5 need another node.
    second, _ = harness.node(address, *resources, hidden=hidden)
    harness.reach(5, driver)
    harness.kill(second)
    harness.release(0)
    harness.release(5)
    harness.finish(driver)
    harness.assert_exactly(12)
    nodes = [record.outcome.node for record in harness.records()]
    assert nodes[0] == nodes[5] != nodes[1] and set(harness.trials()["state"]) == {"complete"}

    fake = harness.root / "old/scipy-0.1.dist-info"
    fake.mkdir(parents=True)
    (fake / "METADATA").write_text("Metadata-Version: 2.1\nName: scipy\nVersion: 0.1\n")
    harness.node(address, *resources, PYTHONPATH=str(fake.parent))
    said = harness.finish(harness.driver("--fresh", "--address", address), status=2)
    assert "has scipy 0.1 (here" in said


def test_a_request_can_wait_for_a_node_that_has_yet_to_join(harness):
    _, address = harness.node(None, "--num-cpus", 0)
    harness.space(range(2))
    assert "No node can run" in harness.finish(harness.driver("--address", address), status=2)
    driver = harness.driver("resources.wait=true", "--address", address)
    until(lambda: "Searching" in harness.said(driver) or driver.poll() is not None)
    harness.node(address, "--num-cpus", 2)
    harness.finish(driver)
    harness.assert_exactly(2)


@pytest.mark.skipif(torch.cuda.is_available(), reason="its GPU has to be one that does not work")
def test_a_card_that_fails_its_kernel_is_named_and_memory_limits_the_workers(harness):
    (tools := harness.root / "bin").mkdir()
    (tools / "nvidia-smi").write_text("#!/bin/sh\necho 2000\n")  # Room for two workers.
    (tools / "nvidia-smi").chmod(0o755)
    resources = ("--num-cpus", 8, "--num-gpus", 1, "--memory", 2**30)
    _, address = harness.node(None, *resources, PATH=f"{tools}:{harness.environment['PATH']}")
    harness.space(range(3), dataset="digits")  # A smaller graph would be left to the cores.
    said = harness.finish(harness.driver("resources.gpus=1", "--address", address), status=2)
    assert f"The GPU of node {socket.gethostname()} cannot be used" in said
    assert not harness.records()
    said = harness.finish(harness.driver("--address", address))
    assert said.count("Its trials run on its CPU") == 1 and "allows 1 at a time, and not 2" in said
    harness.assert_exactly(3)


def test_packs_survive_a_killed_driver_and_a_lost_worker(harness):
    keys = {"method": "faulty.py:Packed", "lr": {"grid": [0.1, 0.2, 0.3, 0.4]}}
    harness.space(range(3), resources={"workers": 1, "pack": 4}, **keys)
    harness.hold(1)
    harness.reach(1, driver := harness.driver())
    harness.kill(driver)
    assert len(before := harness.records()) == 4
    harness.release(1)
    harness.hold(2)
    harness.reach(2, driver := harness.driver())
    os.kill(int(harness.starts()[-1][1]), signal.SIGKILL)
    harness.release(2)
    harness.finish(driver)
    harness.assert_exactly(12)
    trials = harness.trials()
    assert set(trials["state"]) == {"complete"} and not trials.duplicated(["act", "lr"]).any()
    # Each pack started once; the second again after the kill, the third again as two halves.
    assert [act for act, _ in harness.starts()][:-1] == list("011222")
    assert harness.records()[:4] == before


SAMPLER = """
import optuna

class Counting(optuna.samplers.RandomSampler):
    def sample_independent(self, study, trial, name, distribution):
        return str(trial.number) if name == "act" else super().sample_independent(
            study, trial, name, distribution
        )
"""


def test_an_own_sampler_with_two_objectives_and_a_warm_start_survives_a_kill(harness):
    (harness.home / "mine.py").write_text(SAMPLER)
    search = {"sampler": "mine.py:Counting", "objectives": ["accuracy", "sparsity"], "trials": 1}
    keys = {"act": {"choice": list("0123456")}, "lr": {"uniform": [0.1, 0.2]}, "search": search}
    harness.space([], resources={"workers": 1}, **keys)
    harness.finish(harness.driver())
    (earlier,), first = harness.records(), harness.out.rename(harness.home / "first")

    arguments = (f"search.start_from={first}", "search.trials=6", "seed=1")
    harness.hold(3)
    harness.reach(3, driver := harness.driver(*arguments))
    harness.kill(driver)
    before = harness.records()
    harness.release(3)
    harness.finish(harness.driver(*arguments))
    records = harness.records()
    assert len(before) == 3 and records[:3] == before
    assert [record.values["act"] for record in records] == list("012345")
    assert records[0].values["lr"] == earlier.values["lr"]
    study = optuna.load_study(study_name="main", storage=optuna_storage(harness.out))
    assert [len(trial.values) for trial in study.trials] == [2] * 6


@pytest.mark.skipif(torch.cuda.is_available(), reason="its GPU is only a number in Ray")
def test_small_jobs_also_use_the_cores_that_a_cards_workers_leave(harness):
    (tools := harness.root / "bin").mkdir()
    (tools / "nvidia-smi").write_text("#!/bin/sh\necho 1000\n")  # Room for one worker.
    (tools / "nvidia-smi").chmod(0o755)
    resources = ("--num-cpus", 2, "--num-gpus", 1, "--memory", 2**32)
    _, address = harness.node(None, *resources, PATH=f"{tools}:{harness.environment['PATH']}")
    harness.space(range(4))
    harness.hold(0)
    harness.hold(1)
    driver = harness.driver("--address", address)
    for act in (0, 1):  # Both are running at once.
        harness.reach(act, driver)
    harness.release(0)
    harness.release(1)
    harness.finish(driver)
    harness.assert_exactly(4)


def test_a_head_asks_no_cloud_who_it_is(harness, monkeypatch):
    asked = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        # Whatever Ray asks of any host ends at this proxy, which passes nothing on.
        through = dict.fromkeys(
            ["http_proxy", "HTTP_PROXY"], f"http://127.0.0.1:{proxy.server_port}"
        )
        through |= dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.0/8,localhost")
        _, address = harness.node(None, "--num-cpus", 1, **through)
        harness.space(range(1))
        harness.finish(harness.driver("--address", address))
        assert asked == []
        # The proxy does see the question that a head without our file would put.
        for name, value in through.items():
            monkeypatch.setenv(name, value)
        get_cluster_config_to_report(str(harness.root / "missing.yaml"))
        proxy.shutdown()
    assert len(asked) == 3


def test_a_driver_killed_at_any_stage_resumes_to_exactly_its_budget(harness):
    pretrain = {"pretrain.objective": "faulty.py:Held", "pretrain.folder": str(harness.root)}
    pretrain["pretrain.epochs"] = 3
    harness.space(range(8), controls=["dense"], resources={"workers": 1}, **pretrain)
    for stage in ("pretrain", 4, "final"):
        harness.hold(stage)
        driver = harness.driver()
        harness.reach(stage, driver)
        children = driver.children(recursive=True)
        workers = [child for child in children if child.name().startswith("ray::Implicit")]
        driver.kill()
        until(lambda workers=workers: workers and not any(map(alive, workers)))
        for child in children:  # Two of Ray's idle agents would wait for another minute.
            harness.kill(child)
        harness.release(stage)
    assert "Resuming" in harness.finish(harness.driver())
    harness.assert_exactly(8)
    # Trial 4 ran twice, and no other; then the winner once, and its held control twice.
    assert [act for act, _ in harness.starts()][:9] == list("012344567")
    assert len(harness.starts()) == 9 + 3 and len(harness.runs("pretrain")) == 1


def test_signals_stop_cleanly_and_the_folder_admits_one_driver_and_one_space(harness):
    harness.space(range(4))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        harness.hold(2)
        driver = harness.driver()
        harness.reach(2, driver)
        if number == signal.SIGINT:
            assert "Another gsp-tune is running" in harness.finish(harness.driver(), status=2)
        children = driver.children(recursive=True)
        os.killpg(driver.pid, number)  # As a terminal and a scheduler do.
        assert f"gsp-tune sweep space.yaml --out {harness.out}" in harness.finish(
            driver, status=130
        )
        until(lambda children=children: not any(map(alive, children)), 10)
        assert "RUNNING" not in {run.info.status for run in harness.runs()}
    harness.release(2)
    said = harness.finish(harness.driver("lr=0.5", "search.trials=3"), status=2)
    assert "lr: was 0.01, now 0.5" in said and "trials" not in said.partition("different space")[2]
    harness.finish(harness.driver())
    harness.assert_exactly(4)
    assert set(harness.trials()["state"]) == {"complete"}


def test_a_bad_trial_fails_alone_with_its_reason(harness):
    reasons = {
        "raise": "faulty.py, line",
        "nan": "diverged",
        "hang": "Timed out after 5 s",
        "kill": "worker died twice",
    }
    harness.space([*reasons, "fine"], search={"trial_timeout": 5})
    harness.finish(harness.driver())
    harness.assert_exactly(5)
    trials = harness.trials().set_index("act")
    failed = {
        run.data.params["act"]: run.data.tags["error"]
        for run in harness.runs("trial")
        if run.info.status == "FAILED"
    }
    for act, reason in reasons.items():
        assert (
            trials["state"][act] == "failed"
            and reason in trials["error"][act]
            and reason in failed[act]
        )
    assert "act: fine" in (harness.out / "best.yaml").read_text()
    assert (harness.start_counts()["kill"], harness.start_counts()["hang"]) == (2, 1)


def test_a_sweep_whose_trials_all_fail_stops_early_and_says_why(harness):
    harness.space(range(100), lam=2, resources={"workers": 1})
    said = harness.finish(harness.driver(), status=1)
    assert f"all {FAILURES_TO_GIVE_UP} trials failed" in said and "ValueError: as asked" in said


def test_short_trials_use_every_slot_also_after_a_death_in_bounded_memory(harness):
    harness.space([*range(120), "kill", *range(120, 300)], pause=0.05, resources={"workers": 2})
    harness.hold(100)
    harness.hold(299)
    driver, memory = harness.driver(), []
    for stage in (100, 299):
        harness.reach(stage, driver)
        memory.append(driver.memory_info().rss)
        harness.release(stage)
    harness.finish(driver)
    workers = [worker for _, worker in harness.starts()]
    assert len(set(workers[80:100])) == len(set(workers[-25:-5])) == 2
    assert len(set(workers)) <= 5  # Two, a replacement for each death, and one for the test.
    assert memory[1] - memory[0] < 200 * 300_000


def test_an_mlflow_outage_costs_nothing(harness, monkeypatch):
    port = free_port()

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return True

    def serve():
        command = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]
        server = harness.start(command, harness.root, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
        until(answers)
        return server

    server = serve()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    harness.space(range(10), checkpoints=True, resources={"workers": 1})
    harness.hold(4)
    driver = harness.driver()
    harness.reach(4, driver)
    until(lambda: len(harness.runs("trial")) >= 3)
    harness.kill(server)
    harness.release(4)
    assert "MLflow is incomplete" in harness.finish(driver)
    assert len(harness.trials()) == 10 and "" in set(harness.trials()["mlflow_run_id"])
    before = harness.starts()
    serve()
    assert "incomplete" not in harness.finish(harness.driver())
    harness.assert_exactly(10)
    assert harness.starts() == before


@pytest.mark.skipif(not can_mount(), reason="mounting a small disk needs root")
def test_a_full_disk_is_explained_and_the_folder_resumes(harness):
    (disk := harness.root / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", disk], check=True)
    try:
        harness.out = disk / "out"
        harness.space(range(6), resources={"workers": 1})
        harness.hold(3)
        driver = harness.driver()
        harness.reach(3, driver)
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(5_000_000))
        harness.release(3)
        assert "The disk is full" in harness.finish(driver, status=2)
        (disk / "filler").unlink()
        harness.finish(harness.driver())
        harness.assert_exactly(6)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_three_sweeps_start_together_on_a_fresh_workspace_from_any_folder(harness):
    harness.space(range(2), resources={"workers": 1})
    drivers = []
    for seed in range(3):
        (folder := harness.root / f"cwd{seed}").mkdir()
        drivers.append(
            harness.start([*COMMAND, "sweep", harness.home / "space.yaml", f"seed={seed}"], folder)
        )
    assert not any("incomplete" in harness.finish(driver) for driver in drivers)
    parents = [run.data.tags["mlflow.parentRunId"] for run in harness.runs("trial")]
    assert sorted(parents) == sorted([run.info.run_id for run in harness.runs("sweep")] * 2)
    assert not list(harness.root.glob("cwd*/*"))


def test_an_address_that_nothing_listens_on_fails_at_once(harness):
    harness.space(range(2))
    said = harness.finish(harness.driver("--address", f"127.0.0.1:{free_port()}"), status=2)
    assert "Could not join the Ray cluster" in said
