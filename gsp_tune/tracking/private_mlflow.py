"""All that gsp-tune takes from MLflow beyond its public API. See docs/development.md."""

import math
import os
import sqlite3
import sys
import uuid
import warnings
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gsp_tune.tracking.changes import CONTEXT_TAG, DATASET_SOURCE, Change

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

COLUMNS = {
    "runs": "run_uuid name source_type source_name entry_point_name user_id status start_time "
    "end_time source_version lifecycle_stage artifact_uri experiment_id deleted_time",
    "params": "key value run_uuid",
    "tags": "key value run_uuid",
    "metrics": "key value timestamp run_uuid step is_nan",
    "latest_metrics": "key value timestamp step is_nan run_uuid",
    "datasets": "dataset_uuid experiment_id name digest dataset_source_type dataset_source "
    "dataset_schema dataset_profile",
    "inputs": "input_uuid source_type source_id destination_type destination_id step",
    "input_tags": "input_uuid name value",
}
# In the order in which they run.
STATEMENTS = {
    "create": "INSERT INTO runs VALUES "
    "(?, ?, 'UNKNOWN', '', '', 'unknown', 'RUNNING', ?, NULL, '', 'active', ?, ?, NULL)",
    "update": "UPDATE runs SET name = coalesce(?, name), status = coalesce(?, status), "
    "end_time = coalesce(?, end_time) WHERE run_uuid = ?",
    "param": "INSERT INTO params VALUES (?, ?, ?)",
    "tag": "INSERT OR REPLACE INTO tags VALUES (?, ?, ?)",
    "untag": "DELETE FROM tags WHERE key = ? AND run_uuid = ?",
    "point": "INSERT OR IGNORE INTO metrics VALUES (?1, ?2, ?3, ?6, ?4, ?5)",
    "latest": "INSERT INTO latest_metrics VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (key, run_uuid) "
    "DO UPDATE SET value = excluded.value, timestamp = excluded.timestamp, step = excluded.step, "
    "is_nan = excluded.is_nan "
    "WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)",
    "dataset": "INSERT OR IGNORE INTO datasets VALUES (?, ?, ?, ?, ?, ?, NULL, ?)",
    "input": "INSERT INTO inputs SELECT ?, 'DATASET', dataset_uuid, 'RUN', ?, 0 FROM datasets "
    "WHERE experiment_id = ? AND name = ? AND digest = ?",
    "context": "INSERT INTO input_tags VALUES (?, ?, ?)",
}


class SqliteRuns:
    """Many runs in one transaction, as the very rows that MLflow's client would write.

    The client takes several transactions for each run, and builds an object for each value.
    """

    def __init__(self, path: Path, experiment_id: str) -> None:
        self._path, self._experiment = path, int(experiment_id)

    @classmethod
    def of(cls, path: Path | None, experiment_id: str) -> "SqliteRuns | None":
        """None without a file, or if its tables are not those that this was tested on."""
        if path is None:
            return None
        with closing(_connect(path)) as database:
            for table, columns in COLUMNS.items():
                found = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
                if found != columns.split():
                    return None
        return cls(path, experiment_id)

    def write(self, changes: list[Change]) -> bool:
        """All, or none and False where the client has to find out which of them is at fault."""
        run_ids = [change.run_id or uuid.uuid4().hex for change in changes]
        active = "FROM experiments WHERE experiment_id = ? AND lifecycle_stage = 'active'"
        with closing(_connect(self._path)) as database:
            database.execute("PRAGMA foreign_keys = ON")
            found = database.execute(f"SELECT artifact_location {active}", [self._experiment])
            # A query or fragment in the location would have to stay at its end.
            if not (root := (found.fetchall() or [[""]])[0][0]) or {"?", "#"} & set(root):
                return False
            rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
            for run_id, change in zip(run_ids, changes, strict=True):
                self._add(rows, run_id, change, root.rstrip("/"))
            try:
                with database:
                    for name, statement in STATEMENTS.items():
                        database.executemany(statement, rows[name])
            except (sqlite3.IntegrityError, UnicodeError):
                return False
        for run_id, change in zip(run_ids, changes, strict=True):
            change.run_id = run_id
        return True

    def _add(self, rows: dict[str, list[Any]], run: str, change: Change, root: str) -> None:
        name, experiment = change.name, self._experiment
        if not change.run_id:
            rows["create"].append(
                (run, name, change.started, f"{root}/{run}/artifacts", experiment)
            )
        rows["update"].append((name, change.status, change.ended, run))
        tags = change.tags | ({"mlflow.runName": name} if name else {})
        rows["tag"] += [(*pair, run) for pair in tags.items()]
        rows["param"] += [(*pair, run) for pair in change.params.items()]
        rows["untag"] += [(key, run) for key in change.untag]
        latest, largest = {}, sys.float_info.max
        for key, value, timestamp, step in change.points:
            is_nan = math.isnan(value)
            held = 0 if is_nan else max(-largest, min(value, largest))
            latest[key] = (key, held, timestamp, step, is_nan, run)
            rows["point"].append(latest[key])
        rows["latest"] += latest.values()
        for data in change.datasets:
            link, which = uuid.uuid4().hex, (experiment, data.name, data.digest)
            rows["dataset"].append((uuid.uuid4().hex, *which, *DATASET_SOURCE, data.profile))
            rows["input"].append((link, run, *which))
            rows["context"].append((link, CONTEXT_TAG, data.context))


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=20, uri=True)


def left_to_the_model(signature: "ModelSignature") -> "ModelSignature":
    """Marks it as MLflow marks one from type hints: the model checks its own input.

    MLflow's check would refuse a folder or a PyG graph, and drop unknown keys in silence.
    """
    signature._is_signature_from_type_hint = True
    return signature


def is_serving() -> bool:
    """Whether a model's input comes from a request. Either sign is enough, should one move."""
    flagged = os.environ.get("_MLFLOW_IS_IN_SERVING_ENVIRONMENT", "").lower() in ("true", "1")
    return flagged or "mlflow.pyfunc.scoring_server.app" in sys.modules


def server_app(uri: str, artifacts: Path) -> Any:
    """The ASGI application that `mlflow server` would run on that store, once in a process."""
    from mlflow.server import constants

    os.environ |= {
        constants.BACKEND_STORE_URI_ENV_VAR: uri,
        constants.REGISTRY_STORE_URI_ENV_VAR: os.environ.get("MLFLOW_REGISTRY_URI") or uri,
        constants.ARTIFACT_ROOT_ENV_VAR: "mlflow-artifacts:/",
        constants.SERVE_ARTIFACTS_ENV_VAR: "true",
        constants.ARTIFACTS_DESTINATION_ENV_VAR: str(artifacts),
        # Nothing here runs the workers that its jobs would need.
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with warnings.catch_warnings(action="ignore"):  # About MLflow's own imports.
        from mlflow.server.fastapi_app import app
    return app


def front_page() -> str:
    """The HTML that starts MLflow's UI."""
    import mlflow

    return (Path(mlflow.__file__).parent / "server/js/build/index.html").read_text("utf-8")
