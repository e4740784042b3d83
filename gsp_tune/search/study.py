"""One cell's Optuna study: what to try next, and the durable record of what was tried.

Sampling and pruning read an in-memory copy of the study. That keeps them off the disk, and lets a
proposal that repeats an earlier trial be dropped before it is recorded.
"""

import time
import warnings
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.trial import TrialState, create_trial

from gsp_tune.config.dimensions import LISTS, Dimension, shown
from gsp_tune.config.trial import Config
from gsp_tune.record.outcome import Outcome
from gsp_tune.record.trials import STATES, TrialRecord, finished_trials
from gsp_tune.search.cells import DECIDING, Cell
from gsp_tune.storage import digest

GUIDED_DRAWS = 3
RANDOM_DRAWS = 200


@dataclass(frozen=True)
class OpenTrial:
    """One that is running, with its id on disk and its twin in the in-memory study."""

    config: Config
    number: int
    stored_id: int
    live: optuna.Trial
    started: float = field(default_factory=time.time)


class CellStudy:
    """It takes up whatever the storage already holds of the cell."""

    def __init__(self, cell: Cell, storage: BaseStorage) -> None:
        self.cell, self._storage = cell, storage
        optuna.create_study(
            storage=storage, study_name=cell.name, direction="maximize", load_if_exists=True
        )
        self._id = storage.get_study_id_from_name(cell.name)
        stored = storage.get_all_trials(self._id, deepcopy=False)
        finished = [trial for trial in stored if trial.state.is_finished()]
        self.records = finished_trials(storage, cell.name)
        self.open: dict[int, OpenTrial] = {}
        self._interrupted = deque(trial for trial in stored if not trial.state.is_finished())
        self._tried = {digest(trial.params) for trial in stored}
        self._untried = (p for p in cell.points or () if digest(_params(p)) not in self._tried)
        self._exhausted = False

        # With the same seed, a resumed sampler would propose its first points again.
        seed = int(digest(cell.default.seed, cell.name, len(stored)), 16) % 2**32
        search = cell.space.settings.search
        self._random = optuna.samplers.RandomSampler(seed)
        self._guided = _tpe(seed) if search.sampler == "tpe" else self._random
        self._live = optuna.create_study(direction="maximize", pruner=_pruner(search.pruner))
        self._live.add_trials(finished)

    @property
    def wants_more(self) -> bool:
        """Whether `ask` may have a trial."""
        within_budget = len(self.records) + len(self.open) < self.cell.budget
        return bool(self._interrupted) or (within_budget and not self._exhausted)

    def ask(self) -> OpenTrial | None:
        """An interrupted trial again, or a new one; None when the space has no more."""
        if self._interrupted:
            stored = self._interrupted.popleft()
            live, drawn = self._draw(stored.params)
            stored_id = self._storage.get_trial_id_from_study_id_trial_number(
                self._id, stored.number
            )
            if stored.state == TrialState.WAITING:
                self._storage.set_trial_state_values(stored_id, TrialState.RUNNING)
        else:
            if (proposal := self._propose()) is None:
                self._exhausted = True
                return None
            live, drawn = proposal
            self._tried.add(digest(live.params))
            template = create_trial(
                state=TrialState.RUNNING, params=live.params, distributions=live.distributions
            )
            stored_id = self._storage.create_new_trial(self._id, template)
        number = self._storage.get_trial_number_from_id(stored_id)
        self.open[number] = OpenTrial(self.cell.config(drawn), number, stored_id, live)
        return self.open[number]

    def should_prune(self, trial: OpenTrial, step: int, value: float) -> bool:
        """Records the score at a rung, and asks the pruner."""
        trial.live.report(value, step)
        self._storage.set_trial_intermediate_value(trial.stored_id, step, value)
        return trial.live.should_prune()

    def tell(self, trial: OpenTrial, state: str, outcome: Outcome, encoder: str) -> TrialRecord:
        """Ends the trial, on disk too."""
        values = self.cell.space.shown(trial.config.values)
        ran = (values, encoder, outcome, trial.started, time.time())
        record = TrialRecord(self.cell.name, trial.number, state, *ran)
        value = outcome.score
        told = self._live.tell(trial.live, value if state == "complete" else None, STATES[state])
        # Successive halving keeps its rungs here, and needs them after a resume.
        for key, rung in told.system_attrs.items():
            if key.startswith("completed_rung"):
                self._storage.set_trial_system_attr(trial.stored_id, key, rung)
        self._storage.set_trial_user_attr(trial.stored_id, "record", record.stored())
        # The state goes last: a trial that is finished always has its record.
        scores = None if value is None else [value]
        self._storage.set_trial_state_values(trial.stored_id, STATES[state], scores)
        del self.open[trial.number]
        self.records.append(record)
        return record

    def requeue_open(self) -> None:
        """Marks the running trials as waiting."""
        for trial in self.open.values():
            self._storage.set_trial_state_values(trial.stored_id, TrialState.WAITING)

    def _propose(self) -> tuple[optuna.Trial, dict[str, Any]] | None:
        points = self.cell.points
        if points is None or not (self.cell.is_grid or len(points) <= self.cell.budget):
            for attempt in range(GUIDED_DRAWS + RANDOM_DRAWS):
                self._live.sampler = self._guided if attempt < GUIDED_DRAWS else self._random
                live, drawn = self._draw(None)
                if digest(live.params) not in self._tried:
                    return live, drawn
                self._live.tell(live, state=TrialState.FAIL)
        point = next(self._untried, None)
        return None if point is None else self._draw(_params(point))

    def _draw(self, params: dict[str, Any] | None) -> tuple[optuna.Trial, dict[str, Any]]:
        """Suggest the keys that apply, given the deciding ones; exactly `params` if given."""
        if params is not None:
            self._live.sampler = self._random
            self._live.enqueue_trial(params)
        live = self._live.ask()
        drawn: dict[str, Any] = {}
        for key, dimension in self.cell.searched.items():
            values = dimension.values if key in DECIDING else dimension.values[:1]
            if any(key in self.cell.applying(drawn | {key: value}) for value in values):
                drawn[key] = _suggest(live, key, dimension)
        return live, drawn


def _params(drawn: dict[str, Any]) -> dict[str, Any]:
    return {key: shown(key, value) for key, value in drawn.items()}


def _suggest(trial: optuna.Trial, key: str, dimension: Dimension) -> Any:
    if dimension.form in LISTS:
        names = [shown(key, value) for value in dimension.values]
        return dimension.values[names.index(trial.suggest_categorical(key, names))]
    low, high = dimension.values
    if dimension.form == "int":
        return trial.suggest_int(key, low, high)
    return trial.suggest_float(key, low, high, log=dimension.form == "loguniform")


def _tpe(seed: int) -> optuna.samplers.BaseSampler:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        return optuna.samplers.TPESampler(
            seed=seed, multivariate=True, group=True, constant_liar=True
        )


def _pruner(name: str) -> optuna.pruners.BasePruner:
    if name == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
    return optuna.pruners.MedianPruner() if name == "median" else optuna.pruners.NopPruner()
