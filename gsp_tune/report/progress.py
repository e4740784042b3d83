"""Live progress on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from gsp_tune.record.events import Listener
from gsp_tune.record.trials import TrialRecord

LOG_SECONDS = 10
MOST_FAILURES_SHOWN = 5


class ProgressDisplay(Listener):
    """Shows the stage, its count and the best trial so far."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._console = progress, progress.console
        self._task = progress.add_task("", total=None, detail="")
        self._title, self._done, self._total, self._logged = "", 0, 0, 0.0
        self._best: dict[str, TrialRecord] = {}
        self._failures = 0
        self.folder: Path | None = None

    def note(self, text: str) -> None:
        self._console.print(text)

    def folder_opened(self, path: Path, resumed: bool) -> None:
        self.folder = path
        self.note(f"{'Resuming' if resumed else 'Starting'} the sweep in {path}")

    def stage(self, title: str, total: int = 0, done: int = 0) -> None:
        self._title, self._total, self._done = title, total, done
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(title, total=total or None, detail="")
        self._logged = 0.0
        self._show("")

    def texts_embedded(self, count: int) -> None:
        self._done += count
        self._show("")

    def encoder_ready(self, key: str) -> None:
        self._done += 1
        self._show("")

    def resumed_with(self, trials: list[TrialRecord]) -> None:
        for trial in trials:
            self._consider(trial)

    def trial_ended(self, trial: TrialRecord) -> None:
        self._done += 1
        self._consider(trial)
        if trial.state == "failed":
            self._failures += 1
            if self._failures <= MOST_FAILURES_SHOWN:
                self.note(f"Trial {trial.number} of {trial.cell} failed: {trial.outcome.error}")
        detail = ""
        if best := self._best.get(trial.cell):
            detail = f"best so far {best.outcome.score:.1%} ({best.values['method']}"
            if "lam" in best.values:
                detail += f", λ {best.values['lam']:.2g}"
            if best.values.keys() & {"lam", "nonzeros"} and best.outcome.sparsity is not None:
                detail += f", sparsity {best.outcome.sparsity:.0%}"
            detail += ")" if trial.cell == "main" else f") in {trial.cell}"
        self._show(detail)

    def rival_trial_ended(self) -> None:
        self._done += 1
        self._show("trying simpler models")

    def cell_searched(self, name: str) -> None:
        if self._title == "Searching" and self._done >= self._total:
            self.stage("Testing the winner and its controls")

    def _consider(self, trial: TrialRecord) -> None:
        best = self._best.get(trial.cell)
        better = not best or (trial.outcome.score or 0) > (best.outcome.score or 0)
        if trial.state == "complete" and better:
            self._best[trial.cell] = trial

    def _show(self, detail: str) -> None:
        count = f"{self._done}/{self._total}" if self._total else ""
        detail = f"{count} {detail}".strip()
        self._progress.update(self._task, completed=self._done, detail=detail)
        due = time.monotonic() - self._logged > LOG_SECONDS or self._done == self._total
        if due and not self._console.is_terminal:
            self._logged = time.monotonic() if self._done else 0.0
            self.note(f"{self._title} {detail}".strip())


@contextmanager
def showing_progress(shown: bool = True) -> Iterator[ProgressDisplay]:
    """Yields a display that writes to standard error, or nothing unless it is `shown`."""
    console = Console(
        stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False, soft_wrap=True
    )
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=16),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    live = console.is_terminal and shown
    progress = Progress(
        *columns,
        console=console,
        transient=True,
        disable=not live,
        refresh_per_second=4,
        redirect_stdout=False,
    )
    with progress:
        yield ProgressDisplay(progress)
