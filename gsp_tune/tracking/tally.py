"""A search's progress as curves, whose step is the number of trials that have ended."""

from collections.abc import Iterable

from gsp_tune.metrics import column
from gsp_tune.record.trials import TrialRecord

POINT_SECONDS = 2


class Tally:
    """Keeps a point for each improvement, and otherwise one in `POINT_SECONDS`."""

    def __init__(self, metric: str, trials: Iterable[TrialRecord] = ()) -> None:
        self._names = (f"best_{column('val', metric)}", "trials_finished", "trials_failed")
        self._best: float | None = None
        self._finished, self._failed, self._kept_at = 0, 0, 0.0
        self._points: dict[int, tuple[float | None, int, int]] = {}
        for trial in sorted(trials, key=lambda trial: trial.ended):
            self.add(trial)

    def add(self, trial: TrialRecord) -> None:
        """A pruned trial counts as finished, and cannot be the best."""
        self._failed += trial.state == "failed"
        self._finished += trial.state != "failed"
        score = trial.outcome.score if trial.state == "complete" else None
        if improved := score is not None and (self._best is None or score > self._best):
            self._best = score
        if improved or trial.ended - self._kept_at >= POINT_SECONDS:
            self._points |= self._now()
            self._kept_at = trial.ended

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """Up to the trial that ended last."""
        points = sorted((self._points | self._now()).items())
        return {
            name: [(step, value) for step, values in points if (value := values[i]) is not None]
            for i, name in enumerate(self._names)
        }

    def _now(self) -> dict[int, tuple[float | None, int, int]]:
        return {self._finished + self._failed: (self._best, self._finished, self._failed)}
