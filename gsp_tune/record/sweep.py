"""A sweep's whole record in memory, and which of its models predicts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from gsp_tune.errors import GspTuneError, suggestion
from gsp_tune.estimate import Estimate
from gsp_tune.record.documents import ENSEMBLE, PORTFOLIO, CellEntry, Choice, Manifest
from gsp_tune.record.evaluation import Evaluation
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.selection import predicting_role
from gsp_tune.record.trials import TrialRecord


@dataclass(frozen=True, eq=False)
class CellRecord:
    """A cell's plan, trials and choice, and the evaluation of each of its roles."""

    name: str
    entry: CellEntry
    trials: list[TrialRecord]
    choice: Choice
    """It is empty until the cell has ended."""
    roles: dict[str, Evaluation]
    classes: Sequence[str]
    task: str

    @property
    def dataset(self) -> str:
        """The dataset's name, as tables show it."""
        return self.entry.fixed["dataset"]

    @property
    def winner(self) -> Evaluation | None:
        """The winner's evaluation. If it is None, `failure` says why."""
        return self.roles.get("winner")

    @property
    def complete(self) -> list[TrialRecord]:
        """The trials that were neither pruned nor failed."""
        return [trial for trial in self.trials if trial.state == "complete"]

    @property
    def predicting_role(self) -> str:
        """The role that predicts by default: the ensemble, or else the best on validation."""
        scores = {role: evaluation.outcome.score for role, evaluation in self.roles.items()}
        return predicting_role(scores, self.choice.models)

    @property
    def estimate(self) -> Estimate | None:
        """What to expect of the model that predicts by default."""
        return self.choice.estimates.get(self.predicting_role) if self.winner else None

    @property
    def troubles(self) -> list[str]:
        """The warnings and errors of the cell's trials, controls and models."""
        warned = Counter(trial.outcome.warning for trial in self.trials if trial.outcome.warning)
        lines = [f"In {n} of {len(self.trials)} trials: {text}" for text, n in warned.items()]
        texts = {role: evaluation.outcome.warning for role, evaluation in self.roles.items()}
        texts |= self.choice.warnings
        lines += [f"A warning from {_job(what)}: {text}" for what, text in texts.items() if text]
        errors = self.choice.errors
        return lines + [f"Training {_job(what)} failed: {why}" for what, why in errors.items()]

    @property
    def failure(self) -> str:
        """Why there is no winner."""
        if error := self.choice.errors.get("winner"):
            return f"its winner could not be evaluated: {error}"
        if (trials := self.trials) and all(trial.state == "failed" for trial in trials):
            return (
                f"all {len(trials)} trials failed. The last error was: {trials[-1].outcome.error}"
            )
        return "its search has not finished. Run the sweep again to resume it."


CellT = TypeVar("CellT", bound=CellRecord)


@dataclass(frozen=True, eq=False)
class SweepRecord(Generic[CellT]):
    """The cells of a sweep, finished or not."""

    folder: SweepFolder
    manifest: Manifest
    cells: list[CellT]
    cell_class: ClassVar[Any] = CellRecord

    @classmethod
    def read(cls, folder: SweepFolder, only: str | None = None) -> Self:
        """Reads all cells, or `only` the one of that name."""
        manifest, trials, selection = folder.manifest(), folder.trials(only), folder.selection()
        cells, open_choice = [], Choice(trial=None, config={}, roles={}, models={}, errors={})
        for entry in (entry for entry in manifest.cells if only in (None, entry.name)):
            choice = selection.cells.get(entry.name, open_choice)
            stored = {role: folder.evaluation(key) for role, key in choice.roles.items()}
            roles = {role: evaluation for role, evaluation in stored.items() if evaluation}
            roles = roles if "winner" in roles else {}
            tried, classes = trials.get(entry.name, []), manifest.classes_of(entry)
            task = manifest.datasets[entry.fixed["dataset"]].task
            cells.append(cls.cell_class(entry.name, entry, tried, choice, roles, classes, task))
        return cls(folder, manifest, cells)

    @property
    def ok(self) -> bool:
        """Whether every cell has a winner."""
        return all(cell.winner for cell in self.cells)

    def cell(self, wanted: str | None) -> CellT:
        """The cell with that name, or the only one that has all of its KEY=VALUE parts."""
        cells = {cell.name: cell for cell in self.cells}
        parts = {part.strip() for part in wanted.split(",")} if wanted else set()
        matches = [name for name in cells if parts <= set(name.split(","))]
        if wanted in cells or len(matches) == 1:
            return cells[wanted if wanted in cells else matches[0]]
        if not matches:
            raise GspTuneError(f"There is no cell '{wanted}'. {suggestion(wanted or '', cells)}")
        raise GspTuneError(
            f"{len(matches)} of the sweep's cells match. Choose one: --cell {matches[0]}"
        )

    def model(self, wanted: str | None, role: str | None) -> tuple[Path, str]:
        """A fitted model's file and its role. The default is the `predicting_role`."""
        cell, path = self.cell(wanted), self.folder.path
        if cell.winner is None:
            raise GspTuneError(f"There is no model in {path}, because {cell.failure}")
        if (role := role or cell.predicting_role) not in (models := cell.choice.models):
            remedy = f"Choose from {', '.join(models)}." if models else "Set checkpoints=true."
            why = cell.choice.errors.get(f"{role} model", remedy)
            raise GspTuneError(f"{path} has no fitted model for the role '{role}'. {why}")
        return self.folder.file("models", models[role]), role


def _job(name: str) -> str:
    """Puts the name of a final job, which is a role or 'ROLE model', into a sentence."""
    is_control = name not in ("winner", ENSEMBLE, PORTFOLIO) and not name.endswith(" model")
    return f"the control {name}" if is_control else f"the {name}"
