"""Kills one packed sweep at random moments, and checks that nothing is lost or done again.

Each run has a few trials more than the record holds, so that kills fall in every stage: the start,
the search, the test, the report and MLflow's completion.
"""

import argparse
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import optuna
import psutil

from benchmarks.system import COMMAND, PLAIN
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.held_out import read_held_out
from gsp_tune.tracking.store import open_client
from gsp_tune.workspace import Workspace

MORE_TRIALS = 16
KEYS = [
    "lam={loguniform: [1e-5, 1e-2]}",
    "lr={loguniform: [1e-4, 1e-2]}",
    "adapter=svd",
    "epochs=60",
]
KEYS += ["hidden=32", "layers=2", "controls=[]", "resources.pack=4", "resources.workers=1"]
STAGE = re.compile(
    r"^(Loading|Starting Ray|Pre-training|Searching|Testing|Writing|Completing)", re.M
)


def run(home: Path, trials: int, kill_after: float | None) -> str | None:
    """Returns the stage in which it killed the driver, or None if the sweep ended first."""
    command = [*COMMAND, "sweep", PLAIN, *KEYS, f"search.trials={trials}", "--out", home / "out"]
    with tempfile.TemporaryFile("w+") as log:
        environment = os.environ | {"GSP_TUNE_HOME": str(home)}
        driver = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log)
        with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            status = driver.wait(kill_after)
            log.seek(0)
            assert status == 0, log.read()
            return None
        for process in [driver, *driver.children(recursive=True)]:  # As when a machine dies.
            with suppress(psutil.Error):
                process.kill()
        driver.wait()
        log.seek(0)
        return ["Importing", *STAGE.findall(log.read())][-1]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    n_kills, rng, stages = parser.parse_args().kills, np.random.default_rng(0), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        home, started = Path(scratch), time.monotonic()
        folder = SweepFolder(home / "out")
        run(home, budget := MORE_TRIALS, None)
        longest, records = time.monotonic() - started, folder.trials()["main"]
        while stages.total() < n_kills:
            budget = max(budget, len(records) + MORE_TRIALS)
            if stage := run(home, budget, rng.uniform(0, longest)):
                stages[stage] += 1
            # A record has its trial's times, so one that ran again would differ.
            before, records = records, folder.trials()["main"]
            assert [record for record in before if record not in records] == []
        run(home, budget, None)

        records, study = (
            folder.trials()["main"],
            optuna.load_study(study_name="main", storage=folder.journal()),
        )
        assert [record.number for record in records] == list(range(budget))
        assert {record.state for record in records} == {"complete"} and len(study.trials) == budget
        assert len({(record.values["lam"], record.values["lr"]) for record in records}) == budget
        assert read_held_out(folder, "main").keys() == set(range(budget))
        client = open_client(Workspace(home))
        runs = client.search_runs(
            [client.get_experiment_by_name("gsp-tune").experiment_id], max_results=50_000
        )
        of_trials = [run for run in runs if run.data.tags["stage"] == "trial"]
        assert sorted(int(run.data.tags["trial"]) for run in of_trials) == list(range(budget))
        assert {run.info.status for run in of_trials} == {"FINISHED"}
        assert "RUNNING" not in {run.info.status for run in runs}
    print(f"{n_kills} kills, and {budget} trials: none lost or repeated. By stage: {dict(stages)}")


if __name__ == "__main__":
    main()
