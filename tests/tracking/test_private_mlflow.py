"""Each fails when what it names has moved in MLflow. `test_served.py` tests their effects."""

import math
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from gsp_tune.errors import GspTuneError
from gsp_tune.tracking import private_mlflow
from gsp_tune.tracking.changes import Change, Point, write_by_client
from gsp_tune.tracking.private_mlflow import SqliteRuns
from gsp_tune.tracking.steps import DatasetInput

TABLES = ["input_tags", "inputs", "datasets", "latest_metrics", "metrics", "tags", "params", "runs"]
DATA = DatasetInput("it's", "abc", "training", '{"classes": 2}')
POINTS = [Point("loss", value, 5, step) for step, value in enumerate([math.inf, 0.5, math.nan])]
HISTORY = [
    Change("", "λ", 1, None, "SCHEDULED", {"a": "1"}, {"t": "'", "u": ""}, [], POINTS[:2], (DATA,)),
    Change(points=[*POINTS[1:], Point("best", 0.9, 7, 0)], params={"b": "2"}, status="RUNNING"),
    Change(points=[Point("best", 0.1, 8, 0), Point("loss", 9, 9, 0)], tags={"t": "new"}),
    Change(name="renamed", ended=9, status="KILLED", untag=["u"]),
]


def rows_after(write, path):
    """Of every table, the rows that `HISTORY` adds for two runs, without ids."""
    with closing(sqlite3.connect(path)) as database:
        before = set(database.iterdump())
        for _ in range(2):
            run_id = ""
            for change in HISTORY:
                write(change := replace(change, run_id=run_id))
                run_id = change.run_id
        added = set(database.iterdump()) - before
        with database:
            for table in TABLES:
                database.execute(f"DELETE FROM {table}")
    return sorted(re.sub("[0-9a-f]{32}", "ID", row) for row in added)


def test_sqlite_gets_the_rows_that_the_client_would_write(client, workspace):
    path, experiment = workspace.root / "mlflow.db", client.create_experiment("e", "file:///a b/")
    expected = rows_after(lambda change: write_by_client(client, experiment, change), path)
    direct = SqliteRuns(path, experiment)
    assert expected and rows_after(lambda change: direct.write([change]), path) == expected


def test_sqlite_leaves_a_bad_batch_and_another_schema_to_the_client(client, workspace):
    path, experiment = workspace.root / "mlflow.db", client.create_experiment("e", "file:///a")
    direct, good = SqliteRuns(path, experiment), replace(HISTORY[0])
    assert not direct.write([good, Change("no such run", tags={"a": "b"})])
    assert not good.run_id and not client.search_runs([experiment])
    client.delete_experiment(experiment)
    assert not direct.write([good])
    client.restore_experiment(experiment)
    assert direct.write([replace(good)])
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'newer'")
    assert not direct.write([good])


def test_both_signs_of_serving_are_there():
    from importlib.util import find_spec

    from mlflow.pyfunc.utils.environment import _simulate_serving_environment

    assert not private_mlflow.is_serving() and find_spec("mlflow.pyfunc.scoring_server.app")
    with _simulate_serving_environment():
        assert private_mlflow.is_serving()


def test_the_front_page_has_a_script_to_go_before():
    assert "<script" in private_mlflow.front_page()


def test_a_name_that_has_moved_gets_a_message_with_the_tested_release(monkeypatch):
    monkeypatch.delattr("mlflow.store.db.utils._get_schema_version")
    with pytest.raises(GspTuneError, match=r"_get_schema_version.*pip install 'mlflow==3\.\d+"):
        private_mlflow.schema_revision("sqlite:///new.db")
