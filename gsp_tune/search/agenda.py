"""The second Tune run: every cell's trials, and each cell's final evaluation as soon as it is due.

One queue serves all cells, so no worker waits for a cell's last trial while another has work.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.messages import Curves, Result
from gsp_tune.cluster.runner import Task, run_tasks
from gsp_tune.cluster.trainables import tune_prompt
from gsp_tune.config.dimensions import shown
from gsp_tune.config.trial import Config
from gsp_tune.record.documents import Choice, Rule
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.outcome import Outcome
from gsp_tune.record.selection import select
from gsp_tune.record.trial_writer import TrialWriter
from gsp_tune.record.trials import TrialRecord, open_storage
from gsp_tune.search.cells import ROUND, Cell
from gsp_tune.search.finals import Finals
from gsp_tune.search.plan import Plan
from gsp_tune.search.study import CellStudy
from gsp_tune.training.packing import NUMBERS, can_pack

# A cell stops when this many of its trials have failed and none has succeeded.
FAILURES_TO_GIVE_UP = 8
# The packs that a sampled search is cut into at least. Each tries one value of its other keys,
# so a search that has such keys needs more.
ROUNDS_OF_NUMBERS, ROUNDS = 8, 30


class Agenda:
    """`started` is the monotonic time from which `search.time_budget` counts."""

    def __init__(self, plan: Plan, folder: SweepFolder, listener: Listener, started: float) -> None:
        self._plan, self._folder, self._listener = plan, folder, listener
        self._search = plan.space.settings.search
        self._deadline = started + (self._search.time_budget or float("inf"))
        storage, self._writer = open_storage(folder.optuna_db), TrialWriter(folder.optuna_db)
        self._studies = [CellStudy(cell, storage, self._writer) for cell in plan.cells]
        storage.engine.dispose()
        self._searching = list(self._studies)
        self._failures = dict.fromkeys(self._studies, 0)
        self._finals = Finals(folder, plan.inputs, plan.space)
        self._due: deque[Callable[[Jobs], Task]] = deque()
        self._selection = folder.selection()

    def run(self, jobs: Callable[[], Jobs]) -> None:
        """`jobs` starts Ray, so it is called only if there is something to compute."""
        try:
            self._conclude_searched(self._studies)
            if self._due or self._searching:
                maker, done = jobs(), [r for study in self._studies for r in study.records]
                self._listener.resumed_with(done)
                left = sum(study.unstarted for study in self._searching)
                self._listener.stage("Searching", len(done) + left, len(done))
                run_tasks(tune_prompt, partial(self._next_task, maker), maker.cluster)
        finally:
            # Only a courtesy to optuna-dashboard: a resume takes running trials up again too.
            with suppress(Exception):
                for study in self._studies:
                    study.requeue_open()
            self._writer.close()

    def _next_task(self, jobs: Jobs) -> Task | None:
        for study in list(self._searching):
            if self._due:
                break
            if self._may_continue(study) and (pack := study.ask(partial(self._size, study, jobs))):
                job, encoder = jobs.trials(pack), self._plan.inputs.encoder_key(pack[min(pack)])
                on_end = partial(self._ended, study, encoder)
                on_progress = partial(self._progressed, study, encoder)
                return Task(job, on_end, partial(_should_prune, study), on_progress)
            self._conclude_searched([study])
        return self._due.popleft()(jobs) if self._due else None

    def _size(self, study: CellStudy, jobs: Jobs, config: Config) -> int:
        """Of a pack that starts with `config`."""
        if not can_pack(config):
            return 1
        if (asked := jobs.cluster.resources.pack) != "auto":
            return asked
        # Every worker gets a share, and a sampled search keeps enough rounds to learn from.
        left = sum(own.unstarted + len(own.open) for own in self._searching)
        most = math.ceil((min(left, ROUND) if self._is_one_path else left) / jobs.cluster.slots)
        if study.is_sampled:
            rounds = ROUNDS_OF_NUMBERS if study.cell.searched.keys() <= {*NUMBERS} else ROUNDS
            most = min(most, study.cell.budget // rounds)
        return min(most, jobs.room(config)) if most > 1 else 1

    @property
    def _is_one_path(self) -> bool:
        """Whether no more than a round of trials can run at a time."""
        (first, *others) = (study.cell for study in self._searching)
        return not others and first.finds_lambda and len(first.searched) == 1

    def _may_continue(self, study: CellStudy) -> bool:
        failed = all(record.state == "failed" for record in study.records)
        hopeless = failed and self._failures[study] >= FAILURES_TO_GIVE_UP
        in_time = time.monotonic() < self._deadline
        can_validate = self._plan.inputs.splits(study.cell.default).can_validate
        return study.unstarted > 0 and can_validate and in_time and not hopeless

    def _progressed(self, study: CellStudy, encoder: str, curves: dict[int, Curves]) -> None:
        for number, own in curves.items():
            so_far = Outcome(curves=own)
            self._listener.trial_progressed(study.record(number, "running", so_far, encoder))

    def _ended(self, study: CellStudy, encoder: str, results: dict[int, Result]) -> None:
        records = []
        for number, result in results.items():
            state = "failed" if result.outcome.error else "pruned" if result.step else "complete"
            self._failures[study] += state == "failed"
            records.append(study.record(number, state, result.outcome, encoder))
        study.tell(records)
        for record in records:
            self._listener.trial_ended(record)
        self._conclude_searched([study])

    def _conclude_searched(self, studies: list[CellStudy]) -> None:
        for study in studies:
            if study.open or self._may_continue(study):
                continue
            self._searching.remove(study)
            cell = study.cell
            self._listener.cell_searched(cell.name)
            # A choice that `gsp-tune select` has made again keeps its rule.
            kept = before.rule if (before := self._selection.cells.get(cell.name)) else None
            rule = kept or Rule(select=self._search.select)
            on_end = partial(self._cell_ended, cell.name, kept)
            if not self._plan.inputs.splits(cell.default).can_validate:
                self._due += self._finals.conclude(cell.default, None, on_end)
            elif best := select(study.records, rule.select, rule.min_sparsity):
                self._due += self._finals.conclude(_config_of(cell, best), best.number, on_end)
            else:
                self._listener.cell_ended(cell.name)

    def _cell_ended(self, name: str, rule: Rule | None, choice: Choice) -> None:
        if self._selection.choose(name, choice, rule):
            self._selection.write(self._folder.selection_path)
        self._listener.cell_ended(name)


def _should_prune(study: CellStudy, number: int, result: Result) -> bool:
    assert result.step is not None and result.outcome.score is not None
    return study.should_prune(number, result.step, result.outcome.score)


def _config_of(cell: Cell, trial: TrialRecord) -> Config:
    """With files found again by the names that the trial recorded."""
    drawn = {key: trial.values[key] for key in cell.searched if key in trial.values}
    for key, name in drawn.items():
        drawn[key] = next((v for v in cell.searched[key].values if shown(key, v) == name), name)
    return cell.config(drawn)
