"""Copies the sweep's record to MLflow in batches, and never holds the search up.

The folder is the record, so whatever an outage misses is written by the next run or report.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.trials import TrialRecord
from gsp_tune.report.results import CellResult, Results
from gsp_tune.storage import read_document, write_document
from gsp_tune.tracking import store
from gsp_tune.tracking.process import WriterProcess
from gsp_tune.tracking.runs import Runs
from gsp_tune.tracking.steps import SWEEP, Close, Reply, Run, Step, cell_key, encoder_key, trial_key
from gsp_tune.tracking.tally import Tally
from gsp_tune.workspace import Workspace

BATCH_SECONDS, RETRY_SECONDS, FIRST_REPLY_SECONDS = 1, 15, 10
# Starting the writer would slow the start of Ray's workers. It waits for them at most this long.
LONGEST_HOLD_SECONDS = 10
# About a second's work on SQLite, and on anything else: a stop waits for the batch in progress.
LOCAL_BATCH, REMOTE_BATCH = 500, 20


class _Queued(NamedTuple):
    due: float
    steps: Callable[[], list[Step]]


class Mirror(Listener):
    """Queues the latest state of each run. A thread hands those to the process that writes."""

    def __init__(self, folder: SweepFolder, workspace: Workspace, display: Listener) -> None:
        self._folder, self._runs, self._display = folder, Runs(folder), display
        manifest, uri = self._runs.manifest, store.tracking_uri(workspace)
        self._where = store.without_credentials(uri)
        self._most = LOCAL_BATCH if store.sqlite_file(uri) else REMOTE_BATCH
        self._may_refuse = store.may_refuse(workspace, manifest.tracking.experiment)
        self._held_until = 0.0
        """The monotonic time before which nothing is written, unless `flush` asks for it."""
        self._ledger = folder.ledger_path
        stored = read_document(self._ledger, "mlflow-runs") if self._ledger.exists() else {}
        self.run_ids: dict[str, str] = stored.get("runs", {})
        self.experiment_id: str | None = stored.get("experiment_id")
        self._tallies: dict[str | None, Tally] = {}
        """By cell; None is the whole sweep."""
        self._queue: dict[str, _Queued] = {}
        self._changed = threading.Condition()
        self._busy = self._hurried = self._closed = self._connected = False
        self._failures, self._blocked = 0, ""
        self._refusals: dict[str, str] = {}
        self._first: Reply | None = None
        self._told: set[str] | None = None
        """The kinds of trouble that the user has heard of; None until the sweep is under way."""
        self._process = WriterProcess(workspace, manifest.model_dump(mode="json"))
        threading.Thread(target=self._work, name="mlflow-mirror", daemon=True).start()

    @property
    def error(self) -> str:
        """Why MLflow is incomplete; empty if it is not."""
        reasons = self._blocked or " ".join(self._refusals.values())
        return reasons and f"{self._where}: {reasons.rstrip('.')}"

    @property
    def parent_run_id(self) -> str | None:
        """The id of the sweep's run, or None until that is written."""
        return self.run_ids.get(SWEEP)

    def trial_run_ids(self, results: Results) -> dict[tuple[str, int], str]:
        """Returns the runs' ids by cell and trial. An id is empty until its run is written."""
        trials = ((cell.name, trial.number) for cell in results.cells for trial in cell.trials)
        return {trial: self.run_ids.get(trial_key(*trial), "") for trial in trials}

    def begin(self, results: Results) -> None:
        """The sweep starts, or resumes from those results."""
        if self._may_refuse:
            self._process.start()
        else:
            self._held_until = time.monotonic() + LONGEST_HOLD_SECONDS
        self._count(results)
        self._put("start", lambda: [self._runs.sweep_started(self._tallies[None])])
        self._put_all(results, waiting="SCHEDULED")

    def start_writing(self) -> None:
        """Starts the writer now, whatever it was waiting for."""
        self._held_until = 0.0
        self._process.start()

    def require_usable(self) -> None:
        """Raises if the store has refused the sweep's run or files. An outage is only noted."""
        with self._changed:
            if self._may_refuse:
                self._changed.wait_for(lambda: self._first, FIRST_REPLY_SECONDS)
            first = self._first or Reply()
            refused = " ".join(first.refusals.values())
            if not refused and not first.is_outage:
                refused = first.blocked
            if refused:
                raise GspTuneError(f"MLflow at {self._where}: {refused}")
            self._told = set()
            self._tell()

    def encoder_progressed(self, key: str, meta: dict[str, Any]) -> None:
        self._end_hold_soon()
        self._put(encoder_key(key), lambda: [self._runs.pretraining(key, meta)])

    def encoder_ready(self, key: str) -> None:
        self._put(encoder_key(key), lambda: [self._runs.encoder(key)])

    def trial_progressed(self, trial: TrialRecord) -> None:
        self._end_hold_soon()
        # Held back, so that a trial which ends meanwhile is written only once.
        self._put_trial(trial, BATCH_SECONDS)
        self._put_cell(trial.cell, "RUNNING")

    def trial_ended(self, trial: TrialRecord) -> None:
        self._held_until = 0.0
        self._put_trial(trial)
        for tally in (self._tallies[None], self._tallies[trial.cell]):
            tally.add(trial)
        self._put_cell(trial.cell, "RUNNING")
        self._put(SWEEP, lambda: [self._runs.sweep(self._tallies[None])])

    def cell_ended(self, name: str) -> None:
        def steps() -> list[Step]:
            return self._concluded(*Results.read(self._folder, name).cells)

        self._put(f"finals/{name}", steps, last=True)

    def catch_up(self, results: Results) -> None:
        """Queues all that the folder holds, and closes the runs that it does not explain."""
        self.start_writing()
        self._put_all(results, waiting=None)

    def end(self, results: Results) -> None:
        """Queues the cells' runs and the sweep's own, with the verdicts and the report's files."""
        runs, tallies = self._runs, self._tallies

        def ended(cell: CellResult) -> list[Step]:
            return [runs.cell_ended(cell, tallies[cell.name], with_files=True)]

        if runs.has_cell_runs:
            for cell in results.cells:
                self._put(cell_key(cell.name), partial(ended, cell))
        self._put(SWEEP, lambda: [runs.sweep_ended(tallies[None], results)], last=True)

    def abandon(self, status: str, timeout: float) -> None:
        """Writes what half the time allows. Then closes every run, the sweep's with `status`."""
        self.flush(timeout / 2)
        with self._changed:
            self._queue.clear()
        self._put("close", lambda: [Close(status)])
        self.flush(timeout / 2)

    def flush(self, timeout: float | None = None) -> bool:
        """Waits until all is written, which it returns, or until one more attempt has failed."""
        with self._changed:
            failed, self._hurried = self._failures, True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_idle() or self._failures > failed, timeout)
            self._hurried, done = False, self._is_idle()
            ledger = {"experiment_id": self.experiment_id, "runs": dict(self.run_ids)}
        with suppress(OSError):  # Only a convenience: MLflow's own tags say the same.
            write_document(self._ledger, "mlflow-runs", ledger)
        return done

    def close(self) -> None:
        """Ends the thread and the process."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._process.close()

    def _count(self, results: Results) -> None:
        metric, cells = self._runs.manifest.metric, results.cells
        self._tallies |= {cell.name: Tally(metric, cell.trials) for cell in cells}
        self._tallies[None] = Tally(metric, (trial for cell in cells for trial in cell.trials))

    def _put_all(self, results: Results, waiting: str | None) -> None:
        """Cells without a winner get the status `waiting`. What MLflow has costs no write."""
        self._count(results)
        with self._changed:
            self._refusals.clear()  # Each is tried again now.
        self._put(SWEEP, lambda: [self._runs.sweep(self._tallies[None])])
        for cell in results.cells:
            self._put_cell(cell.name, None if cell.winner else waiting)
        for path in sorted(self._folder.path.glob("encoders/[!.]*.safetensors")):
            self.encoder_ready(path.stem)
        for cell in results.cells:
            for trial in cell.trials:
                self._put_trial(trial)
            if cell.winner:
                self._put(f"finals/{cell.name}", partial(self._concluded, cell), last=True)
        self._put("close", lambda: [Close()], last=True)

    def _concluded(self, cell: CellResult) -> list[Step]:
        finals, winners = self._runs.finals(cell)
        steps: list[Step] = [*finals, winners]
        if self._runs.has_cell_runs:
            steps.append(self._runs.cell_ended(cell, self._tallies[cell.name]))
        return steps

    def _put_trial(self, trial: TrialRecord, delay: float = 0) -> None:
        self._put(trial_key(trial.cell, trial.number), lambda: [self._runs.trial(trial)], delay)

    def _put_cell(self, name: str, status: str | None) -> None:
        if self._runs.has_cell_runs:
            self._put(cell_key(name), lambda: [self._runs.cell(name, self._tallies[name], status)])

    def _put(
        self, key: str, steps: Callable[[], list[Step]], delay: float = 0, last: bool = False
    ) -> None:
        """Takes the place of what waits under that key, or goes to the end if `last`."""
        with self._changed:
            due = time.monotonic() + delay
            waiting = self._queue.pop(key, None) if last else self._queue.get(key)
            self._queue[key] = _Queued(min(due, waiting.due) if waiting else due, steps)

    def _end_hold_soon(self) -> None:
        """A worker has started its job."""
        self._held_until = min(self._held_until, time.monotonic() + BATCH_SECONDS)

    def _is_idle(self) -> bool:
        return not (self._queue or self._busy)

    def _work(self) -> None:
        pause = 0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or self._is_urgent(), pause)
                if self._closed:
                    return
                now = float("inf") if self._hurried else time.monotonic()
                if now < self._held_until:
                    pause = BATCH_SECONDS
                    continue
                due = (key for key, queued in self._queue.items() if queued.due <= now)
                taken = {key: self._queue.pop(key) for key in list(islice(due, self._most))}
                self._busy = bool(taken)
            if not taken:
                pause = BATCH_SECONDS
                continue
            reply, left = self._send(taken)
            with self._changed:
                # Back at the front, so that a parent still precedes its children.
                self._queue = left | self._queue if left else self._queue
                self._received(reply)
            behind = left or len(taken) == self._most
            pause = RETRY_SECONDS if reply.blocked else 0 if behind else BATCH_SECONDS

    def _is_urgent(self) -> bool:
        return self._hurried and bool(self._queue)

    def _send(self, taken: dict[str, _Queued]) -> tuple[Reply, dict[str, _Queued]]:
        """Sends the entries up to the first with files, which are slow. Also returns the rest."""
        batch, left, unread = list[Step](), dict(taken), {}
        for key, queued in taken.items():
            del left[key]
            try:
                batch += (steps := queued.steps())
            except Exception as error:  # A damaged file costs MLflow that run, and no other.
                unread["unread"] = f"Could not read {key} from the folder ({one_line(error)})."
                continue
            if any(isinstance(step, Run) and step.files for step in steps):
                break
        reply = self._process.send(batch)
        reply.refusals |= unread
        return reply, taken if reply.blocked else left

    def _received(self, reply: Reply) -> None:
        if reply.experiment_id and not self._connected:  # The ledger may be another store's.
            self.experiment_id, self.run_ids, self._connected = reply.experiment_id, {}, True
        self.run_ids |= reply.run_ids
        self._first, self._refusals = self._first or reply, reply.refusals | self._refusals
        self._busy, self._blocked = False, reply.blocked
        if not self._hurried:  # Otherwise the caller of `flush` reports it.
            self._tell(reply.is_outage)
        if reply.blocked:
            self._failures, self._hurried = self._failures + 1, False
        self._changed.notify_all()

    def _tell(self, is_outage: bool = True) -> None:
        """Tells the user of each kind of trouble once."""
        if self._told is None:
            return
        notes = {kind: f"MLflow: {text} The rest goes on." for kind, text in self._refusals.items()}
        if self._blocked:
            why = "" if is_outage else f" {self._blocked}"
            notes[why] = f"Cannot write to MLflow at {self._where}.{why} Going on without it."
        for kind in notes.keys() - self._told:
            self._told.add(kind)
            with suppress(OSError):  # The terminal may be gone.
                self._display.note(notes[kind])
