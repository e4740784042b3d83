"""What a trial leaves behind, and how `optuna.db` holds it."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from gsp_tune.search.outcome import Outcome

STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass(frozen=True)
class TrialRecord:
    cell: str
    number: int
    state: str
    values: dict[str, Any]
    """The whole configuration, as it is shown."""
    encoder: str
    outcome: Outcome
    started: float
    ended: float

    @classmethod
    def from_optuna(cls, cell: str, trial: FrozenTrial) -> "TrialRecord":
        stored = dict(trial.user_attrs["record"])
        outcome = Outcome(**stored.pop("outcome"))
        state = next(name for name, state in STATES.items() if state == trial.state)
        return cls(cell, trial.number, state, outcome=outcome, **stored)

    def stored(self) -> dict[str, Any]:
        kept = {key: getattr(self, key) for key in ("values", "encoder", "started", "ended")}
        return kept | {"outcome": vars(self.outcome)}


def open_storage(path: Path) -> RDBStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    url = sqlalchemy.URL.create("sqlite", database=str(path)).render_as_string()
    return RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 60}})


def read_importances(path: Path, cell: str) -> dict[str, float]:
    """Optuna's estimate of how much each searched key moved the validation score."""
    storage = open_storage(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            study = optuna.load_study(study_name=cell, storage=storage)
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
            return optuna.importance.get_param_importances(study, evaluator=evaluator)
    finally:
        storage.engine.dispose()


def read_trials(path: Path, only: str | None = None) -> dict[str, list[TrialRecord]]:
    """The finished trials of each cell, or of `only` one."""
    if not path.exists():
        return {}
    storage = open_storage(path)
    try:
        return {
            study.study_name: [
                TrialRecord.from_optuna(study.study_name, trial)
                for trial in storage.get_all_trials(study._study_id, False, tuple(STATES.values()))
            ]
            for study in storage.get_all_studies()
            if only in (None, study.study_name)
        }
    finally:
        storage.engine.dispose()
