"""Which MLflow store a workspace uses, and how to reach it quietly."""

import logging
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from filelock import AcquireReturnProxy

from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.storage import digest, exclusive, replacing
from gsp_tune.tracking.layout import LAYOUT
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
    """MLflow reads some of its settings when it is imported."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow  # noqa: F401

    logging.getLogger("alembic").setLevel(logging.ERROR)


def tracking_uri(workspace: Workspace) -> str:
    """`MLFLOW_TRACKING_URI`, else SQLite in the workspace."""
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{workspace.root / 'mlflow.db'}"


def sqlite_file(uri: str) -> Path | None:
    """The file of a plain SQLite URI, and None for any other."""
    path = uri.removeprefix("sqlite:///")
    return None if path == uri or {"?", "%"} & set(path) or path == ":memory:" else Path(path)


def is_unmade(workspace: Workspace) -> bool:
    """Whether the store is the workspace's own, and does not exist yet."""
    own = workspace.root / "mlflow.db"
    return tracking_uri(workspace) == f"sqlite:///{own}" and not own.exists()


def is_server(uri: str) -> bool:
    """Whether it is a tracking server, as opposed to a database that is written directly."""
    return urlsplit(uri).scheme in ("http", "https", "databricks") or uri == "databricks"


def without_credentials(uri: str) -> str:
    """Fit to print."""
    parts = urlsplit(uri)
    return uri.replace(parts.netloc, parts.netloc.rpartition("@")[2], 1).partition("?")[0]


def runs_page(base: str, experiment_id: str, shared: bool = True) -> str:
    """`shared` asks for the prepared layout, which only `gsp-tune ui` shows unasked."""
    # Without `workflowType` the UI opens its page for language models.
    query = "workflowType=machine_learning" + f"&viewStateShareKey={LAYOUT}" * shared
    return f"{base.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def open_client(workspace: Workspace) -> "MlflowClient":
    """Creates a database's tables if need be."""
    import_mlflow()
    from mlflow import MlflowClient

    uri = tracking_uri(workspace)
    # Two processes that create a database's tables at once both crash.
    with store_lock(workspace):
        if is_unmade(workspace):  # Aside, since one that is killed halfway could never be opened.
            with replacing(workspace.root / "mlflow.db") as new:
                MlflowClient(f"sqlite:///{new}")
        return MlflowClient(uri, os.environ.get("MLFLOW_REGISTRY_URI") or uri)


def store_lock(workspace: Workspace) -> AcquireReturnProxy:
    """Held while anything is created in the store."""
    return exclusive(workspace.root / ".mlflow.lock")


def locate(where: str, workspace: Workspace) -> Path:
    """A local path as it is; an MLflow URI downloaded into the workspace."""
    if ":/" not in where or Path(where).exists():
        return Path(where)
    try:
        client = open_client(workspace)
        from mlflow.artifacts import download_artifacts

        source = where
        # MLflow would look a model up in the process's default store, whichever it is given.
        if (named := REGISTERED.fullmatch(where)) and not os.environ.get("MLFLOW_TRACKING_URI"):
            name, alias, version = named.groups()
            version = version or client.get_model_version_by_alias(name, alias).version
            source = client.get_model_version_download_uri(name, version)
        target = workspace.root / "cache" / "downloads" / digest(client.tracking_uri, source)
        target.mkdir(parents=True, exist_ok=True)
        uri = tracking_uri(workspace)
        registry = os.environ.get("MLFLOW_REGISTRY_URI") or uri
        return Path(
            download_artifacts(
                source, dst_path=str(target), tracking_uri=uri, registry_uri=registry
            )
        )
    except Exception as error:  # Whatever the store behind the URI raises.
        raise GspTuneError(
            f"Could not fetch {where} from MLflow ({one_line(error, 200)}). "
            "Check the URI, and MLFLOW_TRACKING_URI or GSP_TUNE_HOME."
        ) from error
