"""What the driver asks of the process that writes to MLflow, and what that answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gsp_tune.record.documents import Choice

SWEEP = "sweep"
"""The key of the sweep's own run."""
RUN_ID = "RUN_ID"
"""In a README.md, this stands for the id of its run."""
ENCODER_FILE, ENCODER_LINK = "encoder/encoder.safetensors", "encoder/stored_in.txt"
"""A pre-training's run has its encoder, or the URI of the run that stored the same file first."""
CONTENT_TAG = "gsp_tune.encoder_content"
COLOUR_TAG = "mlflow.runColor"
OPEN = ("SCHEDULED", "RUNNING")


def trial_key(cell: str, number: int) -> str:
    """The `key` of a trial's run."""
    return f"trial/{cell}/{number}"


def encoder_key(fingerprint: str) -> str:
    """The `key` of a pre-training's run."""
    return f"encoder/{fingerprint}"


def cell_key(cell: str) -> str:
    """The `key` of a cell's run."""
    return f"cell/{cell}"


def final_key(cell: str, role: str, choice: "Choice") -> str:
    """The `key` of the run of one of a cell's roles."""
    key, model_key = choice.roles[role], choice.models.get(role)
    run_key = f"final/{cell}/{role}/{key}"
    if model_key is None:
        return run_key
    # A longer search can give the same settings another estimate, and so another model.
    return run_key + ("/model" if model_key == key else f"/model-{model_key}")


@dataclass(frozen=True)
class DatasetInput:
    """What a run says of its data, which is never any of its rows."""

    name: str
    digest: str
    context: str
    profile: str | None = None


@dataclass(frozen=True)
class ModelFile:
    """A fitted model's file, and how to register it."""

    path: Path
    description: str
    register_as: str | None


@dataclass(frozen=True)
class Run:
    """All that one MLflow run should hold by now."""

    key: str
    """Unique within the sweep, so that a run is found again instead of made twice."""
    parent: str | None
    """The `key` of the run that it is nested under."""
    name: str
    started: float
    ended: float | None
    status: str | None
    """With None, the run keeps the status that it has."""
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    """NaN withdraws a metric that the run has, and is not written otherwise."""
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    datasets: tuple[DatasetInput, ...] = ()
    files: dict[str, Path | str | Callable[[Path], None]] = field(default_factory=dict)
    """By artifact path: a file to copy, a text, or what writes the file."""
    model: ModelFile | None = None

    @property
    def is_summary(self) -> bool:
        """A sweep's or a cell's run can change after it has ended. No other does."""
        return self.tags["stage"] in ("sweep", "cell")


@dataclass(frozen=True)
class Winners:
    """The keys of a cell's winning runs, and of all its final runs that still count."""

    cell: str
    winners: set[str]
    finals: set[str]


@dataclass(frozen=True)
class Close:
    """Ends the runs that are still open, which nothing is training any more."""

    status: str | None = None
    """The status that the sweep's run gets. With None, it and the cells' runs stay open."""


Step = Run | Winners | Close


@dataclass
class Reply:
    """How a batch of steps went."""

    experiment_id: str | None = None
    run_ids: dict[str, str] = field(default_factory=dict)
    """The ids that the driver has not been told yet, by the runs' keys."""
    refusals: dict[str, str] = field(default_factory=dict)
    """By kind of error, what was left out and the remedy. The rest of the batch is written."""
    blocked: str = ""
    """Why the batch has to be sent again."""
    is_outage: bool = False
    """Whether that may pass by itself."""
