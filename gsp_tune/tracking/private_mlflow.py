"""All that gsp-tune takes from MLflow beyond its public API. See docs/development.md."""

import math
import os
import sqlite3
import sys
import uuid
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.tracking.changes import CONTEXT_TAG, DATASET_SOURCE, NO_END, Change

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

TESTED_MLFLOW, TESTED_REVISION = "3.19", "a8f7c2d654e9"
"""The release of MLflow on which this file was tested, and the revision of its schema."""
# In the order in which they run. They remove an end time where the client can only store NO_END.
STATEMENTS = {
    "create": "INSERT INTO runs VALUES "
    "(?, ?, 'UNKNOWN', '', '', 'unknown', 'RUNNING', ?, NULL, '', 'active', ?, ?, NULL)",
    "update": "UPDATE runs SET name = coalesce(?, name), status = coalesce(?, status), "
    f"end_time = nullif(coalesce(?, end_time), {NO_END}) WHERE run_uuid = ?",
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
ACTIVE_LOCATION = "SELECT artifact_location FROM experiments WHERE lifecycle_stage = 'active'"
# The tables and columns that say where files are.
ARTIFACT_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("trace_tags", "value"),
]


@contextmanager
def _explaining_moved_names() -> Iterator[None]:
    """Surrounds the use of names that any release of MLflow may move or remove."""
    try:
        yield
    except (ImportError, AttributeError, FileNotFoundError) as error:
        if isinstance(error, ImportError) and not (error.name or "").startswith("mlflow"):
            raise  # A database's driver is missing, which has its own remedy.
        raise GspTuneError(
            f"gsp-tune cannot work with MLflow {version('mlflow')} ({one_line(error, 200)}). "
            f"Install the release that it was tested on: pip install 'mlflow=={TESTED_MLFLOW}.*'"
        ) from error


class SqliteRuns:
    """Many runs in one transaction, as the very rows that MLflow's client would write.

    The client takes several transactions for each run, and builds an object for each value.
    """

    def __init__(self, path: Path, experiment_id: str) -> None:
        self._path, self._experiment = path, int(experiment_id)

    def write(self, changes: list[Change]) -> bool:
        """Writes all of the changes or none, and returns whether it has written them.

        The client has to write them on an untested schema, or to find out which one is at fault.
        """
        run_ids = [change.run_id or uuid.uuid4().hex for change in changes]
        with closing(_connect(self._path)) as database:
            # At each write, since the database may be upgraded while a sweep runs.
            if not _has_tested_schema(database):
                return False
            database.execute("PRAGMA foreign_keys = ON")
            query = f"{ACTIVE_LOCATION} AND experiment_id = ?"
            (root,) = database.execute(query, [self._experiment]).fetchone() or [""]
            # A query or fragment in the location would have to stay at its end.
            if not root or {"?", "#"} & set(root):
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


def artifact_location(path: Path, experiment: str) -> str | None:
    """Where an active experiment keeps its files, read without the seconds that MLflow's import
    takes. None if only MLflow can tell: on another release or schema, or for another experiment."""
    if version("mlflow").split(".")[:2] != TESTED_MLFLOW.split("."):
        return None
    with suppress(sqlite3.Error), closing(_connect(path)) as database:
        if _has_tested_schema(database):
            row = database.execute(f"{ACTIVE_LOCATION} AND name = ?", [experiment]).fetchone()
            return row[0] if row else None
    return None


def follow_artifacts(path: Path, folder: Path) -> None:
    """Points the SQLite store at `folder` for the files that were moved or copied there.

    MLflow stores absolute locations, and has no call that changes one. A former location is known
    by a run whose files are in `folder` now, so an experiment that keeps its own elsewhere stays.
    """
    new_root = folder.as_uri()
    runs_elsewhere = (
        "SELECT artifact_location, run_uuid FROM experiments JOIN runs USING (experiment_id) "
        "WHERE artifact_location LIKE 'file:%' AND artifact_location != ?"
    )
    with closing(_connect(path)) as database:
        runs = database.execute(runs_elsewhere, [new_root]).fetchall()
        old_roots = {root for root, run_id in runs if (folder / run_id).is_dir()}
        if old_roots and not _has_tested_schema(database):
            raise GspTuneError(
                f"The workspace has moved, and {path} still looks for its files in "
                f"{min(old_roots)}. gsp-tune can correct that only in a database of MLflow "
                f"{TESTED_MLFLOW}. Move the workspace back, or set the database aside and run "
                "`gsp-tune report` on each sweep to fill a new one."
            )
        with database:  # One transaction.
            for old_root, (table, column) in product(old_roots, ARTIFACT_COLUMNS):
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    {"old": old_root, "new": new_root},
                )


@_explaining_moved_names()
def schema_revision(uri: str) -> str | None:
    """Read without MLflow's client, which may migrate the database that it opens.

    None for a database without tables, and for a store that is no database.
    """
    from mlflow.store.db import db_types, utils

    if urlsplit(uri).scheme.partition("+")[0] not in db_types.DATABASE_ENGINES:
        return None
    engine = utils.create_sqlalchemy_engine_with_retry(uri)
    try:
        return utils._get_schema_version(engine)
    finally:
        engine.dispose()


@cache
@_explaining_moved_names()
def known_revisions() -> list[str]:
    """The schemas that the installed MLflow knows, from its own back to the oldest."""
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    migrations = ScriptDirectory.from_config(_get_alembic_config(""))
    return [migration.revision for migration in migrations.walk_revisions()]


def _has_tested_schema(database: sqlite3.Connection) -> bool:
    revisions = database.execute("SELECT version_num FROM alembic_version").fetchall()
    return revisions == [(TESTED_REVISION,)]


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=20, uri=True)


def left_to_the_model(signature: "ModelSignature") -> "ModelSignature":
    """Marks it as MLflow marks one from type hints: the model checks its own input.

    MLflow's check would refuse a folder or a PyG graph, and drop unknown keys in silence.
    """
    signature._is_signature_from_type_hint = True
    return signature


def is_serving() -> bool:
    """Whether MLflow's server says that it runs the model.

    Another release may give neither sign, so the guard in `paths.py` does not rely on this.
    """
    flagged = os.environ.get("_MLFLOW_IS_IN_SERVING_ENVIRONMENT", "").lower() in ("true", "1")
    return flagged or "mlflow.pyfunc.scoring_server.app" in sys.modules


@_explaining_moved_names()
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


@_explaining_moved_names()
def front_page() -> str:
    """The HTML that starts MLflow's UI."""
    import mlflow

    return (Path(mlflow.__file__).parent / "server/js/build/index.html").read_text("utf-8")
