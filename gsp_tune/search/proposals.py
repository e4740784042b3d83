"""Optuna's proposals for one cell, from an in-memory study of bounded size."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from gsp_tune.config.dimensions import AUTO, LISTS, shown
from gsp_tune.search.cells import DECIDING, MOST_COMBINATIONS, Cell
from gsp_tune.search.tpe import PackTPE
from gsp_tune.storage import digest
from gsp_tune.training.sizing import NUMBERS

# TPE's fit is linear in the trials that it sees. It sees the best, of which it uses at most 25,
# and the latest; up to twice as many pile up before the study is cut back to them.
BEST, LATEST = 25, 175
# Optuna's name for where a trial lies on the path, or in the range, of `lam: auto`.
POSITION = "lam_position"

Drawn = dict[str, Any]
"""Values of searched keys. Under `lam: auto`, `lam` is a position and not yet a λ."""


class Proposer:
    """`stored` are the trials that the cell already has."""

    def __init__(self, cell: Cell, stored: Sequence[FrozenTrial]) -> None:
        self._cell, self._names = cell, {key: key for key in cell.searched}
        self._names |= {"lam": POSITION} if cell.finds_lambda else {}
        self._distributions = {key: _distribution(cell, key) for key in cell.searched}
        # With the same seed, a resumed sampler would propose its first points again.
        seed = int(digest(cell.default.seed, cell.name, len(stored)), 16) % 2**31
        self._random = optuna.samplers.RandomSampler(seed + 2)  # TPE takes two seeds.
        sampler = cell.space.settings.search.sampler
        guided = sampler in ("tpe", "stepwise") and not cell.is_grid
        self._steps = _steps(cell)[len(stored) :] if sampler == "stepwise" else []
        self._tpe = PackTPE(seed) if guided else None
        self._size: int = 0
        self._running: dict[int, FrozenTrial] = {}
        self._restart([trial for trial in stored if trial.state.is_finished()])

    def params(self, drawn: Drawn) -> dict[str, tuple[BaseDistribution, Any]]:
        """As Optuna stores them: by name, the distribution and the value."""
        return {self._names[k]: (self._distributions[k], shown(k, v)) for k, v in drawn.items()}

    def drawn(self, params: dict[str, Any]) -> Drawn:
        """From Optuna's values by name."""
        found = {key: params[name] for key, name in self._names.items() if name in params}
        for key, value in found.items():
            if isinstance(listed := self._distributions[key], CategoricalDistribution):
                found[key] = self._cell.searched[key].values[listed.choices.index(value)]
        return found

    def propose(self, guided: bool) -> Drawn:
        """The keys that apply, given the deciding ones."""
        if self._size > 2 * (BEST + LATEST) + len(self._running):
            self._restart(self._study.get_trials(deepcopy=False))
        self._study.sampler = self._tpe if guided and self._tpe else self._random
        if self._steps:
            self._study.enqueue_trial(self._steps.pop(0))
        self._last, self._size = self._study.ask(), self._size + 1
        drawn: Drawn = {}
        for key, dimension in self._cell.searched.items():
            values = dimension.values if key in DECIDING else dimension.values[:1]
            if any(key in self._cell.applying(drawn | {key: value}) for value in values):
                name = self._names[key]
                drawn |= self.drawn({name: _suggest(self._last, name, self._distributions[key])})
        # It counts only once it has started: it may repeat an earlier trial.
        self._told = self._study.tell(self._last, state=TrialState.FAIL)
        return drawn

    def beside(self, count: int) -> list[Drawn]:
        """More like the last proposal, from the same fit, with other numbers."""
        study, last = self._study, self._last
        free = [self._names[key] for key in self.drawn(last.params) if key in NUMBERS]
        tpe, fixed, distributions = self._tpe, last.params, last.distributions
        guided = tpe.beside(last, free, count) if study.sampler is tpe and tpe else [{}] * count

        def at_random(name: str) -> Any:
            return self._random.sample_independent(study, self._told, name, distributions[name])

        return [
            self.drawn(fixed | {name: at_random(name) for name in free} | own) for own in guided
        ]

    def started(self, number: int, drawn: Drawn) -> None:
        """TPE keeps away from the trials that are running."""
        if self._tpe:
            pairs = self.params(drawn).items()
            self._running[number] = create_trial(
                state=TrialState.RUNNING,
                params={name: value for name, (_, value) in pairs},
                distributions={name: own for name, (own, _) in pairs},
            )
            self._add(self._running[number])

    def ended(self, number: int, state: TrialState, score: float | None) -> None:
        """`score` counts only for a complete trial."""
        if trial := self._running.pop(number, None):
            self._study.tell(trial.number, score if state == TrialState.COMPLETE else None, state)

    def _restart(self, trials: Sequence[FrozenTrial]) -> None:
        told = [t for t in trials if t.state in (TrialState.COMPLETE, TrialState.PRUNED)]
        earlier = [trial for trial in told[:-LATEST] if trial.state == TrialState.COMPLETE]
        best = sorted(earlier, key=lambda trial: trial.value or 0)[-BEST:]
        self._study, self._size = optuna.create_study(direction="maximize"), 0
        for trial in (*best, *told[-LATEST:], *self._running.values()) if self._tpe else ():
            self._add(copy(trial) if trial.state.is_finished() else trial)

    def _add(self, trial: FrozenTrial) -> None:
        self._study.add_trial(trial)
        trial.number, self._size = self._size, self._size + 1


def _steps(cell: Cell) -> list[dict[str, Any]]:
    """The default of every `choice`, and then each other value with the rest left as they are.

    From a random start TPE settles early, and with many choices never tries some values at all.
    """
    choices = {key: own for key, own in cell.searched.items() if own.form in LISTS}
    start = {key: own.nearest(cell.default.values.get(key)) for key, own in choices.items()}
    changed = [start | {key: value} for key, own in choices.items() for value in own.values]
    distinct = {digest(cell.applying(step)): step for step in (start, *changed)}
    return [{key: shown(key, value) for key, value in step.items()} for step in distinct.values()]


def _distribution(cell: Cell, key: str) -> BaseDistribution:
    dimension = cell.searched[key]
    if dimension.form in LISTS:
        return CategoricalDistribution([shown(key, value) for value in dimension.values])
    if dimension.form == AUTO:
        return IntDistribution(0, MOST_COMBINATIONS) if cell.is_grid else FloatDistribution(0, 1)
    if dimension.form == "int":
        return IntDistribution(*dimension.values)
    low, high = dimension.values
    return FloatDistribution(low, high, log=dimension.form == "loguniform")


def _suggest(trial: optuna.Trial, name: str, among: Any) -> Any:
    if isinstance(among, CategoricalDistribution):
        return trial.suggest_categorical(name, among.choices)
    if isinstance(among, IntDistribution):
        return trial.suggest_int(name, among.low, among.high)
    return trial.suggest_float(name, among.low, among.high, log=among.log)
