"""One cell's Optuna study: which pack to try next, and the durable record of what was tried."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import optuna
from optuna.exceptions import ExperimentalWarning, UpdateFinishedTrialError
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from gsp_tune.config.trial import Config
from gsp_tune.errors import GspTuneError
from gsp_tune.record.journal import Journal
from gsp_tune.record.outcome import Outcome
from gsp_tune.record.trials import RECORD, STATES, TrialRecord, record_of, recorded_trials
from gsp_tune.search.cells import Cell
from gsp_tune.search.lambdas import Lambdas
from gsp_tune.search.optuna_classes import pruner_of
from gsp_tune.search.parameters import Drawn, Parameters
from gsp_tune.search.sampling import CellSampler, first_steps, kept_while_refining
from gsp_tune.storage import digest
from gsp_tune.training.sizing import NUMBERS, shape_of

# How often the sampler, and how often chance, is asked for values that have not been tried.
PROPOSALS, RANDOM_DRAWS = 3, 200


@dataclass(frozen=True)
class OpenTrial:
    """A trial that has started and has not ended."""

    trial: optuna.Trial
    config: Config
    drawn: Drawn
    reported_steps: set[int]
    started: float = field(default_factory=time.time)


class CellStudy:
    """Takes up whatever the journal already holds of the cell. `note` tells the user of a trial
    that was queued in Optuna and cannot run. `warm` are values to try before all others."""

    def __init__(
        self, cell: Cell, journal: Journal, note: Callable[[str], None], warm: Sequence[Drawn] = ()
    ) -> None:
        self._warm = warm
        self.cell, self._journal, self._note = cell, journal, note
        self._parameters, self._lambdas = Parameters(cell), Lambdas(cell)
        self._study = _load_or_create(cell, journal)
        earlier = self._study.get_trials(deepcopy=False)
        self._study.sampler = self._sampler = CellSampler(cell, self._parameters, len(earlier))

        self.records: list[TrialRecord] = []
        self.open: dict[int, OpenTrial] = {}
        self._tried: set[str] = set()
        """The digest of each recorded or open trial's values."""
        self._exhausted = False
        self._steps: list[Drawn] = []
        self.start_from([])

        points = cell.points or []
        if cell.is_grid:
            points = points[: cell.budget]
        self.is_sampled = not (cell.is_grid or 0 < len(points) <= cell.budget)
        """Whether what it tries next depends on how the last trials did."""
        self._untried = {digest(point): point for point in points}
        self._untried_by_shape: dict[str, dict[str, Drawn]] = defaultdict(dict)
        for point_digest, point in self._untried.items():
            self._untried_by_shape[digest(shape_of(point))][point_digest] = point

        for trial in recorded_trials(self._study):
            drawn, record = self._parameters.drawn(trial.params), record_of(cell.name, trial)
            self._mark_tried(drawn)
            self._lambdas.learn(drawn, record)
            self.records.append(record)
        self._waiting: list[FrozenTrial] = []
        """Interrupted trials and those that a user queued, in the order that Optuna gives them."""
        self.requeue_open()

    @property
    def unstarted(self) -> int:
        """How many more trials `ask` may have. Those that wait run even beyond the budget."""
        left = 0 if self._exhausted else self.cell.budget - len(self.records) - len(self.open)
        return max(left, len(self._waiting))

    def start_from(self, portfolio: Sequence[Drawn]) -> None:
        """Plans the first trials of a sampled search. `portfolio` starts with its best setting."""
        earlier = self._study.get_trials(deepcopy=False)
        steps, self._has_portfolio = (
            [*self._warm, *first_steps(self.cell, portfolio)],
            bool(portfolio),
        )
        self._steps = [step for step in steps if not self._was_taken(step, earlier)]

    def ask(self, size: Callable[[Config], int]) -> dict[int, Config]:
        """A pack by trial number: waiting trials, or else new ones. `size` says how many are
        wanted like the first. Empty if there is no more, or none until a running trial ends."""
        with self._batch(), self._journal.hiding(self._sampler.forgotten(self._study)):
            self._find_waiting()
            pack = self._start_waiting(size) or self._start_new(size)
        return {started.trial.number: started.config for started in pack}

    def should_prune(self, number: int, step: int, score: float) -> bool:
        """Notes the score at a rung, and asks the pruner."""
        running = self.open[number]
        with self._batch(durable=False):
            if step not in running.reported_steps:  # It may be running for a second time.
                running.reported_steps.add(step)
                running.trial.report(score, step)
            return running.trial.should_prune()

    def record(self, number: int, state: str, outcome: Outcome, encoder: str) -> TrialRecord:
        """The record of an open trial, as it stands now."""
        running = self.open[number]
        values = self.cell.space.shown(running.config.values)
        return TrialRecord(
            self.cell.name, number, state, values, encoder, outcome, running.started, time.time()
        )

    def tell(self, records: Sequence[TrialRecord]) -> None:
        """Ends their trials, on disk too."""
        with self._batch():
            for record in records:
                trial = self.open[record.number].trial
                trial.set_user_attr(RECORD, record.stored())
                values = [record.outcome.measured.get(name, 0) for name in self.cell.objectives]
                state = STATES[record.state]
                self._study.tell(trial, values if state == TrialState.COMPLETE else None, state)
            self._find_waiting()
        for record in records:
            self._lambdas.learn(self.open.pop(record.number).drawn, record)
        self.records += records

    def requeue_open(self) -> None:
        """Marks the running trials as waiting, so that Optuna's `ask` hands them out again."""
        if self._study.get_trials(deepcopy=False, states=(TrialState.RUNNING,)):
            journal = self._journal
            with self._batch():
                study_id = journal.get_study_id_from_name(self.cell.name)
                for trial in self._study.get_trials(deepcopy=False, states=(TrialState.RUNNING,)):
                    trial_id = journal.get_trial_id_from_study_id_trial_number(
                        study_id, trial.number
                    )
                    journal.set_trial_state_values(trial_id, TrialState.WAITING)
        self._find_waiting()

    @contextmanager
    def _batch(self, durable: bool = True) -> Iterator[None]:
        try:
            with self._journal.batch(durable):
                yield
        except UpdateFinishedTrialError as error:
            raise GspTuneError(
                f"Another program ended a running trial of {self.cell.name} in optuna.log. "
                "Run the same command to resume without that trial."
            ) from error

    def _find_waiting(self) -> None:
        self._waiting = self._study.get_trials(deepcopy=False, states=(TrialState.WAITING,))

    def _start_waiting(self, size: Callable[[Config], int]) -> list[OpenTrial]:
        """Starts the first waiting trial that can run, and those next in line that are like it."""
        pack: list[OpenTrial] = []
        wanted = 1
        while self._waiting and len(pack) < wanted:
            waiting = self._waiting[0]
            try:
                drawn = self._values_of_waiting(waiting)
            except GspTuneError as reason:
                self._refuse(self._study.ask(), str(reason))
            else:
                if not pack:
                    wanted = size(self.cell.config(drawn))
                elif shape_of(drawn) != shape_of(pack[0].drawn):
                    break
                pack.append(self._start(self._study.ask(), drawn, waiting.intermediate_values))
            del self._waiting[0]
        return pack

    def _values_of_waiting(self, waiting: FrozenTrial) -> Drawn:
        """Its own values, and untried ones for the keys that it leaves open. Raises if none do."""
        # `Study.enqueue_trial` keeps its values in this attribute until they are suggested.
        params = waiting.system_attrs.get("fixed_params", {}) | waiting.params
        if self.cell.finds_lambda and "lam" in waiting.user_attrs:
            params.pop("lam", None)  # It follows from the position, which is a parameter too.
        self._parameters.check(params)
        given = self._parameters.drawn(params)
        listed = () if self.is_sampled else self._untried.values()
        for candidates in (listed, self._random_draws(given)):
            agreeing = (drawn for drawn in candidates if given.items() <= drawn.items())
            if (drawn := self._first_untried(agreeing)) is not None:
                return drawn
        if unused := given.keys() - next(self._random_draws(given)).keys():
            raise GspTuneError(f"{', '.join(sorted(unused))} would not apply to it.")
        if not self._lambdas.can_place(given):
            raise GspTuneError("its place on the path of λ depends on trials that have not ended.")
        raise GspTuneError("its values have been tried already.")

    def _refuse(self, trial: optuna.Trial, reason: str) -> None:
        trial.set_user_attr("refused", reason)
        self._study.tell(trial, state=TrialState.FAIL)
        self._note(
            f"Trial {trial.number} of {self.cell.name} was queued in Optuna, but will not run: "
            + reason
        )

    def _start_new(self, size: Callable[[Config], int]) -> list[OpenTrial]:
        if not (room := self.unstarted):
            return []
        first = self._start_sampled() if self.is_sampled else self._start_listed(self._untried)
        if first is None:
            self._exhausted = not (self._untried and self.open)
            return []
        pack, wanted = [first], min(size(self.cell.config(first.drawn)), room)
        alike = self._untried_by_shape[digest(shape_of(first.drawn))]
        while len(pack) < wanted:
            member = self._start_like(first.drawn) if self.is_sampled else self._start_listed(alike)
            if member is None:
                break
            pack.append(member)
        return pack

    def _start_listed(self, points: dict[str, Drawn]) -> OpenTrial | None:
        drawn = self._first_untried(points.values())
        return None if drawn is None else self._start(self._study.ask(), drawn)

    def _start_sampled(self) -> OpenTrial | None:
        """Starts the first trial of a pack, for which the sampler proposes every key."""

        def propose() -> Drawn:
            step = self._steps.pop(0) if self._steps else {}
            if self._has_portfolio and not step:
                n_started = len(self.records) + len(self.open)
                step = kept_while_refining(self.cell, self.records, n_started)
            sample = self._sampler.proposal(self._study, self.cell.searched)
            return self._parameters.draw(step, sample)

        started = self._start_proposed(propose, self._random_draws({}))
        return started or self._start_listed(self._untried)

    def _start_like(self, first: Drawn) -> OpenTrial | None:
        """Starts another member of the pack, for which the sampler proposes only the numbers."""
        numbers = [key for key in first if key in NUMBERS]

        def propose() -> Drawn:
            sample = self._sampler.proposal(self._study, numbers)
            return first | {key: sample(key) for key in numbers}

        def at_random() -> Drawn:
            return first | {key: self._sampler.random_value(self._study, key) for key in numbers}

        return self._start_proposed(propose, (at_random() for _ in range(RANDOM_DRAWS)))

    def _start_proposed(
        self, propose: Callable[[], Drawn], random_draws: Iterable[Drawn]
    ) -> OpenTrial | None:
        # A trial that has been asked for cannot be given back, and the sampler may only repeat
        # itself. So untried values to fall back on are found first.
        if (fallback := self._first_untried(random_draws)) is None:
            return None
        trial = self._study.ask()
        proposed = self._first_untried(propose() for _ in range(PROPOSALS))
        return self._start(trial, fallback if proposed is None else proposed)

    def _random_draws(self, given: Drawn) -> Iterator[Drawn]:
        sample = partial(self._sampler.random_value, self._study)
        return (self._parameters.draw(given, sample) for _ in range(RANDOM_DRAWS))

    def _first_untried(self, candidates: Iterable[Drawn]) -> Drawn | None:
        ready = filter(self._lambdas.can_place, candidates)
        return next((drawn for drawn in ready if digest(drawn) not in self._tried), None)

    def _start(
        self, trial: optuna.Trial, drawn: Drawn, reported_steps: Iterable[int] = ()
    ) -> OpenTrial:
        self._sampler.take(trial, drawn)
        self._mark_tried(drawn)
        values = drawn
        if self._lambdas.is_auto(drawn):
            # An interrupted trial keeps its λ, whatever has been learned since.
            if "lam" not in trial.user_attrs:
                trial.set_user_attr("lam", self._lambdas.placed(drawn))
            values = drawn | {"lam": trial.user_attrs["lam"]}
            self._sampler.note(trial, "lam", values["lam"])
        started = OpenTrial(trial, self.cell.config(values), drawn, set(reported_steps))
        self.open[trial.number] = started
        return started

    def _mark_tried(self, drawn: Drawn) -> None:
        self._tried.add(drawn_digest := digest(drawn))
        if self._untried.pop(drawn_digest, None) is not None:
            del self._untried_by_shape[digest(shape_of(drawn))][drawn_digest]

    def _was_taken(self, step: Drawn, trials: Iterable[FrozenTrial]) -> bool:
        params = self._parameters.params(self.cell.applying(step))
        return any(params.items() <= trial.params.items() for trial in trials)


def _load_or_create(cell: Cell, journal: Journal) -> optuna.Study:
    """Loading writes nothing, whereas `load_if_exists` would add a line at every resume."""
    pruner = pruner_of(cell.space)
    try:
        return optuna.load_study(study_name=cell.name, storage=journal, pruner=pruner)
    except KeyError:
        with journal.batch(durable=False):
            directions = [StudyDirection.MAXIMIZE] * len(cell.objectives)
            study = optuna.create_study(
                study_name=cell.name, storage=journal, pruner=pruner, directions=directions
            )
            if directions[1:]:  # A name would also rename the one column `value` of its tables.
                with warnings.catch_warnings(category=ExperimentalWarning, action="ignore"):
                    study.set_metric_names(cell.objectives)
            return study
