"""A sweep's Tune run: pre-training, every cell's trials, and each cell's finals once they are due.

One queue serves all cells, so no worker waits for a cell's last trial while another has work.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

from gsp_tune.cluster.jobs import Jobs
from gsp_tune.cluster.messages import HELD_OUT, Curves, Result
from gsp_tune.cluster.tasks import Task
from gsp_tune.config.trial import Config
from gsp_tune.record.documents import PORTFOLIO, Choice, Rule
from gsp_tune.record.events import Listener
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.held_out import write_held_out
from gsp_tune.record.outcome import Outcome
from gsp_tune.record.selection import ranked, select
from gsp_tune.record.trials import TrialRecord, name_winner
from gsp_tune.search.cells import ROUND, Cell
from gsp_tune.search.decision import Decision
from gsp_tune.search.ensembles import Ensembles
from gsp_tune.search.finals import Finals
from gsp_tune.search.plan import Plan
from gsp_tune.search.pretraining import Pretrainings
from gsp_tune.search.study import CellStudy
from gsp_tune.search.warm_start import WarmStart
from gsp_tune.training.sizing import NUMBERS, can_pack

# A cell stops when this many of its trials have failed and none has succeeded.
FAILURES_TO_GIVE_UP = 8
# The packs that a sampled search is cut into at least. Each tries one value of its other keys,
# so a search that has such keys needs more. A card gets the fewer, to fill its packs.
ROUNDS_OF_NUMBERS, ROUNDS = 8, 30


class Agenda:
    """`started` is the monotonic time from which `search.time_budget` counts."""

    def __init__(self, plan: Plan, folder: SweepFolder, listener: Listener, started: float) -> None:
        self._plan, self._folder, self._listener = plan, folder, listener
        self._search = plan.space.settings.search
        self._started = started
        self._journal = journal = folder.journal()
        by_name: dict[str, CellStudy] = {}

        warm_start = WarmStart(self._search.start_from)

        def study_of(cell: Cell, serves: Cell) -> CellStudy:
            if cell.name not in by_name:  # Cells of different methods share rivals and portfolios.
                by_name[cell.name] = CellStudy(
                    cell, journal, listener.note, warm_start.steps_for(cell, serves.name)
                )
            return by_name[cell.name]

        self._rivals: dict[CellStudy, list[CellStudy]] = {}
        """For the study of each cell that has yet to be concluded, those of its rivals."""
        self._portfolios: dict[CellStudy, CellStudy] = {}
        """For each study that starts from a portfolio, the study of that portfolio."""
        for cell in plan.cells:
            portfolio = study_of(plan.portfolios[cell], cell) if cell in plan.portfolios else None
            study, *rivals = (study_of(each, cell) for each in (cell, *plan.tested_rivals(cell)))
            self._rivals[study] = rivals
            if portfolio:
                self._portfolios |= dict.fromkeys([study, *rivals], portfolio)
        self._studies = list(by_name.values())
        self._searching = list(self._studies)
        self._failures = dict.fromkeys(self._studies, 0)
        self._finals = Finals(folder, plan.inputs, plan.space)
        self._due: deque[Callable[[Jobs], Task]] = deque()
        self._ensembles = Ensembles(folder, plan.inputs, plan.space, self._finals)
        self._selection = folder.selection()

    def run(self, jobs: Callable[[], Jobs]) -> None:
        """`jobs` starts Ray, so it is called only if there is something to compute."""
        has_work = cache(partial(self._begin, jobs))

        def next_task() -> Task | None:
            return self._next_task(jobs()) if has_work() else None

        pretrainings = Pretrainings(self._plan.encoders_in_use(), self._plan.inputs, self._listener)
        try:
            if not pretrainings.run(jobs, then=next_task) and has_work():
                jobs().runner.run(next_task)
        finally:
            # Only a courtesy to optuna-dashboard: a resume takes running trials up again too.
            with suppress(Exception):
                for study in self._studies:
                    study.requeue_open()

    def _begin(self, jobs: Callable[[], Jobs]) -> bool:
        """Concludes the cells that an earlier run has searched. Returns whether work is left."""
        self._conclude_searched(self._studies)
        if not (self._due or self._searching):
            return False
        jobs()  # Ray's start is a stage of its own, which comes first.
        done = [record for study in self._studies for record in study.records]
        self._listener.resumed_with(done)
        left = sum(study.unstarted for study in self._searching)
        self._listener.stage("Searching", len(done) + left, len(done))
        return True

    def _next_task(self, jobs: Jobs) -> Task | None:
        for study in list(self._searching):
            if self._due:
                break
            if self._portfolios.get(study) in self._searching:
                continue
            if self._may_continue(study) and (pack := study.ask(partial(self._size, study, jobs))):
                job, encoder = jobs.trials(pack), self._plan.inputs.encoder_key(pack[min(pack)])
                on_end = partial(self._ended, study, encoder)
                on_progress = partial(self._progressed, study, encoder)
                return Task(job, on_end, partial(_should_prune, study), on_progress)
            self._conclude_searched([study])
        return self._due.popleft()(jobs) if self._due else None

    def _size(self, study: CellStudy, jobs: Jobs, config: Config) -> int:
        """Returns how many trials a pack that starts with `config` should have."""
        if not can_pack(config):
            return 1
        if (asked := jobs.runner.resources.pack) != "auto":
            return asked
        # Every worker gets a share, and a sampled search keeps enough rounds to learn from.
        left = sum(other.unstarted + len(other.open) for other in self._searching)
        most = math.ceil((min(left, ROUND) if self._is_one_path else left) / jobs.runner.slots)
        if study.is_sampled:
            only_numbers = study.cell.searched.keys() <= {*NUMBERS}
            rounds = ROUNDS_OF_NUMBERS if only_numbers or jobs.runner.gpus else ROUNDS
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
        seconds = self._search.time_budget or math.inf
        if study.cell.role == PORTFOLIO:
            seconds /= 2  # Without a trial of the search itself there would be no winner.
        in_time = time.monotonic() < self._started + seconds
        can_validate = self._plan.inputs.splits(study.cell.default).can_validate
        return study.unstarted > 0 and can_validate and in_time and not hopeless

    def _progressed(self, study: CellStudy, encoder: str, curves: dict[int, Curves]) -> None:
        if study.cell.role:
            return
        for number, of_trial in curves.items():
            so_far = Outcome(curves=of_trial)
            self._listener.trial_progressed(study.record(number, "running", so_far, encoder))

    def _ended(self, study: CellStudy, encoder: str, results: dict[int, Result]) -> None:
        records = []
        for number, result in results.items():
            state = "failed" if result.outcome.error else "pruned" if result.step else "complete"
            self._failures[study] += state == "failed"
            records.append(study.record(number, state, result.outcome, encoder))
        if study.cell.role in ("", PORTFOLIO):
            # First, so that every trial in the record has its scores, however the driver ends.
            kept = {n: r.arrays[HELD_OUT] for n, r in results.items() if HELD_OUT in r.arrays}
            write_held_out(self._folder, study.cell.name, kept)
        study.tell(records)
        for record in records:
            if study.cell.role:
                self._listener.rival_trial_ended()
            else:
                self._listener.trial_ended(record)
        self._conclude_searched([study])

    def _conclude_searched(self, studies: list[CellStudy]) -> None:
        """Concludes each cell whose last search, its own or a rival's, is among these and over."""
        over = [study for study in studies if not study.open and not self._may_continue(study)]
        if not over:
            return
        self._searching = [study for study in self._searching if study not in over]
        for study, portfolio in self._portfolios.items():
            if portfolio in over:
                best_first = ranked(portfolio.records)
                study.start_from([portfolio.cell.drawn_in(trial.values) for trial in best_first])
        unfinished = set(self._searching)
        for study, rivals in list(self._rivals.items()):
            if unfinished.isdisjoint([study, *rivals, self._portfolios.get(study)]):
                self._conclude(study, self._rivals.pop(study))

    def _conclude(self, study: CellStudy, rivals: list[CellStudy]) -> None:
        cell, before = study.cell, self._selection.cells.get(study.cell.name)
        self._listener.cell_searched(cell.name)
        # A choice that `gsp-tune select` has made again keeps its rule.
        kept_rule = before.rule if before else None
        rule = kept_rule or Rule(select=self._search.select)
        if not self._plan.inputs.splits(cell.default).can_validate:
            decision = Decision(cell.name, cell.default, rule)
        elif best := select(study.records, rule.select, rule.min_sparsity):
            tuned = {
                rival.cell.role: _config_of(rival.cell, rival_best)
                for rival in rivals
                # One that the time budget cut short has not been tuned as hard.
                if not rival.unstarted or len(rival.records) >= len(study.records)
                if (rival_best := select(rival.records, self._search.select))
            }
            winner = _config_of(cell, best)
            decision = Decision(cell.name, winner, rule, best.number, study.records, tuned)
        else:
            self._listener.cell_ended(cell.name)
            return
        on_end = partial(self._cell_ended, cell.name, kept_rule)
        if self._plan.space.settings.ensemble:
            on_end = partial(self._add_ensemble, study, decision, before, on_end)
        # Where all is stored already, `conclude` itself calls `on_end`, which may add to `_due`.
        self._due.extend(self._finals.conclude(decision, before, on_end))

    def _add_ensemble(
        self,
        study: CellStudy,
        decision: Decision,
        before: Choice | None,
        on_end: Callable[[Choice], None],
        choice: Choice,
    ) -> None:
        """It waits for the rest of the `choice`, since the controls may be among its members."""
        studies = [*filter(None, [self._portfolios.get(study)]), study]
        searches = {each.cell: each.records for each in studies}
        self._due.extend(self._ensembles.add(choice, decision.winner, searches, before, on_end))

    def _cell_ended(self, name: str, rule: Rule | None, choice: Choice) -> None:
        if self._selection.choose(name, choice, rule):
            self._selection.write(self._folder.selection_path)
        name_winner(self._journal, name, choice.trial)
        self._listener.cell_ended(name)


def _should_prune(study: CellStudy, number: int, result: Result) -> bool:
    assert result.step is not None and result.outcome.score is not None
    return study.should_prune(number, result.step, result.outcome.score)


def _config_of(cell: Cell, trial: TrialRecord) -> Config:
    return cell.config(cell.drawn_in(trial.values))
