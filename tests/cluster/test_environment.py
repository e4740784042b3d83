import os

import pytest
import ray

from gsp_tune.cluster.connection import connect
from gsp_tune.cluster.runner import run_tasks
from gsp_tune.config.settings import Resources


@pytest.mark.cluster
def test_no_variable_is_added_while_ray_runs_and_none_is_left(monkeypatch):
    """Adding one moves libc's table of them, and a thread of Ray's that is reading it crashes."""
    added, putenv = [], os.putenv

    def watched(name, value):
        if ray.is_initialized() and os.fsdecode(name) not in os.environ:
            added.append(name)
        putenv(name, value)

    monkeypatch.setenv("TUNE_GLOBAL_CHECKPOINT_S", "5")
    monkeypatch.setattr(os, "putenv", watched)
    before = dict(os.environ)
    with connect("local", Resources()) as cluster:
        run_tasks(lambda: None, cluster)
    assert added == []
    assert dict(os.environ) == before
