"""Which MLflow store a workspace uses, and how to reach it quietly."""

import logging
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import AcquireReturnProxy

from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.storage import digest, exclusive, replacing
from gsp_tune.tracking import private_mlflow
from gsp_tune.tracking.layout import LAYOUT
from gsp_tune.tracking.steps import ENCODER_LINK
from gsp_tune.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

REGISTERED = re.compile(r"models:/([^/@]+)(?:@([^/]+)|/(\d+))")
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # By default one call to a server that is down retries for four minutes. The mirror retries for
    # itself, and looks first, so that it never creates a run twice.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}


def import_mlflow() -> None:
    """Sets `ENVIRONMENT` first, since MLflow reads some of its settings when it is imported."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow  # noqa: F401

    logging.getLogger("alembic").setLevel(logging.ERROR)


@contextmanager
def restoring_settings() -> Iterator[None]:
    """In a user's program, their own calls to MLflow must not inherit our `ENVIRONMENT`."""
    unset = ENVIRONMENT.keys() - os.environ.keys()
    try:
        yield
    finally:
        for name in unset:
            os.environ.pop(name, None)


def tracking_uri(workspace: Workspace) -> str:
    """`MLFLOW_TRACKING_URI`, else SQLite in the workspace."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{workspace.mlflow_db}"


def registry_uri(workspace: Workspace) -> str:
    """`MLFLOW_REGISTRY_URI`, else the tracking store."""
    return os.environ.get("MLFLOW_REGISTRY_URI") or tracking_uri(workspace)


def sqlite_file(uri: str) -> Path | None:
    """The file of a plain SQLite URI, and None for any other."""
    path = uri.removeprefix("sqlite:///")
    return None if path == uri or {"?", "%"} & set(path) or path == ":memory:" else Path(path)


def is_own(workspace: Workspace) -> bool:
    """Whether the store is the workspace's own, however `MLFLOW_TRACKING_URI` spells its path."""
    prefix, _, path = tracking_uri(workspace).partition("sqlite:///")
    return not prefix and Path(path).resolve() == workspace.mlflow_db.resolve()


def is_unmade(workspace: Workspace) -> bool:
    """Whether the store is the workspace's own, and does not exist yet."""
    return is_own(workspace) and not workspace.mlflow_db.exists()


def may_refuse(workspace: Workspace, experiment: str) -> bool:
    """Whether a sweep has to wait for MLflow's first answer to know that its runs are welcome.

    It need not if the store is the workspace's own, and is new or as an earlier sweep left it.
    """
    if is_unmade(workspace):
        return False
    if not is_own(workspace) or registry_uri(workspace) != tracking_uri(workspace):
        return True
    if not all(os.access(path, os.W_OK) for path in (workspace.mlflow_db, workspace.artifacts)):
        return True
    location = private_mlflow.artifact_location(workspace.mlflow_db, experiment)
    return location != workspace.artifacts.as_uri()


def is_server(uri: str) -> bool:
    """Whether it is a tracking server, as opposed to a database that is written directly."""
    return urlsplit(uri).scheme in ("http", "https", "databricks") or uri == "databricks"


def without_credentials(uri: str) -> str:
    """Returns the URI without its user, password and query, so that it can be printed."""
    parts = urlsplit(uri)
    return uri.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1).partition("?")[0]


def runs_page(base: str, experiment_id: str, shared: bool = True) -> str:
    """`shared` asks for the prepared layout, which only `gsp-tune ui` shows unasked."""
    # Without `workflowType` the UI opens its page for language models.
    query = "workflowType=machine_learning"
    if shared:
        query += f"&viewStateShareKey={LAYOUT}"
    return f"{base.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def open_client(workspace: Workspace) -> "MlflowClient":
    """Creates a new database's tables, and mends the store of a workspace that has moved."""
    import_mlflow()
    from mlflow import MlflowClient

    tracking, registry = tracking_uri(workspace), registry_uri(workspace)
    # Two processes that create a database's tables at once both crash.
    with store_lock(workspace):
        if is_unmade(workspace):  # Aside, since one that is killed halfway could never be opened.
            with replacing(workspace.mlflow_db) as new:
                MlflowClient(f"sqlite:///{new}")
        for uri in {tracking, registry}:
            require_same_schema(uri)
        client = MlflowClient(tracking, registry)
        # A linked database is shared with other workspaces, and did not move with this one.
        if is_own(workspace) and not workspace.mlflow_db.is_symlink():
            private_mlflow.follow_artifacts(workspace.mlflow_db, workspace.artifacts)
        return client


def experiment_id(client: "MlflowClient", name: str, workspace: Workspace) -> str:
    """Returns the id of the experiment of that name, which it creates if there is none."""
    with store_lock(workspace):
        if (experiment := client.get_experiment_by_name(name)) is None:
            # Left to itself, a database keeps artifacts in ./mlruns, wherever that happens to be.
            artifacts = None if is_server(tracking_uri(workspace)) else workspace.artifacts.as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(name, artifacts, tags)
    if experiment.lifecycle_stage == "deleted":
        raise GspTuneError(
            f"The experiment '{name}' is deleted. Restore it, or set tracking.experiment."
        )
    return experiment.experiment_id


def require_same_schema(uri: str) -> None:
    """MLflow would upgrade some databases in place, which locks out all who use an older one."""
    from mlflow import __version__

    revision = private_mlflow.schema_revision(uri)
    if revision is None:
        return
    current, *older = private_mlflow.known_revisions()
    if revision in older:
        raise GspTuneError(
            f"The database has an older schema ({revision}) than MLflow {__version__} uses. "
            "Install the MLflow that made it; or, if nobody needs that one any more, back the "
            f"database up and run: mlflow db upgrade {shlex.quote(without_credentials(uri))}"
        )
    if revision != current:
        raise GspTuneError(
            f"The database {without_credentials(uri)} has a newer schema ({revision}) than MLflow "
            f"{__version__} knows. Upgrade MLflow here: pip install --upgrade mlflow"
        )


def store_lock(workspace: Workspace) -> AcquireReturnProxy:
    """Held while anything is created in the store."""
    return exclusive(workspace.root / ".mlflow.lock")


def locate(where: str, workspace: Workspace) -> Path:
    """A local path as it is; an MLflow URI downloaded into the workspace."""
    if ":/" not in where or Path(where).exists():
        return Path(where)
    try:
        with restoring_settings():
            path = _downloaded(where, workspace)
            link = path / Path(ENCODER_LINK).name
            return _downloaded(link.read_text(), workspace) if link.is_file() else path
    except GspTuneError:
        raise
    except Exception as error:  # Whatever the store behind the URI raises.
        raise GspTuneError(
            f"Could not fetch {where} from MLflow ({one_line(error, 200)}). "
            "Check the URI, and MLFLOW_TRACKING_URI or GSP_TUNE_HOME."
        ) from error


def _downloaded(source: str, workspace: Workspace) -> Path:
    client = open_client(workspace)
    from mlflow.artifacts import download_artifacts

    # MLflow would look a model up in the process's default store, whichever it is given.
    if (named := REGISTERED.fullmatch(source)) and not os.environ.get("MLFLOW_TRACKING_URI"):
        name, alias, version = named.groups()
        version = version or client.get_model_version_by_alias(name, alias).version
        source = client.get_model_version_download_uri(name, version)
    target = workspace.root / "cache" / "downloads" / digest(client.tracking_uri, source)
    target.mkdir(parents=True, exist_ok=True)
    return Path(
        download_artifacts(
            source,
            dst_path=str(target),
            tracking_uri=tracking_uri(workspace),
            registry_uri=registry_uri(workspace),
        )
    )
