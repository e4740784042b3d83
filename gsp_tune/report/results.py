"""A sweep folder, read into what tables, figures and verdicts are made from."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from gsp_tune.errors import CorruptFileError
from gsp_tune.methods.metrics import class_weights, score
from gsp_tune.report.statistics import Difference, paired_difference
from gsp_tune.search.folder import SweepFolder
from gsp_tune.search.outcome import METRIC_WORDS, Outcome, column
from gsp_tune.search.records import TrialRecord


def metric_of(manifest: dict[str, Any]) -> str:
    return manifest["identity"].get("search.metric", "accuracy")


@dataclass(frozen=True, eq=False)
class Scored:
    """One role of a cell, on validation and on the sealed test set."""

    key: str
    values: dict[str, Any]
    outcome: Outcome
    encoder: str
    ended: float
    labels: np.ndarray
    predictions: np.ndarray | None
    """splits × test items; None without a test set."""
    prompts: np.ndarray | None
    added: np.ndarray | None

    @classmethod
    def read(cls, folder: SweepFolder, key: str) -> "Scored":
        bundle = folder.evaluation(key)
        meta, arrays = bundle.meta, bundle.arrays
        optional = (arrays.get(name) for name in ("predictions", "prompts", "added"))
        described = (meta["values"], Outcome(**meta["outcome"]), meta["encoder"], meta["ended"])
        return cls(key, *described, arrays["test_labels"], *optional)

    @property
    def correct(self) -> np.ndarray:
        assert self.predictions is not None
        return (self.predictions == self.labels).astype(np.int8)

    @property
    def compared_in(self) -> str:
        """What paired differences are in. Macro-F1 is no mean over items, so it has none."""
        return "accuracy" if self.outcome.metric == "accuracy" else "balanced-accuracy"

    def credit(self, metric: str) -> np.ndarray:
        """splits × test items, whose mean is the accuracy, or the balanced accuracy."""
        return self.correct if metric == "accuracy" else self.correct * class_weights(self.labels)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Those that could be measured."""
        if self.predictions is None:
            return self.outcome.measured
        tested = {
            column("test", name): fmean(score(name, self.labels, p) for p in self.predictions)
            for name in METRIC_WORDS
        }
        spread = float(self.correct.mean(1).std())
        return self.outcome.measured | tested | {"test_accuracy_std": spread}


@dataclass(frozen=True, eq=False)
class CellResult:
    described: dict[str, Any]
    """Its entry in the manifest."""
    trials: list[TrialRecord]
    selected: dict[str, Any]
    """Its entry in the selection; empty until it is concluded."""
    roles: dict[str, Scored]

    @classmethod
    def read(
        cls,
        folder: SweepFolder,
        described: dict[str, Any],
        trials: list[TrialRecord],
        selected: dict[str, Any],
    ) -> "CellResult":
        roles = {}
        for role, key in selected.get("roles", {}).items():
            # The next run of the sweep computes a lost evaluation again.
            with suppress(FileNotFoundError, CorruptFileError):
                roles[role] = Scored.read(folder, key)
        return cls(described, trials, selected, roles if "winner" in roles else {})

    @property
    def name(self) -> str:
        return self.described["name"]

    @property
    def dataset(self) -> str:
        return self.described["fixed"]["dataset"]

    @property
    def winner(self) -> Scored | None:
        return self.roles.get("winner")

    @property
    def complete(self) -> list[TrialRecord]:
        return [trial for trial in self.trials if trial.state == "complete"]

    @cached_property
    def gains(self) -> dict[str, Difference]:
        """The winner minus each control on the test set, in the winner's `compared_in`."""
        if self.winner is None or self.winner.predictions is None:
            return {}
        return {
            role: paired_difference([[self.gaps(role)]]) for role in self.roles if role != "winner"
        }

    def gaps(self, role: str) -> np.ndarray:
        """splits × test items, whose mean is the winner's gain over `role`."""
        winner = self.roles["winner"]
        return winner.credit(winner.compared_in) - self.roles[role].credit(winner.compared_in)

    @property
    def predicting_role(self) -> str:
        """Whose model predicts by default: `propagate`'s if that validated better."""
        if self.winner and "propagate" in self.selected["models"] and "propagate" in self.roles:
            ours, theirs = (self.roles[r].outcome.score for r in ("winner", "propagate"))
            if ours is not None and theirs is not None and theirs > ours + 1e-12:
                return "propagate"
        return "winner"

    @property
    def failure(self) -> str:
        """Why there is no winner."""
        if error := self.selected.get("errors", {}).get("winner"):
            return f"its winner could not be evaluated: {error}"
        if self.trials and all(trial.state == "failed" for trial in self.trials):
            return (
                f"all {len(self.trials)} trials failed. The last: {self.trials[-1].outcome.error}"
            )
        return "its search has not finished. Run the sweep again to resume it."


@dataclass(frozen=True, eq=False)
class Results:
    folder: SweepFolder
    manifest: dict[str, Any]
    cells: list[CellResult]

    @classmethod
    def read(cls, folder: SweepFolder) -> "Results":
        manifest, trials, selection = folder.manifest(), folder.trials(), folder.selection()
        cells = [
            CellResult.read(
                folder, cell, trials.get(cell["name"], []), selection.get(cell["name"], {})
            )
            for cell in manifest["cells"]
        ]
        return cls(folder, manifest, cells)

    @property
    def metric(self) -> str:
        """What the search maximised."""
        return metric_of(self.manifest)

    @property
    def ok(self) -> bool:
        """Whether every cell has a winner."""
        return all(cell.winner for cell in self.cells)

    def cell(self, wanted: str | None) -> CellResult:
        name = self.folder.cell_named(wanted)
        return next(cell for cell in self.cells if cell.name == name)
