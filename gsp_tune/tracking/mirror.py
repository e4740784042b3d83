"""One background thread that copies the sweep's record to MLflow, and never holds the search up.

The folder is the record, so whatever an outage misses is written by the next run or report.
"""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from gsp_tune.errors import one_line
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.trials import TrialRecord
from gsp_tune.report.results import Results
from gsp_tune.storage import read_document, write_document
from gsp_tune.tracking.runs import PARENT, Run, Runs, trial_key
from gsp_tune.tracking.store import import_mlflow, tracking_uri, without_credentials
from gsp_tune.tracking.writer import Writer
from gsp_tune.workspace import Workspace

RETRY_SECONDS = 15


class Mirror(Listener):
    """Queues each event as a write."""

    def __init__(self, folder: SweepFolder, workspace: Workspace, display: Listener) -> None:
        import_mlflow()  # Here, because two threads that import at once can deadlock.
        self._folder, self._workspace, self._runs = folder, workspace, Runs(folder)
        self._display = display
        self._ledger = folder.path / "mlflow.json"
        stored = read_document(self._ledger, "mlflow-runs") if self._ledger.exists() else {}
        self.run_ids: dict[str, str] = stored.get("runs", {})
        self.experiment_id: str | None = stored.get("experiment_id")
        self.error = ""
        """Why the last attempt to write failed; empty if it did not."""
        self._steps: deque[Callable[[Writer], None]] = deque()
        self._changed = threading.Condition()
        self._attempts, self._waiting, self._closed = 0, False, False
        self._write(self._runs.parent)
        threading.Thread(target=self._work, name="mlflow-mirror", daemon=True).start()

    def encoder_ready(self, key: str) -> None:
        self._write(lambda: self._runs.encoder(key))

    def trial_ended(self, trial: TrialRecord) -> None:
        self._write(lambda: self._runs.trial(trial))

    def cell_ended(self, name: str) -> None:
        def step(writer: Writer) -> None:
            for run in self._runs.finals(*Results.read(self._folder, name).cells):
                writer.write(run)

        self._add(step)

    def catch_up(self, results: Results) -> None:
        """Queue all that the folder holds. What MLflow has already costs nothing."""
        for path in sorted(self._folder.path.glob("encoders/[!.]*.safetensors")):
            self.encoder_ready(path.stem)
        winners, finals = set(), set()
        for cell in results.cells:
            for trial in cell.trials:
                self.trial_ended(trial)
            if cell.winner and cell.choice.trial is not None:
                winners.add(trial_key(cell.name, cell.choice.trial))
            for run in self._runs.finals(cell):
                self._add(lambda writer, run=run: writer.write(run))  # type: ignore[misc]
                finals.add(run.key)
                if run.tags["role"] == "winner":
                    winners.add(run.key)
        self._add(lambda writer: writer.mark_winners(winners, finals))

    def end_parent(self, results: Results | None, status: str) -> None:
        """Queues the sweep's own run, with its figures if there are `results`."""
        self._write(lambda: self._runs.parent(results, status))

    def drop_backlog(self) -> None:
        """Forgets all but the write in progress."""
        with self._changed:
            while len(self._steps) > 1:
                self._steps.pop()

    def flush(self, timeout: float | None = None) -> None:
        """Wait until all is written, or until one more attempt has failed."""
        with self._changed:
            failed, self._waiting = self._attempts, True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._steps or self._attempts > failed, timeout)
            self._waiting = False
        ledger = {"experiment_id": self.experiment_id, "runs": dict(self.run_ids)}
        with suppress(OSError):  # Only a convenience: MLflow's own tags say the same.
            write_document(self._ledger, "mlflow-runs", ledger)

    def close(self) -> None:
        """Ends the thread."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def trial_run_ids(self, results: Results) -> dict[tuple[str, int], str]:
        """By cell and trial; empty where not yet written."""
        trials = ((cell.name, trial.number) for cell in results.cells for trial in cell.trials)
        return {trial: self.run_ids.get(trial_key(*trial), "") for trial in trials}

    @property
    def parent_run_id(self) -> str | None:
        """None until it is written."""
        return self.run_ids.get(PARENT)

    def _write(self, run: Callable[[], Run]) -> None:
        self._add(lambda writer: writer.write(run()))

    def _add(self, step: Callable[[Writer], None]) -> None:
        with self._changed:
            self._steps.append(step)
            self._changed.notify_all()

    def _work(self) -> None:
        writer = None
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._steps or self._closed)
                if self._closed:
                    return
                step = self._steps[0]
            try:
                if writer is None:
                    writer = Writer(self._workspace, self._runs.manifest)
                    self.run_ids, self.experiment_id = writer.run_ids, writer.experiment_id
                step(writer)
            except Exception as error:  # Whatever is wrong with MLflow, the search goes on.
                writer, uri = None, tracking_uri(self._workspace)
                shown = without_credentials(uri)
                reason = one_line(error, 10_000).replace(uri.rstrip("/"), shown)[:300]
                if not self.error and not self._waiting:
                    self._display.note(f"Cannot write to MLflow at {shown}. Going on without it.")
                with self._changed:
                    self.error, self._attempts = f"{shown}: {reason}", self._attempts + 1
                    self._waiting = False
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._waiting or self._closed, RETRY_SECONDS)
            else:
                with self._changed:
                    self._steps.popleft()
                    self.error = ""
                    self._changed.notify_all()
