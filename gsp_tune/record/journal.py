"""`optuna.log`: Optuna's journal of a sweep's studies, a line of JSON for each operation.

Optuna's `JournalFileBackend` reads and writes the same file. It is not used here because it locks
and syncs the file for each of a trial's six or more lines, and because it appends to a line that a
killed process left unfinished, after which the file no longer opens.
"""

import json
import os
import time
from collections.abc import Collection, Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy as copy_of
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.trial import FrozenTrial, TrialState

from gsp_tune.errors import CorruptFileError

# Other programs hold the lock for one line at a time. One this old was left by a killed process.
STALE_LOCK_SECONDS = 3

Operation = dict[str, Any]


class Journal(JournalStorage):
    """The storage of a sweep's studies. Reading needs no lock, and changes nothing on disk."""

    def __init__(self, path: Path) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._journal_file = _JournalFile(path)
        self._hidden_numbers: Collection[int] = ()
        super().__init__(self._journal_file)

    def batch(self, durable: bool = True) -> AbstractContextManager[None]:
        """Keeps other writers out, and writes all that happens inside at its end.

        Unless it is `durable`, the batch outlasts a killed process but not a power cut.
        """
        return self._journal_file.batch(durable)

    @contextmanager
    def hiding(self, numbers: Collection[int]) -> Iterator[None]:
        """Inside, a study lists its trials without those that have these numbers."""
        self._hidden_numbers = numbers
        try:
            yield
        finally:
            self._hidden_numbers = ()

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        """The study's trials in those states, except any that are being hidden."""
        trials = super().get_all_trials(study_id, False, states)
        if hidden := self._hidden_numbers:
            trials = [trial for trial in trials if trial.number not in hidden]
        return copy_of(trials) if deepcopy else trials


class _JournalFile(BaseJournalBackend):
    """The file behind one `Journal`, which reads each operation once and in order."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._end = 0
        """How many bytes of the file have been read, or written from here."""
        self._operations: list[Operation] = []
        """Those that the storage may not have applied yet. `_applied` others came before them."""
        self._applied = 0
        self._batch_lines: list[str] | None = None
        self._write_error: BaseException | None = None

    def read_logs(self, log_number_from: int) -> list[Operation]:
        if self._batch_lines is None:
            self._read_new_lines()
        del self._operations[: log_number_from - self._applied]
        self._applied = log_number_from
        return list(self._operations)

    def append_logs(self, logs: list[Operation]) -> None:
        if self._batch_lines is None:
            with self.batch(durable=True):
                self.append_logs(logs)
            return
        self._batch_lines += [json.dumps(log, separators=(",", ":")) + "\n" for log in logs]
        self._operations += logs

    @contextmanager
    def batch(self, durable: bool) -> Iterator[None]:
        # After a failed write the storage knows of trials that the file lacks. Ids are counted
        # along the file, so any further line could be applied to the wrong trial.
        if self._write_error:
            raise self._write_error
        with _locked(self._path):
            self._read_new_lines()
            lines = self._batch_lines = []
            try:
                yield
            finally:
                self._batch_lines = None
                if lines:
                    self._write("".join(lines).encode(), durable)

    def _write(self, content: bytes, durable: bool) -> None:
        try:
            with self._path.open("ab") as file:
                if file.tell() > self._end:
                    file.truncate(self._end)  # A killed writer left its last line unfinished.
                file.write(content)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            self._end += len(content)
        except BaseException as error:
            self._write_error = error
            raise

    def _read_new_lines(self) -> None:
        """Stops before an unfinished last line, whose writer is still at work or was killed."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            file.seek(self._end)
            *whole_lines, _ = file.read().split(b"\n")
        for index, line in enumerate(whole_lines, 1):
            try:
                self._operations.append(json.loads(line))
            except ValueError as error:
                if index == len(whole_lines):
                    return
                number = self._applied + len(self._operations) + 1
                raise CorruptFileError(
                    f"Line {number} of {self._path} is damaged. Restore the file from a copy, or "
                    "delete that line and all after it, and the sweep will run their trials again."
                ) from error
            self._end += len(line) + 1


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Holds the lock file that Optuna's own writers respect, such as one that queues a trial.

    Optuna's lock classes wait for ever on a lock that was left as a link to a file since moved.
    """
    lock = path.with_name(f"{path.name}.lock")
    last_seen, stale_at = None, 0.0
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if (made := _time_made(lock)) != last_seen:
                last_seen, stale_at = made, time.monotonic() + STALE_LOCK_SECONDS
            elif made is not None and time.monotonic() > stale_at:
                lock.unlink(missing_ok=True)
            time.sleep(0.005)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _time_made(lock: Path) -> int | None:
    try:
        return lock.lstat().st_mtime_ns
    except FileNotFoundError:
        return None
