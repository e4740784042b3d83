"""A sweep's record with the comparisons that tables, plots and verdicts are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from gsp_tune.config.baselines import BASELINES
from gsp_tune.data.splits import MOST_OF_THE_POOL
from gsp_tune.record.documents import Round, Rule
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.portrait import Portrait
from gsp_tune.record.sweep import CellRecord, SweepRecord
from gsp_tune.report.confusion import Confusion
from gsp_tune.report.path import LambdaPath
from gsp_tune.report.statistics import Difference, over_cells, paired_difference

YARDSTICKS = (*BASELINES, "majority")
"""The controls that share nothing with the winner. An ensemble is compared with these too."""
RIVALS = {"no-prompt": "without a prompt", "dense": "with λ = 0"}
"""The controls against which a gain is claimed only if they were tuned equally."""


@dataclass(frozen=True, eq=False)
class CellResult(CellRecord):
    """A cell's record, its path of λ, and the differences between its roles."""

    sweep_rule: str = "best"
    """How the sweep itself selects."""
    portrait_path: Path | None = None
    """Where the portrait of the model that predicts would be, if there is such a model."""

    @cached_property
    def portrait(self) -> Portrait | None:
        """What the model that predicts goes by, if that has been worked out."""
        path = self.portrait_path
        return Portrait.read(path) if path and path.exists() else None

    @property
    def n_labels(self) -> int:
        """How many labels there are outside the test set."""
        entry = self.entry
        return entry.n_train + entry.n_val if entry.n_labels is None else entry.n_labels

    def as_round(self, name: str) -> Round:
        """Its labels and its estimate, under that name."""
        return Round(
            name=name, n_labels=self.n_labels, n_chosen=self.entry.n_chosen, estimate=self.estimate
        )

    @property
    def rule(self) -> Rule:
        """The rule that chose the winner."""
        return self.choice.rule or Rule.model_validate({"select": self.sweep_rule})

    @property
    def trains_on_few(self) -> bool:
        """Whether a split trains on many fewer labels than the model that predicts is fitted on."""
        n_fitted = sum(self.estimate.label_counts) if self.estimate else 0
        return self.entry.n_train < MOST_OF_THE_POOL * n_fitted

    @cached_property
    def path(self) -> LambdaPath:
        """The complete trials, ordered by λ or `nonzeros`."""
        return LambdaPath(self.complete, self.entry.searched, self.choice.trial)

    @cached_property
    def confusion(self) -> Confusion | None:
        """The held-out answers of the model that predicts, if they were counted."""
        return Confusion.of(self.choice.confusion, self.classes)

    @cached_property
    def benefits(self) -> dict[str, Difference]:
        """What each part adds to the model that predicts, on held-out labels."""
        benefits = self.choice.benefits.items()
        return {part: Difference(**benefit.model_dump()) for part, benefit in benefits}

    @cached_property
    def gains(self) -> dict[str, Difference]:
        """The winner minus each control on the test set, in the winner's `compared_in`."""
        controls = [role for role in self.roles if role not in ("winner", "ensemble")]
        return self._gains_of("winner", controls)

    @cached_property
    def ensemble_gains(self) -> dict[str, Difference]:
        """Likewise the ensemble, if there is one, minus the winner and each of the `YARDSTICKS`."""
        return self._gains_of("ensemble", ["winner", *YARDSTICKS])

    def _gains_of(self, role: str, others: Sequence[str]) -> dict[str, Difference]:
        tested = [name for name, evaluation in self.roles.items() if evaluation.is_tested]
        return {
            other: paired_difference([[self.gaps(other, role)]])
            for other in others
            if role in tested and other in tested
        }

    def gaps(self, other: str, role: str = "winner") -> np.ndarray:
        """An array of splits × test items, whose mean is the gain of `role` over the `other`."""
        metric = self.roles["winner"].compared_in
        return self.roles[role].credit(metric) - self.roles[other].credit(metric)

    def is_tuned(self, role: str) -> bool:
        """Whether a control was tuned equally: it had a search of its own, or none of its settings
        was searched."""
        switched_off = {"no-prompt": {"method"}, "dense": {"lam"}}.get(role)
        if switched_off is None:
            return False
        inherited = (set(self.entry.searched) - switched_off) & self.roles[role].values.keys()
        return role in self.choice.rivals or not inherited


class Results(SweepRecord[CellResult]):
    """The cells of a sweep, finished or not, as a report reads them."""

    cell_class = CellResult

    @classmethod
    def read(cls, folder: SweepFolder, only: str | None = None) -> Self:
        results = super().read(folder, only)
        cells = []
        for cell in results.cells:
            model_key = cell.choice.models.get(cell.predicting_role) if cell.winner else None
            path = folder.portrait_path(model_key) if model_key else None
            cells.append(replace(cell, sweep_rule=results.manifest.rule, portrait_path=path))
        return cls(folder, results.manifest, cells)

    @property
    def rounds(self) -> list[Round]:
        """The sweeps that it was retrained from, and then itself. It takes a single cell."""
        if len(self.manifest.cells) > 1:
            return []
        return [*self.manifest.rounds, self.cells[0].as_round(self.folder.path.name)]


def mean_over(pairs: Sequence[tuple[CellResult, np.ndarray]]) -> Difference:
    """The mean over datasets of each cell's array of splits × test items, with its interval."""
    return over_cells((cell.entry.fixed, array) for cell, array in pairs)


def mean_gain(cells: Sequence[CellResult], role: str, other: str) -> Difference:
    """The test result of `role` minus that of the `other`, on average over the cells."""
    return mean_over([(cell, cell.gaps(other, role)) for cell in cells])
