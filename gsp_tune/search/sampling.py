"""Which of Optuna's samplers and pruners a cell uses, and how its sampler is asked for values."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from gsp_tune.config.dimensions import LISTS
from gsp_tune.config.portfolio import TRAINING_KEYS
from gsp_tune.config.trial_keys import changes_encoder
from gsp_tune.record.selection import ranked
from gsp_tune.record.trials import TrialRecord
from gsp_tune.search.cells import Cell
from gsp_tune.search.optuna_classes import sampler_of
from gsp_tune.search.parameters import Drawn, Parameters
from gsp_tune.storage import digest

# TPE's fit is linear in the trials that it sees. So that a long search does not slow down, it
# sees only the best, of which it uses at most 25, and the latest.
BEST, LATEST = 25, 175
# This many of a portfolio's settings take the place of TPE's random first trials.
MOST_LEADERS = 10


def first_steps(cell: Cell, portfolio: Sequence[Drawn] = ()) -> list[Drawn]:
    """Returns the values that a sampled search tries first. `portfolio` starts with its best.

    Those best settings come first, or else the default of every `choice`. Under `stepwise`, steps
    follow that each change the first in one `choice`, to a value that nothing has tried. From a
    random start TPE settles early, and with many choices never tries some values at all.
    """
    leaders = list(portfolio[: min(MOST_LEADERS, math.ceil(cell.budget / 2))])
    if cell.space.settings.search.sampler != "stepwise":
        return leaders
    choices = {key: listed for key, listed in cell.searched.items() if listed.form in LISTS}
    defaults = {key: cell.default_of(key) for key in choices}
    starts = [defaults | leader for leader in leaders] or [defaults]
    changed = [
        starts[0] | {key: value}
        for key, listed in choices.items()
        for value in listed.values
        if not any(setting.get(key) == value for setting in portfolio)
    ]
    return list({digest(cell.applying(step)): step for step in (*starts, *changed)}.values())


def kept_while_refining(cell: Cell, trials: Sequence[TrialRecord], n_started: int) -> Drawn:
    """Returns the values that a trial after a portfolio's first steps takes from the best so far.

    A few trials cannot teach TPE a dozen keys. So at first it is left only those of the prompt, of
    the training and of the encoder.
    """
    if n_started >= 2 * MOST_LEADERS or not (best_first := ranked(trials)):
        return {}
    best = cell.drawn_in(best_first[0].values)
    free = [key for key in best if key in TRAINING_KEYS or (changes_encoder(key) and key != "text")]
    # A head may have added a view to those that were drawn.
    free += [key for key, value in best.items() if cell.searched[key].nearest(value) != value]
    return {key: value for key, value in best.items() if key not in free}


class CellSampler(BaseSampler):
    """Stands between a cell's study and the sampler of its space.

    A value that a trial has been given cannot be changed, and any sampler may propose what has
    been tried already. So the study looks at proposals first, and then has its trial `take` one.
    """

    def __init__(self, cell: Cell, parameters: Parameters, earlier_trials: int) -> None:
        # With the same seed, a resumed sampler would propose its first points again.
        seed = int(digest(cell.default.seed, cell.name, earlier_trials), 16) % 2**31
        self._parameters = parameters
        self._sampler, self._random = sampler_of(cell.space, seed), RandomSampler(seed + 1)
        self._latest_trial = create_trial(state=TrialState.RUNNING)
        self._taken: dict[str, Any] = {}
        self._search_space: dict[str, BaseDistribution] | None = None
        """What the sampler infers from the finished trials. It holds until another one ends."""

    def proposal(self, study: optuna.Study, keys: Collection[str]) -> Callable[[str], Any]:
        """A new proposal for the trial last asked for, as a function from any of `keys` to its
        value. It follows `Trial.suggest_float` and its kin, but stores no value."""
        parameters, sampler, trial = self._parameters, self._sampler, self._latest_trial

        @cache
        def sampled_together() -> dict[str, Any]:
            if self._search_space is None:
                self._search_space = sampler.infer_relative_search_space(study, trial)
            names = {parameters.names[key] for key in keys}
            space = {name: values for name, values in self._search_space.items() if name in names}
            return sampler.sample_relative(study, trial, space)

        def value_of(key: str) -> Any:
            name, distribution = parameters.names[key], parameters.distributions[key]
            if distribution.single():
                return self.random_value(study, key)
            if name in sampled_together():
                return parameters.value(key, sampled_together()[name])
            param = sampler.sample_independent(study, trial, name, distribution)
            return parameters.value(key, param)

        return value_of

    def random_value(self, study: optuna.Study, key: str) -> Any:
        """A value that depends on no trial, so it can be drawn before one is asked for."""
        name, distribution = self._parameters.names[key], self._parameters.distributions[key]
        param = self._random.sample_independent(study, self._latest_trial, name, distribution)
        return self._parameters.value(key, param)

    def take(self, trial: optuna.Trial, drawn: Drawn) -> None:
        """Stores these values as the trial's parameters."""
        self._taken = self._parameters.params(drawn)
        for key in drawn:
            self._parameters.suggest(trial, key)

    def note(self, trial: optuna.Trial, name: str, value: float) -> None:
        """Adds a parameter for Optuna's plots. No sampler draws it, since it has one value."""
        trial.suggest_float(name, value, value, log=value > 0)

    def forgotten(self, study: optuna.Study) -> set[int]:
        """The numbers of the finished trials that the sampler should no longer see."""
        if not isinstance(self._sampler, TPESampler) or study.directions[1:]:
            return set()
        scored = study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))
        older = scored[:-LATEST]
        complete = [trial for trial in older if trial.state == TrialState.COMPLETE]
        best = sorted(complete, key=lambda trial: trial.value or 0)[-BEST:]
        return {trial.number for trial in older} - {trial.number for trial in best}

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        """Optuna calls this from `ask`."""
        self._latest_trial = trial
        self._sampler.before_trial(study, trial)

    def after_trial(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        state: TrialState,
        values: Sequence[float] | None,
    ) -> None:
        """Optuna calls this from `tell`."""
        self._search_space = None
        self._sampler.after_trial(study, trial, state, values)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Empty, so that Optuna asks `sample_independent` for every value."""
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Empty, as its search space is."""
        return {}

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """The value that the trial is to `take`."""
        return self._taken[param_name]
