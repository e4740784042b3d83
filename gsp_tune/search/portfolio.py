"""A cell's portfolio: the settings of `search.portfolio`, as a cell whose points are listed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gsp_tune.config.baselines import UNTRAINED
from gsp_tune.config.portfolio import TRAINING_KEYS
from gsp_tune.record.documents import PORTFOLIO
from gsp_tune.search.cells import Cell
from gsp_tune.storage import digest


@dataclass(frozen=True, eq=False)
class Portfolio(Cell):
    """Its settings are those of the cell that it serves, without the prompt or any training."""

    role: str = PORTFOLIO

    @classmethod
    def for_cell(cls, cell: Cell) -> Cell | None:
        """Returns the cell's portfolio, or None if no setting of it can run."""
        settings = cell.space.settings.search.portfolio
        if not (settings and any(each.views and not each.baseline for each in cell.variants)):
            return None
        named = {key for setting in settings for key in setting}
        searched = {key: values for key, values in cell.searched.items() if key in named}
        defaults = {key: cell.default_of(key) for key in cell.searched if key not in named}
        given = (cell.fixed | defaults).items()
        fixed = {key: value for key, value in given if key not in TRAINING_KEYS} | UNTRAINED
        each = {key: fixed[key] for key in cell.keys if key not in TRAINING_KEYS}
        portfolio = cls({}, fixed, searched, cell.space).with_keys_in_use(each)
        return portfolio if portfolio.points else None

    @property
    def name(self) -> str:
        """Cells that differ only in their method or its training have the same, and share it."""
        return f"portfolio of {self.name_of_keys}"

    @cached_property
    def is_grid(self) -> bool:
        """Its points are tried in their order."""
        return True

    @cached_property
    def points(self) -> list[dict[str, Any]]:
        """The searched values of each distinct setting that can run without training."""
        points = {}
        for setting in self.space.settings.search.portfolio:
            drawn = {key: setting.get(key, self.default_of(key)) for key in self.searched}
            views = self.config(drawn).views
            if views and views.head != "linear":  # Untrained, that head would stay random.
                point = self.applying(drawn)
                points[digest(point)] = point
        return list(points.values())

    @cached_property
    def budget(self) -> int:
        """Every setting is tried, whatever `search.trials` is."""
        return len(self.points)
