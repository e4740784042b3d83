"""A workspace that the command really cannot write."""

import os
import subprocess
import sys

import pandas as pd
import pytest

from gsp_tune.config.catalog import benchmark_named
from gsp_tune.report.predictions import PredictionFile
from tests.data.test_benchmarks import photo_file
from tests.tracking.sample import sweep_folder

# Root writes anywhere, until it gives up this capability.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
SCRIPT = """
import pytest
from gsp_tune.cli.commands import app
from gsp_tune.config.catalog import PUBLISHED, Counts
from gsp_tune.data.load import load_dataset
from gsp_tune.errors import GspTuneError
from gsp_tune.workspace import Workspace

workspace = Workspace.from_environment()
with pytest.raises(PermissionError):
    (workspace.root / "file").touch()

for _ in range(2):  # The second meets a receipt that the first could not renew.
    app(["predict", str(workspace.sweeps / "sweep"), "--to", "p.csv"], standalone_mode=False)
with pytest.raises(GspTuneError, match="Cannot write .*Permission denied.*--to"):
    to = str(workspace.root / "p.csv")
    app(["predict", str(workspace.sweeps / "sweep"), "--to", to], standalone_mode=False)

PUBLISHED["Photo"] = Counts(4, 8, 4, 2)
assert load_dataset("Photo", workspace).graph.n_nodes == 4
with pytest.raises(GspTuneError, match="Cannot download Cora into .*GSP_TUNE_HOME"):
    load_dataset("Cora", workspace)
"""


@pytest.mark.slow
def test_predict_needs_no_write_to_the_workspace(workspace, tmp_path):
    sweep_folder(workspace.sweeps / "sweep")
    earlier = {"id": ["1"], "label": "a", "known_label": "", "score_a": 1.0}
    PredictionFile(tmp_path / "p.csv", workspace, "predictions").write(pd.DataFrame(earlier))
    raw = workspace.downloads / benchmark_named("Photo").raw
    raw.mkdir(parents=True)
    (raw / "amazon_electronics_photo.npz").write_bytes(photo_file())

    subprocess.run(["chmod", "-R", "a-w", workspace.root], check=True)
    command = [*AS_A_USER, sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", workspace.root], check=True)
    assert done.returncode == 0, done.stderr
    assert len(pd.read_csv("p.csv")) == 150
