"""Writes one sweep's runs to one MLflow store. Writing the same run again changes nothing."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from gsp_tune.storage import digest
from gsp_tune.tracking import failures, store
from gsp_tune.tracking.changes import Change, write_by_client
from gsp_tune.tracking.layout import LAYOUT_TAG, saved_layout
from gsp_tune.tracking.models import Models
from gsp_tune.tracking.private_mlflow import SqliteRuns
from gsp_tune.tracking.run_state import Stored
from gsp_tune.tracking.steps import (
    CONTENT_TAG,
    ENCODER_FILE,
    ENCODER_LINK,
    OPEN,
    RUN_ID,
    SWEEP,
    Close,
    Reply,
    Run,
    Step,
    Winners,
    cell_key,
)
from gsp_tune.workspace import Workspace

SWEEP_TAG, KEY_TAG, WINNER_TAG = "gsp_tune.sweep", "gsp_tune.key", "winner"
PARENT_TAG = "mlflow.parentRunId"


class Connection:
    """A writer, made anew after an outage: what arrived of a broken batch has to be looked up."""

    def __init__(self, workspace: Workspace, manifest: dict[str, Any]) -> None:
        self._workspace, self._manifest = workspace, manifest
        self._writer: Writer | None = None

    def write(self, steps: list[Step]) -> Reply:
        """Whatever is wrong with MLflow is in the reply."""
        try:
            self._writer = self._writer or Writer(self._workspace, self._manifest)
            return self._writer.write(steps)
        except Exception as error:
            self._writer, uri = None, store.tracking_uri(self._workspace)
            passes = not failures.is_refusal(error)
            return Reply(blocked=failures.explained(error, uri), is_outage=passes)


class Writer:
    """Finds the sweep's runs that the store already has."""

    def __init__(self, workspace: Workspace, manifest: dict[str, Any]) -> None:
        self._client, self._manifest = store.open_client(workspace), manifest
        self._uri, self._tracking = store.tracking_uri(workspace), manifest["tracking"]
        self._ours = f"tags.`{SWEEP_TAG}` = '{manifest['uid']}'"
        self._experiment_id = store.experiment_id(
            self._client, self._tracking["experiment"], workspace
        )
        self._stored = {run.data.tags[KEY_TAG]: Stored.of(run) for run in self._existing()}
        database = store.sqlite_file(self._uri)
        self._sqlite = SqliteRuns(database, self._experiment_id) if database else None
        self._models = Models(self._client, self._experiment_id, workspace, self._tracking)
        self._reply = Reply(run_ids={key: run.run_id for key, run in self._stored.items()})
        self._has_layout = False

    def write(self, steps: list[Step]) -> Reply:
        """Goes on past what the store refuses. Raises if it is down, or refuses the sweep's run."""
        for kind, alike in groupby(steps, _kind):
            plain = {}
            for step in alike:
                if isinstance(step, Winners):
                    self._mark(step)
                elif isinstance(step, Close):
                    self._close(step)
                elif kind == "alone":
                    self._write_with_files(step)
                else:
                    plain[step.key] = self._change(step, ending=True)
            self._apply(plain)
        self._prepare_layout()
        reply, self._reply = self._reply, Reply()
        reply.experiment_id = self._experiment_id
        return reply

    def _change(self, run: Run, ending: bool) -> Change:
        stored = self._stored.get(run.key) or Stored()
        links = {SWEEP_TAG: self._manifest["uid"], KEY_TAG: run.key}
        if parent := run.parent and self._stored.get(run.parent, self._stored.get(SWEEP)):
            links[PARENT_TAG] = parent.run_id
        if stored.is_whole and not run.is_summary:
            change = stored.retagged(links)
            if run.tags["stage"] == "final" and stored.name != run.name:  # No longer superseded.
                change.name = run.name
            return change
        tags = {"mlflow.source.name": "gsp-tune"} | self._tracking["tags"] | run.tags | links
        change = stored.filled(run, tags, partial(self._last_step, stored.run_id))
        return stored.end(change, run.status, run.ended, whole=True) if ending else change

    def _write_with_files(self, run: Run) -> None:
        needed = run.is_summary or not self._stored.get(run.key, Stored()).is_whole
        if not self._apply({run.key: self._change(run, ending=False)}):
            return
        stored, whole = self._stored[run.key], False
        if needed:
            with self._unless_refused("store files"):
                self._upload(stored.run_id, run)
                if run.model:
                    self._models.log(stored.run_id, run)
                whole = True
            self._apply({run.key: stored.end(Change(stored.run_id), run.status, run.ended, whole)})
        if run.model and run.model.register_as and stored.is_whole:
            ours = {other.run_id for other in self._stored.values()}
            with self._unless_refused(f"finish registering '{run.model.register_as}'"):
                self._models.register(stored.run_id, run, ours)

    def _mark(self, chosen: Winners) -> None:
        """A winner can change. The final runs of an earlier one stay, under another name."""
        changes = {}
        for key, stored in self._stored.items():
            if stored.tags.get("cell") == chosen.cell:
                change = stored.retagged({WINNER_TAG: "true"} if key in chosen.winners else {})
                if key not in chosen.winners and stored.tags.get(WINNER_TAG) == "true":
                    change.untag.append(WINNER_TAG)
                superseded = stored.tags.get("stage") == "final" and key not in chosen.finals
                if superseded and not stored.name.startswith("superseded "):
                    change.name = f"superseded {stored.name}"
                changes[key] = change
        self._apply(changes)

    def _close(self, close: Close) -> None:
        changes, now = {}, time.time()
        for key, stored in self._stored.items():
            stage = stored.tags.get("stage")
            if stored.status in OPEN and (close.status or stage not in ("sweep", "cell")):
                change = stored.retagged({"state": "interrupted"} if stage == "trial" else {})
                status = close.status if key == SWEEP else "KILLED"
                changes[key] = stored.end(change, status, now, whole=False)
        self._apply(changes)

    def _apply(self, changes: dict[str, Change]) -> bool:
        """Writes the changes, and returns whether the store took them all."""
        left = {key: change for key, change in changes.items() if not change.is_empty}
        at_once = bool(left and self._sqlite and self._sqlite.write(list(left.values())))
        for key, change in list(left.items()):
            with self._unless_refused("write a run", vital=key == SWEEP and not change.run_id):
                if not at_once:
                    write_by_client(self._client, self._experiment_id, change)
                self._stored.setdefault(key, Stored()).note(change)
                del left[key]
            if change.run_id:  # Also of one that was created and then refused something.
                self._stored.setdefault(key, Stored(change.run_id, tags=change.tags))
                self._reply.run_ids[key] = change.run_id
        return not left

    @contextmanager
    def _unless_refused(self, doing: str, vital: bool = False) -> Iterator[None]:
        """Notes an error that is the write's own. Raises one that is the store's."""
        try:
            yield
        except Exception as error:
            if vital or failures.is_outage(error):
                raise
            if not failures.is_refusal(error):
                self._client.get_experiment(self._experiment_id)  # Raises if the store is down.
            text = f"Could not {doing}: {failures.explained(error, self._uri)}"
            self._reply.refusals.setdefault(f"{doing.split()[0]} {failures.kind_of(error)}", text)

    def _upload(self, run_id: str, run: Run) -> None:
        """An encoder that another run of the experiment has stored is only referred to."""
        if not isinstance(encoder := run.files.get(ENCODER_FILE), Path):
            return self._upload_files(run_id, run.files)
        content = digest(encoder)
        holders = self._client.search_runs(
            [self._experiment_id], f"tags.`{CONTENT_TAG}` = '{content}'", max_results=1
        )
        if not holders or holders[0].info.run_id == run_id:
            self._upload_files(run_id, run.files)
            self._client.set_tag(run_id, CONTENT_TAG, content)
            return None
        others = {name: file for name, file in run.files.items() if name != ENCODER_FILE}
        return self._upload_files(
            run_id, others | {ENCODER_LINK: f"runs:/{holders[0].info.run_id}/encoder"}
        )

    def _upload_files(self, run_id: str, files: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in files.items():
                (path := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(content, Path):
                    shutil.copyfile(content, path)
                elif isinstance(content, str):
                    is_note = path.name == "README.md"
                    path.write_text(
                        content.replace(RUN_ID, run_id) if is_note else content, "utf-8"
                    )
                else:
                    content(path)
            if files:
                self._client.log_artifacts(run_id, scratch)

    def _prepare_layout(self) -> None:
        """Saves the UI's view, once the runs that it unfolds exist."""
        first, *others = self._manifest["cells"]
        keys = [SWEEP, cell_key(first["name"])] if others else [SWEEP]
        if not self._has_layout and all(key in self._stored for key in keys):
            unfolded = [self._stored[key].run_id for key in keys]
            layout = saved_layout(self._ours, self._manifest, unfolded, store.is_server(self._uri))
            with self._unless_refused("prepare the UI's view"):
                self._client.set_experiment_tag(self._experiment_id, LAYOUT_TAG, layout)
            self._has_layout = True

    def _last_step(self, run_id: str, curve: str) -> int:
        return max(point.step for point in self._client.get_metric_history(run_id, curve))

    def _existing(self) -> Iterator[Any]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment_id], self._ours, page_token=token)
            yield from page
            if not (token := page.token):
                return


def _kind(step: Step) -> str:
    """Consecutive runs without files are written at once, unless one may be another's parent."""
    if not isinstance(step, Run) or step.files or step.model:
        return "alone"
    return step.tags["stage"] if step.is_summary else "child"
