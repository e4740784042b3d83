"""Writes runs to one MLflow store. Writing the same run again changes nothing."""

import json
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from gsp_tune.errors import GspTuneError
from gsp_tune.record.documents import Manifest
from gsp_tune.storage import digest
from gsp_tune.tracking.layout import LAYOUT_TAG, saved_layout
from gsp_tune.tracking.pyfunc import save_model
from gsp_tune.tracking.runs import PARENT, Run
from gsp_tune.tracking.store import is_server, open_client, store_lock
from gsp_tune.workspace import Workspace

SWEEP_TAG, KEY_TAG, WINNER_TAG = "gsp_tune.sweep", "gsp_tune.key", "winner"
LONGEST_VALUE = 5000


class Writer:
    """Finds the sweep's runs that the store already has."""

    def __init__(self, workspace: Workspace, manifest: Manifest) -> None:
        self._client = open_client(workspace)
        self._uid, self._tracking = manifest.uid, manifest.tracking
        self._ours = f"tags.`{SWEEP_TAG}` = '{self._uid}'"
        self._layout = saved_layout(self._ours, manifest.metric)
        with store_lock(workspace):
            self.experiment_id = self._experiment(workspace)
        self.run_ids: dict[str, str] = {}
        self._ended: set[str] = set()
        self._winners: set[str] = set()
        self._finals: dict[str, str] = {}
        for run in self._existing():
            key = run.data.tags[KEY_TAG]
            self.run_ids[key] = run.info.run_id
            if run.info.status != "RUNNING":
                self._ended.add(key)
            if run.data.tags.get(WINNER_TAG) == "true":
                self._winners.add(key)
            if key.startswith("final/"):
                self._finals[key] = run.info.run_name

    def write(self, run: Run) -> None:
        """A run is ended last, so one that is still running is known to be incomplete."""
        if run.key == PARENT or run.key not in self._ended:
            run_id = self._created(run)
            self._log(run_id, run)
            self._upload(run_id, run)
            if run.ended is None:
                self._client.update_run(run_id, run.status)
            else:
                self._client.set_terminated(run_id, run.status, _milliseconds(run.ended))
                self._ended.add(run.key)
        if run.key == PARENT:
            self._client.set_experiment_tag(self.experiment_id, LAYOUT_TAG, self._layout)
        if run.key.startswith("final/"):
            if self._finals.setdefault(run.key, run.name) != run.name:
                self._rename(run.key, run.name)
            if run.register_as:
                self._register(self.run_ids[run.key], run.register_as)

    def mark_winners(self, winners: Collection[str], finals: Collection[str]) -> None:
        """A larger budget can change a winner; earlier final runs stay, under another name."""
        for key in self._winners - set(winners):
            self._client.delete_tag(self.run_ids[key], WINNER_TAG)
        for key in set(winners) - self._winners:
            self._client.set_tag(self.run_ids[key], WINNER_TAG, "true")
        self._winners = set(winners)
        for key, name in self._finals.items():
            if key not in finals and not name.startswith("superseded "):
                self._rename(key, f"superseded {name}")

    def _rename(self, key: str, name: str) -> None:
        self._client.update_run(self.run_ids[key], name=name)
        self._finals[key] = name

    def _experiment(self, workspace: Workspace) -> str:
        name = self._tracking.experiment
        if (found := self._client.get_experiment_by_name(name)) is None:
            # Left to itself, a database keeps artifacts in ./mlruns, wherever that happens to be.
            served = is_server(self._client.tracking_uri)
            artifacts = None if served else (workspace.root / "artifacts").as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self._client.create_experiment(name, artifacts, tags)
        if found.lifecycle_stage == "deleted":
            raise GspTuneError(
                f"the experiment '{name}' is deleted; restore it, or set tracking.experiment"
            )
        return found.experiment_id

    def _existing(self) -> Iterator[Any]:
        token = None
        while True:
            page = self._client.search_runs([self.experiment_id], self._ours, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _created(self, run: Run) -> str:
        if run.key not in self.run_ids:
            tags = {SWEEP_TAG: self._uid, KEY_TAG: run.key, "mlflow.source.name": "gsp-tune"}
            if run.key != PARENT:
                tags["mlflow.parentRunId"] = self.run_ids[PARENT]
            started = _milliseconds(run.started)
            created = self._client.create_run(self.experiment_id, started, tags, run.name)
            self.run_ids[run.key] = created.info.run_id
        return self.run_ids[run.key]

    def _log(self, run_id: str, run: Run) -> None:
        from mlflow.entities import Metric, Param, RunTag

        # With the record's own time, MLflow takes a point that is sent again for the same point.
        when = _milliseconds(run.ended or run.started)
        points = [(name, 0, value) for name, value in run.metrics.items()]
        points += [(name, *point) for name, curve in run.curves.items() for point in curve]
        tags = self._tracking.tags | run.tags
        self._client.log_batch(
            run_id,
            [Metric(name, value, when, step) for name, step, value in points],
            [Param(_name(key), _text(value)) for key, value in run.params.items()],
            [RunTag(_name(key), _text(value)) for key, value in tags.items()],
        )

    def _upload(self, run_id: str, run: Run) -> None:
        if not (run.files or run.documents or run.model):
            return
        with tempfile.TemporaryDirectory() as scratch:
            staged = Path(scratch, "artifacts")
            for name in (*run.files, *run.documents):
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
            for name, source in run.files.items():
                shutil.copyfile(source, staged / name)
            for name, content in run.documents.items():
                text = content if isinstance(content, str) else json.dumps(content, indent=1)
                (staged / name).write_text(text, "utf-8")
            if run.model:
                shutil.move(save_model(run.model, Path(scratch)), staged / "model")
            self._client.log_artifacts(run_id, str(staged))

    def _register(self, run_id: str, name: str) -> None:
        from mlflow.exceptions import MlflowException

        try:
            self._client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        versions = self._client.search_model_versions(f"run_id = '{run_id}'")
        version = next((v for v in versions if v.name == name), None)
        if version is None:
            source = f"{self._client.get_run(run_id).info.artifact_uri}/model"
            version = self._client.create_model_version(name, source, run_id)
        # Once per version: rebuilding an old sweep's report must not take the alias back.
        alias = self._tracking.alias
        if alias and version.tags.get("gsp_tune.alias") != alias:
            self._client.set_registered_model_alias(name, alias, version.version)
            self._client.set_model_version_tag(name, version.version, "gsp_tune.alias", alias)


def _name(key: str) -> str:
    """MLflow allows few characters in a name, and reads it as a path."""
    safe = re.sub(r"[^\w\- ./]|\.\.|^[./]|/\.?(?=/|$)", "_", key)[:200]
    return safe if safe == key else f"{safe}_{digest(key)[:4]}"


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:LONGEST_VALUE]


def _milliseconds(seconds: float) -> int:
    return round(1000 * seconds)
