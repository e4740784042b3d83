"""A sweep's record with the comparisons that tables, plots and verdicts are made from."""

from functools import cached_property

import numpy as np

from gsp_tune.record.sweep import CellRecord, SweepRecord
from gsp_tune.report.path import LambdaPath
from gsp_tune.report.statistics import Difference, paired_difference


class CellResult(CellRecord):
    """A cell's record, its path of λ, and its winner's gains over the controls."""

    @cached_property
    def path(self) -> LambdaPath:
        """The complete trials, ordered by λ or `nonzeros`."""
        return LambdaPath(self.complete, self.entry.searched, self.choice.trial)

    @cached_property
    def gains(self) -> dict[str, Difference]:
        """The winner minus each control on the test set, in the winner's `compared_in`."""
        tested = [role for role, evaluation in self.roles.items() if evaluation.is_tested]
        controls = [role for role in tested if role != "winner"]
        return {role: paired_difference([[self.gaps(role)]]) for role in controls}

    def gaps(self, role: str) -> np.ndarray:
        """An array of splits × test items, whose mean is the winner's gain over `role`."""
        winner = self.roles["winner"]
        return winner.credit(winner.compared_in) - self.roles[role].credit(winner.compared_in)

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
