"""What a trial leaves behind, and how an Optuna study holds it."""

from dataclasses import dataclass
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from gsp_tune.record.outcome import Outcome

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
RECORD = "record"
"""The user attribute in which Optuna's trial keeps a `TrialRecord`."""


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
        """The value of the attribute `RECORD`."""
        kept = {key: getattr(self, key) for key in ("values", "encoder", "started", "ended")}
        return kept | {"outcome": vars(self.outcome)}


def read_trials(storage: BaseStorage, only: str | None = None) -> dict[str, list[TrialRecord]]:
    """The finished trials of each cell, or of `only` one, in the order of their numbers."""
    records = {}
    for name in optuna.get_all_study_names(storage):
        if only in (None, name):
            study = optuna.load_study(study_name=name, storage=storage)
            records[name] = [record_of(name, trial) for trial in recorded_trials(study)]
    return records


def name_winner(storage: BaseStorage, cell: str, number: int | None) -> None:
    """Gives the cell's study the attribute `winner`, since Optuna's `best_trial` may be another."""
    study_id = storage.get_study_id_from_name(cell)
    if storage.get_study_user_attrs(study_id).get("winner") != number:
        storage.set_study_user_attr(study_id, "winner", number)


def recorded_trials(study: optuna.Study) -> list[FrozenTrial]:
    """The trials that a sweep ran to an end. One that it refused, or that another program added
    or ended, has no record."""
    finished = study.get_trials(deepcopy=False, states=tuple(STATES.values()))
    return [trial for trial in finished if RECORD in trial.user_attrs]


def record_of(cell: str, trial: FrozenTrial) -> TrialRecord:
    """The record that one of the `recorded_trials` holds."""
    stored = dict(trial.user_attrs[RECORD])
    state = next(name for name in STATES if STATES[name] == trial.state)
    outcome = Outcome(**stored.pop("outcome"))
    return TrialRecord(cell, trial.number, state, outcome=outcome, **stored)
