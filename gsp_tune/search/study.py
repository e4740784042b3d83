"""One cell's Optuna study: which pack to try next, and the durable record of what was tried."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, islice

import optuna
from optuna.storages import BaseStorage

from gsp_tune.config.trial import Config
from gsp_tune.record.outcome import Outcome
from gsp_tune.record.trial_writer import TrialWriter
from gsp_tune.record.trials import STATES, TrialRecord, record_of
from gsp_tune.search.cells import Cell
from gsp_tune.search.lambdas import Lambdas
from gsp_tune.search.proposals import Drawn, Proposer
from gsp_tune.storage import digest
from gsp_tune.training.sizing import shape_of

GUIDED_DRAWS = 3
RANDOM_DRAWS = 200


@dataclass(frozen=True)
class OpenTrial:
    """One that has not ended, with its id on disk."""

    config: Config
    drawn: Drawn
    stored_id: int
    started: float = field(default_factory=time.time)
    rungs: dict[int, float] = field(default_factory=dict)


class CellStudy:
    """It takes up whatever the storage already holds of the cell."""

    def __init__(self, cell: Cell, storage: BaseStorage, writer: TrialWriter) -> None:
        self.cell, self._writer = cell, writer
        optuna.create_study(
            storage=storage, study_name=cell.name, direction="maximize", load_if_exists=True
        )
        self._id = storage.get_study_id_from_name(cell.name)
        stored = storage.get_all_trials(self._id, deepcopy=False)
        self._proposer, self._lambdas = Proposer(cell, stored), Lambdas(cell)
        self.records: list[TrialRecord] = []
        self.open: dict[int, OpenTrial] = {}
        self._interrupted: dict[int, OpenTrial] = {}
        self._tried, self._count, self._exhausted = set(), len(stored), False
        for trial in stored:
            self._tried.add(digest(drawn := self._proposer.drawn(trial.params)))
            if trial.state.is_finished():
                self.records.append(record_of(cell.name, trial))
                self._lambdas.learn(drawn, self.records[-1])
            else:
                own = storage.get_trial_id_from_study_id_trial_number(self._id, trial.number)
                config = cell.config(
                    drawn | {k: v for k, v in trial.user_attrs.items() if k == "lam"}
                )
                self._interrupted[trial.number] = OpenTrial(config, drawn, own)

        points = (cell.points or [])[: cell.budget if cell.is_grid else None]
        self._untried = {key: p for p in points if (key := digest(p)) not in self._tried}
        self._alike: dict[str, dict[str, Drawn]] = defaultdict(dict)
        for key, point in self._untried.items():
            self._alike[digest(shape_of(point))][key] = point
        self.is_sampled = not (cell.is_grid or 0 < len(points) <= cell.budget)
        """Whether what it tries next depends on how the last trials did."""

        name = cell.space.settings.search.pruner
        self._pruning = optuna.create_study(direction="maximize", pruner=_pruner(name))
        self._pruning.add_trials(t for t in stored if t.state.is_finished() and name != "none")
        self._at_rungs: dict[int, optuna.Trial] = {}

    @property
    def unstarted(self) -> int:
        """How many more trials `ask` may have."""
        new = 0 if self._exhausted else max(0, self.cell.budget - self._count)
        return new + len(self._interrupted)

    def ask(self, size: Callable[[Config], int]) -> dict[int, Config]:
        """A pack by trial number: interrupted trials again, or new ones. `size` says how many are
        wanted like the first. Empty if there is no more, or none until a running trial ends."""
        if self._interrupted:
            first, *_ = waiting = self._interrupted.values()
            alike = (shape_of(trial.drawn) == shape_of(first.drawn) for trial in waiting)
            numbers = list(islice(compress(self._interrupted, alike), size(first.config)))
            pack = {n: replace(self._interrupted.pop(n), started=time.time()) for n in numbers}
            self._writer.set_state([trial.stored_id for trial in pack.values()], "RUNNING")
        else:
            pack = self._start(self._new(size))
        for number, trial in pack.items():
            self._proposer.started(number, trial.drawn)
        self.open |= pack
        return {number: trial.config for number, trial in pack.items()}

    def should_prune(self, number: int, step: int, score: float) -> bool:
        """Notes the score at a rung, and asks the pruner."""
        if number not in self._at_rungs:
            self._at_rungs[number] = self._pruning.ask()
        if step not in (rungs := self.open[number].rungs):  # It may be running for a second time.
            rungs[step] = score
            self._at_rungs[number].report(score, step)
        return self._at_rungs[number].should_prune()

    def record(self, number: int, state: str, outcome: Outcome, encoder: str) -> TrialRecord:
        """Of an open trial, as it stands now."""
        trial = self.open[number]
        ran = (self.cell.space.shown(trial.config.values), encoder, outcome, trial.started)
        return TrialRecord(self.cell.name, number, state, *ran, time.time())

    def tell(self, records: Sequence[TrialRecord]) -> None:
        """Ends their trials, on disk too."""
        rows = []
        for record in records:
            state, score, system = STATES[record.state], record.outcome.score, {}
            self._proposer.ended(record.number, state, score)
            if twin := self._at_rungs.pop(record.number, None):
                # Successive halving keeps its rungs here, and needs them after a resume.
                final = score if record.state == "complete" else None
                system = self._pruning.tell(twin, final, state).system_attrs
            trial = self.open[record.number]
            rows.append((trial.stored_id, record, trial.rungs, system))
        self._writer.finish(rows)
        for record in records:
            self._lambdas.learn(self.open.pop(record.number).drawn, record)
        self.records += records

    def requeue_open(self) -> None:
        """Marks the running trials as waiting."""
        self._writer.set_state([trial.stored_id for trial in self.open.values()], "WAITING")

    def _new(self, size: Callable[[Config], int]) -> list[Drawn]:
        first = self._sampled() if self.is_sampled else None
        listed = first is None
        if first is None and (first := next(self._ready(self._untried), None)) is None:
            self._exhausted = not (self._untried and self.open)
            return []
        count = min(size(self.cell.config(first)), self.unstarted)
        if listed:
            pack = list(islice(self._ready(self._alike[digest(shape_of(first))]), count))
        else:
            pack = [first, *self._proposer.beside(count - 1)] if count > 1 else [first]
        new = {key: drawn for drawn in pack if (key := digest(drawn)) not in self._tried}
        self._tried |= new.keys()
        for key in new.keys() & self._untried.keys():
            del self._alike[digest(shape_of(self._untried.pop(key)))][key]
        return list(new.values())

    def _ready(self, points: Mapping[str, Drawn]) -> Iterator[Drawn]:
        return filter(self._lambdas.can_place, points.values())

    def _sampled(self) -> Drawn | None:
        proposals = map(self._proposer.propose, [True] * GUIDED_DRAWS + [False] * RANDOM_DRAWS)
        return next((drawn for drawn in proposals if digest(drawn) not in self._tried), None)

    def _start(self, pack: list[Drawn]) -> dict[int, OpenTrial]:
        numbered = dict(enumerate(pack, self._count))
        found = {number: self._lambdas.placed(drawn) for number, drawn in numbered.items()}
        configs = {n: self.cell.config(drawn | found[n]) for n, drawn in numbered.items()}
        params = {number: self._proposer.params(drawn) for number, drawn in numbered.items()}
        ids = self._writer.start(self._id, params, found)
        self._count += len(pack)
        return {n: OpenTrial(configs[n], drawn, ids[n]) for n, drawn in numbered.items()}


def _pruner(name: str) -> optuna.pruners.BasePruner:
    if name == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
    return optuna.pruners.MedianPruner() if name == "median" else optuna.pruners.NopPruner()
