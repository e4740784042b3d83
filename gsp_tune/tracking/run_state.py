"""What the store has of a run, and the least change that brings it up to date."""

import json
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gsp_tune.storage import digest
from gsp_tune.tracking.changes import NO_END, Change, Point
from gsp_tune.tracking.steps import COLOUR_TAG, OPEN, Run

INCOMPLETE_TAG = "gsp_tune.incomplete"
LONGEST_VALUE = 5000


@dataclass
class Stored:
    """A run as the store has it. Without a `run_id`, one that it lacks."""

    run_id: str = ""
    name: str = ""
    status: str = "RUNNING"
    ended: int | None = None
    tags: dict[str, str] = field(default_factory=dict)
    params: set[str] = field(default_factory=set)
    metrics: dict[str, float] = field(default_factory=dict)
    steps: dict[str, int] = field(default_factory=dict)
    """The last step of each curve, as far as it is known."""
    has_datasets: bool = False

    @classmethod
    def of(cls, run: Any) -> "Stored":
        """Describes a run that a search in MLflow has returned."""
        info, data, inputs = run.info, run.data, run.inputs and run.inputs.dataset_inputs
        held = (data.tags, set(data.params), data.metrics)
        known = (info.run_id, info.run_name, info.status, info.end_time)
        return cls(*known, *held, has_datasets=bool(inputs))

    @property
    def is_whole(self) -> bool:
        """A run is ended last, so one that is still open is known to be incomplete."""
        return self.status not in OPEN and INCOMPLETE_TAG not in self.tags

    def retagged(self, tags: dict[str, Any]) -> Change:
        """The change that gives it those tags."""
        safe = {_name(key): _text(value) for key, value in tags.items()}
        return Change(self.run_id, tags={k: v for k, v in safe.items() if self.tags.get(k) != v})

    def filled(self, run: Run, tags: dict[str, Any], last_step: Callable[[str], int]) -> Change:
        """The change that gives it all of `run` but its status and files.

        A curve only grows: a trial that is run again retraces the steps that it had.
        """
        change = self.retagged(tags)
        if COLOUR_TAG in self.tags:  # The user may have chosen it in the UI.
            change.tags.pop(COLOUR_TAG, None)
        if not self.run_id:
            change.name, change.started = run.name, milliseconds(run.started)
        change.params = {k: v for k, v in params_of(run).items() if k not in self.params}
        change.datasets = () if self.has_datasets else run.datasets
        # Of two values at one step, MLflow shows the later. So a summary's need today's time.
        when = milliseconds(run.ended if run.ended and not run.is_summary else time.time())
        for name, value in run.metrics.items():
            before = self.metrics.get(name, math.nan)
            if value != before and not (math.isnan(value) and math.isnan(before)):
                change.points.append(Point(name, value, when, 0))
        for name, curve in run.curves.items():
            if name not in self.steps:
                self.steps[name] = last_step(name) if name in self.metrics else -1
            last = self.steps[name]
            change.points += [Point(name, value, when, at) for at, value in curve if at > last]
        return change

    def end(self, change: Change, status: str | None, ended: float | None, whole: bool) -> Change:
        """Adds a status to the change. A run that is not `whole` is written again next time."""
        end = None if ended is None else milliseconds(ended)
        if status in OPEN and self.ended:  # It is resumed, so its earlier end no longer holds.
            end = NO_END
        if status and (status != self.status or end not in (None, self.ended)):
            change.status, change.ended = status, end
        if not whole:
            change.tags[INCOMPLETE_TAG] = "true"
        elif status and INCOMPLETE_TAG in self.tags:
            change.untag.append(INCOMPLETE_TAG)
        return change

    def note(self, change: Change) -> None:
        """Takes note that the change has been written."""
        self.run_id, self.name = change.run_id, change.name or self.name
        self.status = change.status or self.status
        if change.ended is not None:
            self.ended = change.ended
        self.tags = {k: v for k, v in (self.tags | change.tags).items() if k not in change.untag}
        self.params.update(change.params)
        self.has_datasets |= bool(change.datasets)
        for point in change.points:
            self.metrics[point.key], self.steps[point.key] = point.value, point.step


def params_of(run: Run) -> dict[str, str]:
    """Returns the run's parameters with names and values that MLflow accepts."""
    return {_name(key): _text(value) for key, value in run.params.items()}


def milliseconds(seconds: float) -> int:
    """Converts seconds to MLflow's unit of time."""
    return round(1000 * seconds)


@cache
def _name(key: str) -> str:
    """MLflow allows few characters in a name, and reads it as a path."""
    safe = re.sub(r"[^\w\- ./]|\.\.|^[./]|/\.?(?=/|$)", "_", key)[:200]
    return safe if safe == key else f"{safe}_{digest(key)[:4]}"


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:LONGEST_VALUE]
