"""The second Tune run: every cell's trials, and each cell's final evaluation as soon as it is due.

One queue serves all cells, so no worker waits for a cell's last trial while another has work.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.runner import Task, run_tasks
from gsp_tune.cluster.trainables import Result, tune_prompt
from gsp_tune.config.dimensions import shown
from gsp_tune.config.trial import Config
from gsp_tune.record.documents import Choice
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.trials import TrialRecord, open_storage
from gsp_tune.search.cells import Cell
from gsp_tune.search.finals import Finals
from gsp_tune.search.plan import Plan
from gsp_tune.search.selection import select
from gsp_tune.search.study import CellStudy, OpenTrial

# A cell stops when this many of its trials have failed and none has succeeded.
FAILURES_TO_GIVE_UP = 8


class Agenda:
    """`started` is the monotonic time from which `search.time_budget` counts."""

    def __init__(self, plan: Plan, folder: SweepFolder, listener: Listener, started: float) -> None:
        self._plan, self._folder, self._listener = plan, folder, listener
        self._search = plan.space.settings.search
        self._deadline = started + (self._search.time_budget or float("inf"))
        self._storage = open_storage(folder.optuna_db)
        self._studies = [CellStudy(cell, self._storage) for cell in plan.cells]
        self._searching = list(self._studies)
        self._failures = dict.fromkeys(self._studies, 0)
        self._finals = Finals(folder, plan)
        self._due: deque[Callable[[Jobs], Task]] = deque()
        self._selection = folder.selection()

    def run(self, jobs: Callable[[], Jobs]) -> None:
        """`jobs` starts Ray, so it is called only if there is something to compute."""
        try:
            self._conclude_searched(self._studies)
            if self._due or self._searching:
                maker, done = jobs(), [r for study in self._studies for r in study.records]
                self._listener.resumed_with(done)
                left = sum(max(0, s.cell.budget - len(s.records)) for s in self._searching)
                self._listener.stage("Searching", len(done) + left, len(done))
                run_tasks(tune_prompt, partial(self._next_task, maker), maker.cluster)
        finally:
            # Only a courtesy to optuna-dashboard: a resume takes running trials up again too.
            with suppress(Exception):
                for study in self._studies:
                    study.requeue_open()
            self._storage.engine.dispose()

    def _next_task(self, jobs: Jobs) -> Task | None:
        for study in list(self._searching):
            if self._due:
                break
            if self._may_continue(study) and (trial := study.ask()):
                on_end = partial(self._trial_ended, study, trial)
                should_stop = partial(self._should_prune, study, trial)
                return Task(jobs.job("trial", trial.config), on_end, should_stop)
            self._conclude_searched([study])
        return self._due.popleft()(jobs) if self._due else None

    def _may_continue(self, study: CellStudy) -> bool:
        failed = all(record.state == "failed" for record in study.records)
        hopeless = failed and self._failures[study] >= FAILURES_TO_GIVE_UP
        in_time = time.monotonic() < self._deadline
        can_validate = self._plan.inputs.splits(study.cell.default).can_validate
        return study.wants_more and can_validate and in_time and not hopeless

    def _should_prune(self, study: CellStudy, trial: OpenTrial, result: Result) -> bool:
        assert result.step is not None and result.outcome.score is not None
        return study.should_prune(trial, result.step, result.outcome.score)

    def _trial_ended(self, study: CellStudy, trial: OpenTrial, result: Result) -> None:
        state = "failed" if result.outcome.error else "pruned" if result.step else "complete"
        self._failures[study] += state == "failed"
        encoder = self._plan.inputs.encoder_key(trial.config)
        self._listener.trial_ended(study.tell(trial, state, result.outcome, encoder))
        self._conclude_searched([study])

    def _conclude_searched(self, studies: list[CellStudy]) -> None:
        for study in studies:
            if study.open or self._may_continue(study):
                continue
            self._searching.remove(study)
            cell = study.cell
            self._listener.cell_searched(cell.name)
            on_end = partial(self._cell_ended, cell.name)
            if not self._plan.inputs.splits(cell.default).can_validate:
                self._due += self._finals.conclude(cell.default, None, on_end)
            elif best := select(study.records, self._search.select):
                self._due += self._finals.conclude(_config_of(cell, best), best.number, on_end)
            else:
                self._listener.cell_ended(cell.name)

    def _cell_ended(self, name: str, choice: Choice) -> None:
        if self._selection.cells.get(name) != choice:
            self._selection.cells[name] = choice
            self._selection.write(self._folder.selection_path)
        self._listener.cell_ended(name)


def _config_of(cell: Cell, trial: TrialRecord) -> Config:
    """With files found again by the names that the trial recorded."""
    drawn = {key: trial.values[key] for key in cell.searched if key in trial.values}
    for key, name in drawn.items():
        drawn[key] = next((v for v in cell.searched[key].values if shown(key, v) == name), name)
    return cell.config(drawn)
