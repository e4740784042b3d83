"""What a sweep tells its display and its MLflow mirror as it goes."""

from pathlib import Path
from typing import Any

from gsp_tune.record.trials import TrialRecord


class Listener:
    """Ignores every event. A subclass overrides those that it shows or records."""

    def note(self, text: str) -> None:
        """Something that the user should read."""

    def folder_opened(self, path: Path, resumed: bool) -> None:
        """The sweep has its folder, and holds its lock."""

    def stage(self, title: str, total: int = 0, done: int = 0) -> None:
        """A stage begins, with `total` steps if they can be counted."""

    def texts_embedded(self, count: int) -> None:
        """The text model has embedded so many more."""

    def encoder_progressed(self, key: str, meta: dict[str, Any]) -> None:
        """Every few seconds of a pre-training. `meta` has its `title`, when it `started`, and
        the `losses` so far."""

    def encoder_ready(self, key: str) -> None:
        """An encoder has been pre-trained, or found."""

    def resumed_with(self, trials: list[TrialRecord]) -> None:
        """The trials that earlier runs of the sweep finished."""

    def trial_progressed(self, trial: TrialRecord) -> None:
        """As a trial starts, and then every few seconds. Its state is `running`, and its outcome
        has nothing but the curves so far. One that is run again starts again."""

    def trial_ended(self, trial: TrialRecord) -> None:
        """A trial has ended, and is in the record by now."""

    def rival_trial_ended(self) -> None:
        """A trial of a rival or a portfolio has ended. It is among no cell's own trials."""

    def cell_searched(self, name: str) -> None:
        """The cell's winner is chosen, and is about to be tested."""

    def cell_ended(self, name: str) -> None:
        """The cell's winner and controls are tested, or it has none."""


class Broadcast(Listener):
    """Passes each event on to several listeners."""

    def __init__(self, *listeners: Listener) -> None:
        self._listeners = listeners

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)

        def tell_all(*arguments: Any) -> None:
            for listener in self._listeners:
                getattr(listener, name)(*arguments)

        return tell_all
