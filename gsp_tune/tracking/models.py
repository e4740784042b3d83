"""A final run's fitted model as a logged model, and as a version in the registry."""

import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import mlflow
from mlflow.entities import LoggedModelOutput, Metric

from gsp_tune.data.graph import Dataset
from gsp_tune.data.load import load_as_fitted, missing_file
from gsp_tune.errors import GspTuneError
from gsp_tune.inference.disclosure import rows_held
from gsp_tune.inference.stored import members_of
from gsp_tune.storage import Bundle
from gsp_tune.tracking import readmes
from gsp_tune.tracking.pyfunc import save_model
from gsp_tune.tracking.run_state import milliseconds, params_of
from gsp_tune.tracking.steps import Run
from gsp_tune.tracking.store import is_server
from gsp_tune.workspace import Workspace

ALIAS_TAG, NO_GRAPH_TAG = "gsp_tune.alias", "gsp_tune.lacks_graph"


class Models:
    """Logs and registers the models of one experiment. Doing either again changes nothing."""

    def __init__(
        self,
        client: mlflow.MlflowClient,
        experiment: str,
        workspace: Workspace,
        tracking: dict[str, Any],
    ) -> None:
        self._client, self._experiment = client, experiment
        self._workspace, self._alias = workspace, tracking["alias"]
        self._with_graph = tracking["with_graph"]
        if self._with_graph is None:  # A user's rows go to no shared store unless they say so.
            files = urlsplit(client.get_experiment(experiment).artifact_location).scheme
            self._with_graph = not is_server(client.tracking_uri) and files in ("", "file")

    def log(self, run_id: str, run: Run, data: Dataset | None = None) -> str:
        """The id of the run's model, or of a second one that also holds the graph of `data`."""
        assert run.model and run.ended
        meta = Bundle.read(run.model.path, "model").meta
        if (held := rows_held(meta)) and not self._with_graph:
            raise GspTuneError(
                f"The model of '{run.name}' stays in the sweep's folder. {held} To store it here "
                "all the same, set tracking.with_graph=true."
            )
        client, name = self._client, "model-with-graph" if data else "model"
        wanted = f"source_run_id = '{run_id}' AND name = '{name}'"
        model = next(iter(client.search_logged_models([self._experiment], wanted)), None)
        if model is None:
            model = client.create_logged_model(
                self._experiment, name, run_id, params=params_of(run)
            )
        if model.status == "READY":
            return model.model_id
        with tempfile.TemporaryDirectory() as scratch:
            ids, to_register = (run_id, model.model_id), bool(run.model.register_as)
            saved = save_model(run.model.path, data, Path(scratch), *ids, to_register)
            note = readmes.of_model(
                run.model.description, f"runs:/{run_id}/{name}", bool(data), meta
            )
            (saved / "README.md").write_text(note, "utf-8")
            client.log_model_artifacts(model.model_id, str(saved))
            # MLflow finds a logged model by its run's URI only in the process's default store.
            if data is None:
                client.log_artifacts(run_id, str(saved), name)
        outputs = client.get_run(run_id).outputs
        if not outputs or model.model_id not in (
            output.model_id for output in outputs.model_outputs
        ):
            client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
        # At the time and step of the run's own, so that the run gets no second point.
        (on,), when = run.datasets, milliseconds(run.ended)
        linked = (when, 0, model.model_id, on.name, on.digest)
        client.log_batch(run_id, [Metric(k, value, *linked) for k, value in run.metrics.items()])
        client.finalize_logged_model(model.model_id, "READY")
        return model.model_id

    def register(self, run_id: str, run: Run, ours: Collection[str]) -> None:
        """Registers the run's model. `ours` are the ids of the sweep's runs.

        Raises afterwards if the model should hold its graph, and the data is gone.
        """
        assert run.model and run.model.register_as
        client, name = self._client, run.model.register_as
        newest_first = client.search_model_versions(
            f"name = '{name}'", order_by=["version_number DESC"]
        )
        versions = [version for version in newest_first if version.run_id in ours]
        version = next((version for version in versions if version.run_id == run_id), None)
        lacks_graph = self._with_graph and (version is None or NO_GRAPH_TAG in version.tags)
        data = self._data_of(run) if lacks_graph else None
        if data or version is None:
            uri, tags = f"models:/{self.log(run_id, run, data)}", {NO_GRAPH_TAG: "true"}
            version = mlflow.register_model(uri, name, tags=None if data else tags)
        if not version.description:
            client.update_model_version(name, version.version, run.model.description)
        if self._alias:
            self._move_alias(version, [other for other in versions if other is not version])
        if lacks_graph and not data:
            raise GspTuneError(
                f"Version {version.version} cannot answer for ids, because the data that it was "
                "fitted on has moved or changed. Run the sweep again on that data."
            )

    def _move_alias(self, version: Any, earlier: list[Any]) -> None:
        """Moves it once for each new winner, so that an old sweep's report cannot take it back."""
        client, name, alias = self._client, version.name, str(self._alias)
        marked = [str(other.version) for other in earlier if other.tags.get(ALIAS_TAG) == alias]
        holder = str(client.get_registered_model(name).aliases.get(alias))
        if version.tags.get(ALIAS_TAG) != alias or holder in marked:
            client.set_registered_model_alias(name, alias, version.version)
            client.set_model_version_tag(name, version.version, ALIAS_TAG, alias)
        for number in marked:
            client.delete_model_version_tag(name, number, ALIAS_TAG)

    def _data_of(self, run: Run) -> Dataset | None:
        """What the run's model was fitted on, if that can still be read as it was."""
        assert run.model
        model, *_ = members_of(Bundle.read(run.model.path, "model"))
        with suppress(GspTuneError, OSError):
            if not missing_file(spec := model.meta["config"]["dataset"]):
                data = load_as_fitted(spec, model, self._workspace)
                return data if data.fingerprint == run.datasets[0].digest else None
        return None
