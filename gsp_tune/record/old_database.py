"""`optuna.db`, the SQLite file in which sweeps of formats 1 to 5 kept their studies."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import optuna
from optuna.storages import RDBStorage

from gsp_tune.record.journal import Journal
from gsp_tune.storage import replacing


@contextmanager
def open_database(path: Path) -> Iterator[RDBStorage]:
    """A temporary copy, so that a newer Optuna can upgrade its tables and leave the file alone."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="gsp-tune-") as scratch:
        copy = Path(scratch, path.name)
        with (
            closing(sqlite3.connect(path, timeout=60)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
        storage = RDBStorage(f"sqlite:///{copy}", skip_compatibility_check=True)
        try:
            if storage.get_current_version() != storage.get_head_version():
                storage.upgrade()
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()


def copy_to_journal(database: Path, journal: Path) -> None:
    """Writes every study of the database to a new journal, whole or not at all."""
    with open_database(database) as source, replacing(journal) as unfinished:
        unfinished.touch()
        target = Journal(unfinished)
        with target.batch():
            for name in optuna.get_all_study_names(source):
                optuna.copy_study(from_study_name=name, from_storage=source, to_storage=target)
