"""An encoder as a version in MLflow's registry, which `pretrain.checkpoint` can name."""

import shutil
import tempfile
from pathlib import Path

from gsp_tune.config.settings import Tracking
from gsp_tune.errors import GspTuneError
from gsp_tune.storage import Bundle
from gsp_tune.tracking import readmes, store
from gsp_tune.tracking.steps import RUN_ID
from gsp_tune.workspace import Workspace

KIND_TAG = "gsp_tune.kind"


def register_encoder(path: Path, tracking: Tracking, workspace: Workspace) -> str:
    """Stores the encoder in a run of its own, under `register_as`. Returns its version's URI."""
    store.import_mlflow()
    from gsp_tune.tracking import failures

    try:
        return _registered(path, tracking, workspace)
    except Exception as error:  # Whatever the store raises.
        why = failures.explained(error, store.tracking_uri(workspace))
        raise GspTuneError(f"The encoder is in {path}, but is not registered. {why}") from error


def _registered(path: Path, tracking: Tracking, workspace: Workspace) -> str:
    client, name = store.open_client(workspace), str(tracking.register_as)
    meta = Bundle.read(path, "encoder").meta
    existing = client.search_registered_models(f"name = '{name}'")
    if existing and existing[0].tags.get(KIND_TAG) != "encoder":
        raise GspTuneError(f"'{name}' is the name of a model that predicts. Choose another.")
    experiment = store.experiment_id(client, tracking.experiment, workspace)
    tags = {key: str(value) for key, value in tracking.tags.items()} | {"stage": "pretrain"}
    run = client.create_run(experiment, tags=tags, run_name=f"pretrain: {meta['title']}").info
    status = "FAILED"
    try:
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copyfile(path, Path(scratch, "encoder.safetensors"))
            note = readmes.ENCODER.replace(RUN_ID, run.run_id)
            Path(scratch, "README.md").write_text(note, "utf-8")
            client.log_artifacts(run.run_id, scratch, "encoder")
        status = "FINISHED"
    finally:
        client.set_terminated(run.run_id, status)
    if not existing:
        client.create_registered_model(name, {KIND_TAG: "encoder"})
    source = f"{run.artifact_uri}/encoder"
    version = client.create_model_version(name, source, run.run_id, description=meta["title"])
    if tracking.alias:
        client.set_registered_model_alias(name, tracking.alias, version.version)
    return f"models:/{name}/{version.version}"
