"""`optuna.log` under crashes, full disks and other writers, checked through Optuna's own reader."""

import errno
import resource
import threading
from pathlib import Path

import optuna
import pytest

from gsp_tune.errors import CorruptFileError
from gsp_tune.record import journal as journal_module
from gsp_tune.record.journal import Journal
from tests.helpers import optuna_storage

PATH, LOCK = Path("optuna.log"), Path("optuna.log.lock")


def study_in(storage):
    if optuna.get_all_study_names(storage):
        return optuna.load_study(study_name="main", storage=storage)
    return optuna.create_study(study_name="main", storage=storage)


def add(journal, *values):
    study = study_in(journal)
    with journal.batch():
        for value in values:
            study.tell(study.ask(), value)


def values_in(storage):
    return [trial.value for trial in study_in(storage).trials]


@pytest.mark.parametrize("tail", [b'{"op_code":4,"wor', b"\0" * 100, b'{"op_code"{"op_code":4}\n'])
def test_a_torn_last_line_is_passed_over_by_a_reader_and_removed_by_a_writer(tail):
    add(Journal(PATH), 1, 2)
    PATH.write_bytes(torn := PATH.read_bytes() + tail)
    assert values_in(Journal(PATH)) == [1, 2] and PATH.read_bytes() == torn
    add(Journal(PATH), 3)
    assert values_in(optuna_storage(".")) == [1, 2, 3]


def test_a_reader_takes_up_a_line_once_its_writer_has_finished_it():
    add(Journal(PATH), 1, 2)
    whole = PATH.read_bytes()
    PATH.write_bytes(whole[:-5])
    assert values_in(reader := Journal(PATH)) == [1, None]
    PATH.write_bytes(whole)
    assert values_in(reader) == [1, 2]


def test_damage_before_the_last_line_is_named_and_its_remedy_works():
    add(Journal(PATH), 1, 2)
    lines = PATH.read_text().splitlines(keepends=True)
    PATH.write_text("".join([*lines[:3], "oops\n", *lines[4:]]))
    with pytest.raises(CorruptFileError, match=r"Line 4 of optuna\.log is damaged"):
        Journal(PATH)
    PATH.write_text("".join(lines[:3]))
    assert values_in(Journal(PATH)) == [1]


@pytest.mark.parametrize("leave", [LOCK.touch, lambda: LOCK.symlink_to("moved/optuna.log")])
def test_a_lock_left_by_a_killed_process_stops_neither_reader_nor_writer(leave, monkeypatch):
    monkeypatch.setattr(journal_module, "STALE_LOCK_SECONDS", 0.05)
    add(Journal(PATH), 1)
    leave()
    assert values_in(Journal(PATH)) == [1] and LOCK.lstat()
    add(Journal(PATH), 2)
    assert values_in(optuna_storage(".")) == [1, 2] and not list(Path().glob("*.lock"))


def test_another_writer_waits_for_the_end_of_a_batch():
    study = study_in(journal := Journal(PATH))
    other = threading.Thread(target=study_in(optuna_storage(".")).enqueue_trial, args=[{"x": 1}])
    with journal.batch():
        trial = study.ask()
        other.start()
        other.join(0.2)
        study.tell(trial, 1)
    other.join()
    assert values_in(optuna_storage(".")) == values_in(journal) == [1, None]


def test_an_interrupted_batch_writes_what_it_had_done():
    study = study_in(journal := Journal(PATH))
    with pytest.raises(KeyboardInterrupt), journal.batch():
        study.tell(study.ask(), 1)
        raise KeyboardInterrupt
    assert values_in(optuna_storage(".")) == [1]


def test_after_a_write_that_did_not_fit_only_a_new_journal_writes():
    add(journal := Journal(PATH), 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (PATH.stat().st_size + 20, limits[1]))
    try:
        with pytest.raises(OSError) as raised:
            add(journal, 2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert raised.value.errno == errno.EFBIG
    with pytest.raises(OSError):
        add(journal, 3)
    add(Journal(PATH), 4)
    assert values_in(optuna_storage(".")) == [1, 4]
