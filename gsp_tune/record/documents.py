"""The folder's JSON documents. A field with a default is one that an older format lacks."""

from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from gsp_tune.config.settings import Rivals, Roles, Select, Settings, Tracking
from gsp_tune.data.graph import Dataset
from gsp_tune.data.inspection import Inspection
from gsp_tune.estimate import Estimate
from gsp_tune.storage import read_document, write_document

ENSEMBLE, PORTFOLIO = "ensemble", "portfolio"


class Document(BaseModel):
    """A file of one `kind`, whose version `storage.py` stamps and checks."""

    kind: ClassVar[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Reads a file of this format's version, or of an older one."""
        return cls(**read_document(path, cls.kind))

    def write(self, path: Path) -> None:
        """Writes the file whole or not at all."""
        write_document(path, self.kind, self.model_dump(mode="json"))


class DatasetEntry(BaseModel):
    """What is known of a dataset without its files. `notes` say how it was read."""

    fingerprint: str
    task: str
    classes: list[str]
    columns: list[str] | None
    notes: list[str]
    advice: str = ""
    """A key that would probably give a better model of it."""

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Describes the dataset."""
        known = {name: getattr(data, name) for name in ("fingerprint", "classes", "columns")}
        notes, advice = Inspection.of(data).brief(), data.reading.advice
        return cls(**known, task=data.graph.task, notes=notes, advice=advice)


class CellEntry(BaseModel):
    """A cell as it was planned: its `each` keys, what is fixed and searched, and its labels."""

    name: str
    keys: dict[str, Any]
    fixed: dict[str, Any]
    searched: list[str]
    budget: int
    splits: str
    """The fingerprint of its splits."""
    n_train: int
    n_val: int
    n_test: int
    n_labels: int | None = None
    """How many labels there are outside the test set."""
    n_chosen: int = 0
    """How many of those were picked to be labelled, and so are no random sample."""
    classes: list[str] | None = None
    """Its classes, if its `fold` has them in another order than its dataset's entry."""


class StoredSpace(BaseModel):
    """A space's dotted `keys` with whole paths, and which of them were overrides."""

    keys: dict[str, Any]
    overridden: list[str]


class Round(BaseModel):
    """A sweep's folder by its `name`, with the labels and the estimate of its model."""

    name: str
    n_labels: int
    n_chosen: int
    estimate: Estimate | None


class Manifest(Document):
    """`sweep.json`: what is being swept."""

    kind = "sweep"
    uid: str
    created: float
    versions: dict[str, str]
    name: str
    identity: dict[str, Any]
    """All that results depend on, with files standing for their content."""
    encodings: list[str] | None = None
    """Digests of how columns became features. Format 1 kept that in its models alone."""
    fingerprint: str
    varied: list[str]
    tracking: Tracking
    sources: dict[str, str]
    datasets: dict[str, DatasetEntry]
    cells: list[CellEntry]
    skipped: list[str]
    lapsed: list[str] = []
    settings: Settings | None = None
    """The settings of its last run."""
    paths: dict[str, dict[str, Any]] = {}
    """By key and by the name that trials record, where each of its files was for its last run."""
    default_controls: Roles = ("dense", "no-prompt", "random-encoder", "propagate", "majority")
    """The defaults of the release that began it. Later ones could change which model predicts."""
    default_rivals: Rivals = ()
    """The defaults of that release too. Later ones would train again in a finished sweep."""
    by_id: bool = False
    """Whether users' items are ordered and sealed by their ids, and not by their rows."""
    space: StoredSpace | None = None
    """The space of its last run, from which `gsp-tune retrain` goes on."""
    rounds: list[Round] = []
    """The sweeps that it was retrained from, starting with the first."""

    def classes_of(self, cell: CellEntry) -> list[str]:
        """The classes, in the order in which the cell's labels and predictions number them."""
        return cell.classes or self.datasets[cell.fixed["dataset"]].classes

    @property
    def rule(self) -> str:
        """How the sweep itself selects."""
        return self.identity["search.select"]

    @property
    def metric(self) -> str:
        """What the search maximises."""
        return self.identity.get("search.metric", "accuracy")


class Rule(BaseModel):
    """How a winner is chosen."""

    select: Select
    min_sparsity: float = Field(default=0, ge=0, le=1)


class Member(BaseModel):
    """One of the models that a cell's ensemble averages."""

    source: Literal["trial", "portfolio", "control"]
    number: int | None
    """Its number among the cell's trials, or in its portfolio. A control has none, and nor
    have the default settings, which stand in for a trial where nothing could be searched."""
    values: dict[str, Any]
    """Its configuration, as tables show it."""
    weight: float
    score: float | None
    """Its own validation figure, if anything was held out."""


class Benefit(BaseModel):
    """What some part adds to the search's metric on held-out labels, with its 95% interval."""

    mean: float
    low: float
    high: float


class Choice(BaseModel):
    """A cell's winning `trial` and `config`. By role, the keys of its evaluations and `models`."""

    trial: int | None
    config: dict[str, Any]
    roles: dict[str, str]
    models: dict[str, str]
    errors: dict[str, str]
    rule: Rule | None = None
    """What `gsp-tune select` put in place of the sweep's own."""
    earlier: list[int | None] = []
    """The winners before it, each of which was scored on the test set."""
    rivals: dict[str, dict[str, Any]] = {}
    """By role, the winning configuration of each control that had a search of its own."""
    estimates: dict[str, Estimate] = {}
    """By role, what to expect of its model."""
    recalls: list[float | None] = []
    """Each class's on validation, for the model that predicts and with its choice allowed for."""
    confusion: list[list[float]] = []
    """Held-out items by their class (rows) and by that model's answer (columns), with its choice
    allowed for. An item that was predicted several times is shared among its answers."""
    benefits: dict[Literal["graph", "pretraining", "prompt"], Benefit] = {}
    """For each part, the way of choosing the model that predicts minus the same way among only
    the settings that lack the part. A part is absent if all settings have it, or if none does."""
    members: list[Member] = []
    """What the role `ensemble` averages, from the heaviest."""
    compared: int = 0
    """How many settings those members were chosen among."""
    warnings: dict[str, str] = {}
    """By model, what went less than well in fitting it."""
    basis: str = ""
    """A digest of all that the estimates rest on."""

    def note_answers(self, recalls: np.ndarray, confusion: np.ndarray) -> None:
        """Enters how the model that predicts answered for the held-out items."""
        self.recalls = [None if np.isnan(recall) else float(recall) for recall in recalls]
        self.confusion = confusion.round(6).tolist()

    def with_ensemble_of(self, before: "Choice") -> "Choice":
        """Returns it with the ensemble of an earlier choice, which no new winner changes."""
        if ENSEMBLE not in before.roles:
            return self
        whole = ("members", "compared", "recalls", "confusion", "benefits")
        taken = {name: getattr(before, name) for name in whole}
        for name in ("roles", "models", "estimates", "warnings"):
            entries = getattr(before, name).items()
            its_own = {k: v for k, v in entries if k.split()[0] in (ENSEMBLE, PORTFOLIO)}
            taken[name] = getattr(self, name) | its_own
        return self.model_copy(update=taken)


class Selection(Document):
    """`selection.json`: the choice of each cell that has ended."""

    kind = "selection"
    cells: dict[str, Choice]

    def choose(self, cell: str, choice: Choice, rule: Rule | None) -> bool:
        """Puts it in the place of the cell's last one. Returns whether that changes anything."""
        earlier = []
        if before := self.cells.get(cell):
            earlier = list(before.earlier)
            if before.trial != choice.trial and "winner" in before.roles:
                earlier.append(before.trial)
        self.cells[cell] = choice.model_copy(update={"rule": rule, "earlier": earlier})
        return self.cells[cell] != before


def left_aside(skipped: list[str], lapsed: list[str]) -> list[str]:
    """The methods and keys of a space that will not run, in words."""
    sentences = [f"Skipped: {reason}." for reason in skipped]
    if lapsed:
        sentences.append(f"Keys of the space that apply to no trial here: {', '.join(lapsed)}.")
    return sentences
