"""What the driver sends a worker, and what it gets back."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gsp_tune.config.settings import Resources
from gsp_tune.config.trial import Config
from gsp_tune.record.outcome import Outcome
from gsp_tune.storage import Bundle

Kind = Literal["pretrain", "trial", "evaluate", "score", "refit"]
Curves = dict[str, list[float]]
HELD_OUT = "held_out"
"""Among a result's arrays: its kept scores, and then those of the candidates it passed over."""


@dataclass(frozen=True, repr=False)
class Job:
    """What a worker is sent."""

    kind: Kind
    configs: dict[int, Config]
    """Its members: a pack's trials by their numbers, or one configuration."""
    shared: dict[str, Any]
    """References from `Runner.share`: to what `Inputs.source` or `Inputs.parts` gives."""
    timeout: float
    resources: Resources
    metric: str
    rungs: dict[int, int]
    """The epochs at which to report, by Optuna's step."""
    keep_weights: bool
    gpus: float = 0.0
    """How much of a card its worker has, or 0 if that is not known."""
    is_small: bool = False
    """Whether it is left to a core, under `resources.gpus: auto`."""


@dataclass(frozen=True, repr=False)
class Result:
    """What a worker has measured or made for one member."""

    outcome: Outcome
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    encoder: Bundle | None = None
    step: int | None = None
    """The rung that it was measured at; None when the member is done."""


@dataclass(frozen=True, repr=False)
class Report:
    """One message from a worker. Its dictionaries are by member."""

    results: dict[int, Result] = field(default_factory=dict)
    curves: dict[int, Curves] = field(default_factory=dict)
    """The curves so far of the members that are still training."""
    starting: bool = False
    """Whether the clock of the job's timeout starts now."""
    unusable_card: str = ""
    """Which node's GPU failed its first kernel, and how."""


class Parcel:
    """Tune keeps every trial's last report for good. The driver empties this, so it stays small."""

    def __init__(self, report: Report) -> None:
        self._report = report

    def take(self) -> Report:
        """Returns the report, and leaves an empty one in its place."""
        report, self._report = self._report, Report()
        return report


def halves(members: dict[int, Config]) -> list[dict[int, Config]]:
    """A pack that failed as a whole is tried again in two, until the cause is alone or fits."""
    listed, middle = list(members.items()), len(members) // 2
    return [dict(listed[:middle]), dict(listed[middle:])]
