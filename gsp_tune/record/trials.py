"""What a trial leaves behind, and how `optuna.db` holds it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from optuna.storages import BaseStorage, RDBStorage
from optuna.trial import FrozenTrial, TrialState

from gsp_tune.record.outcome import Outcome

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass(frozen=True)
class TrialRecord:
    """A trial whose `state` is one of `STATES`; or, in an event only, `running`."""

    cell: str
    number: int
    state: str
    values: dict[str, Any]
    """The whole configuration, as it is shown."""
    encoder: str
    outcome: Outcome
    started: float
    ended: float

    def stored(self) -> dict[str, Any]:
        """What Optuna keeps as the trial's attribute `record`."""
        kept = {key: getattr(self, key) for key in ("values", "encoder", "started", "ended")}
        return kept | {"outcome": vars(self.outcome)}


def open_storage(path: Path) -> RDBStorage:
    """The SQLite file, created if need be."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    url = sqlalchemy.URL.create("sqlite", database=str(path)).render_as_string()
    return RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 60}})


def read_trials(path: Path, only: str | None = None) -> dict[str, list[TrialRecord]]:
    """The finished trials of each cell, or of `only` one."""
    if not path.exists():
        return {}
    storage = open_storage(path)
    try:
        names = [study.study_name for study in storage.get_all_studies()]
        return {name: finished_trials(storage, name) for name in names if only in (None, name)}
    finally:
        storage.engine.dispose()


def finished_trials(storage: BaseStorage, cell: str) -> list[TrialRecord]:
    """In the order of their numbers."""
    study = storage.get_study_id_from_name(cell)
    return [record_of(cell, t) for t in storage.get_all_trials(study, False, (*STATES.values(),))]


def record_of(cell: str, trial: FrozenTrial) -> TrialRecord:
    """From a finished one of Optuna's."""
    stored = dict(trial.user_attrs["record"])
    state = next(name for name in STATES if STATES[name] == trial.state)
    outcome = Outcome(**stored.pop("outcome"))
    return TrialRecord(cell, trial.number, state, outcome=outcome, **stored)
