"""A search's progress as curves, whose step is the number of trials that have ended."""

from collections.abc import Iterable

from gsp_tune.metrics import column
from gsp_tune.record.trials import TrialRecord

POINT_SECONDS = 2


class Tally:
    """Keeps a point for each improvement, and otherwise one in `POINT_SECONDS`."""

    def __init__(self, metric: str, trials: Iterable[TrialRecord] = ()) -> None:
        self._names = (f"best_{column('val', metric)}", "trials_finished", "trials_failed")
        # One value, because the mirror's thread reads it while the driver adds to it.
        self._latest: tuple[float | None, int, int] = (None, 0, 0)
        self._kept: list[tuple[float | None, int, int]] = []
        self._kept_at = 0.0
        for trial in sorted(trials, key=lambda trial: trial.ended):
            self.add(trial)

    def add(self, trial: TrialRecord) -> None:
        """A pruned trial counts as finished, and cannot be the best."""
        (best, finished, failed), has_failed = self._latest, trial.state == "failed"
        score = trial.outcome.score if trial.state == "complete" else None
        improved = score is not None and (best is None or score > best)
        self._latest = (score if improved else best, finished + 1 - has_failed, failed + has_failed)
        if improved or trial.ended - self._kept_at >= POINT_SECONDS:
            self._kept.append(self._latest)
            self._kept_at = trial.ended

    @property
    def ended(self) -> int:
        """How many trials have finished or failed."""
        _, finished, failed = self._latest
        return finished + failed

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """Returns each curve's steps and values, up to the trial that ended last."""
        by_step = {
            finished + failed: (best, finished, failed)
            for best, finished, failed in (*self._kept, self._latest)
        }
        curves: dict[str, list[tuple[int, float]]] = {name: [] for name in self._names}
        for step, values in by_step.items():
            for name, value in zip(self._names, values, strict=True):
                if value is not None:
                    curves[name].append((step, value))
        return curves
