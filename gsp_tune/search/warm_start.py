"""`search.start_from`: the settings that did best in an earlier sweep are tried first.

Only settings carry over. Each is trained and validated anew, so no figure that was measured on
other data or splits enters the sweep.
"""

import numpy as np

from gsp_tune.config.dimensions import AUTO
from gsp_tune.record.folder import SweepFolder
from gsp_tune.record.selection import ranked
from gsp_tune.record.sweep import CellRecord, SweepRecord
from gsp_tune.record.trials import TrialRecord
from gsp_tune.search.cells import Cell
from gsp_tune.search.lambdas import DRAWN
from gsp_tune.search.parameters import Drawn

MOST_CARRIED_OVER = 10


class WarmStart:
    """The trials of the earlier sweep, if there is one."""

    def __init__(self, path: str | None) -> None:
        self._by_cell: dict[str, list[TrialRecord]] = {}
        """Each cell's complete trials, from its winner down."""
        if path:
            earlier: SweepRecord[CellRecord] = SweepRecord.read(SweepFolder.existing(path))
            for cell in earlier.cells:
                trials = ranked(cell.trials)
                trials.sort(key=lambda trial: trial.number != cell.choice.trial)
                self._by_cell[cell.name] = trials

    def steps_for(self, cell: Cell, name: str) -> list[Drawn]:
        """Returns first values for a cell, or for a rival of the cell of that `name`.

        They are those of the earlier cell of that name; failing that, each earlier cell's best in
        turn, since figures of different cells cannot be compared.
        """
        cells = [self._by_cell[name]] if name in self._by_cell else self._by_cell.values()
        with_ranks = [pair for trials in cells for pair in enumerate(trials)]
        best_first = [trial for _, trial in sorted(with_ranks, key=lambda pair: pair[0])]
        count = min(MOST_CARRIED_OVER, max(1, cell.budget // 4))
        return [_as_drawn(cell, trial) for trial in best_first[:count]]


def _as_drawn(cell: Cell, trial: TrialRecord) -> Drawn:
    """The trial's values, as far as the cell's space allows them."""
    drawn = {}
    for key, value in cell.drawn_in(trial.values).items():
        dimension = cell.searched[key]
        if dimension.form != AUTO:
            drawn[key] = dimension.nearest(value)
        elif trial.outcome.sparsity is not None:  # The same λ may thin another prompt otherwise.
            drawn[key] = float(np.interp(trial.outcome.sparsity, DRAWN, (0, 1)))
    return drawn
