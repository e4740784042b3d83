"""Which classes the model that predicts takes for which, on held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import numpy as np

from gsp_tune.report.formats import TextTable, percent

MOST_CLASSES_SHOWN = 15
# Class names head the columns only if so many characters hold them all.
HEADER_CHARACTERS = 70
# With so many items in a count, its fraction is not worth a reader's attention.
LEAST_ROUNDED = 100


@dataclass(frozen=True, eq=False)
class Confusion:
    """Held-out items by their class (rows) and the answer (columns). Counts may be fractions."""

    counts: np.ndarray
    classes: Sequence[str]

    @classmethod
    def of(cls, counts: Sequence[Sequence[float]], classes: Sequence[str]) -> "Confusion | None":
        """None if nothing was counted. The last classes may have no row or no column."""
        if not np.any(counts):
            return None
        size = max(shape := np.shape(counts))
        square = np.pad(np.array(counts, float), [(0, size - length) for length in shape])
        return cls(square, classes[:size])

    @property
    def mistakes(self) -> np.ndarray:
        """The counts without the right answers."""
        return self.counts - np.diag(self.counts.diagonal())

    @property
    def recalls(self) -> np.ndarray:
        """The share of each class that is recognised. It is NaN for a class without any item."""
        totals = self.counts.sum(1)
        return self.counts.diagonal() / np.where(totals, totals, np.nan)

    def commonest_mistake(self) -> tuple[int, int] | None:
        """The class and the wrong answer that go together most often, if any answer is wrong."""
        actual, answer = divmod(int(self.mistakes.argmax()), len(self.counts))
        return (actual, answer) if self.mistakes.any() else None

    def rows(self) -> list[dict[str, Any]]:
        """A row of `confusion.csv` for each pair of classes that occurs."""
        return [
            {"class": self.classes[i], "predicted": self.classes[j], "count": self.counts[i, j]}
            for i, j in np.argwhere(self.counts)
        ]

    def table(self, task: str) -> TextTable:
        """The table of counts. Of many classes, it keeps those that are in the most mistakes."""
        totals, shown = self.counts.sum(1), self._shown()
        names = [self.classes[i] for i in shown]
        headers, counts = names, self.counts[np.ix_(shown, shown)]
        if sum(map(len, names)) > HEADER_CHARACTERS:
            headers = list(ascii_uppercase[: len(names)])
            names = [f"{letter}: {name}" for letter, name in zip(headers, names, strict=True)]
        title = f"Held-out {task}s by their true class (rows) and the model's answer (columns)"
        if len(shown) < len(totals):
            title += f": the {len(shown)} of {len(totals)} classes that are in the most mistakes"
            headers = [*headers, "Others"]
            counts = np.c_[counts, np.delete(self.counts[shown], shown, axis=1).sum(1)]

        is_whole = np.allclose(counts, counts.round())
        digits = 0 if is_whole or counts.max() >= LEAST_ROUNDED else 1
        rows, tints = [], {}
        for row, (name, total) in enumerate(zip(names, totals[shown], strict=True)):
            texts = [f"{n:,.{digits}f}" if round(n, digits) else "0" for n in counts[row]]
            recall = percent(self.recalls[shown[row]]) if total else ""
            rows.append([name, *texts, f"{total:,.0f}", recall])
            for column in np.flatnonzero(counts[row]).tolist():
                share = float(counts[row, column] / total)
                tints[row, column + 1] = share if column == row else -share
        return TextTable(title, ["True class", *headers, "Total", "Recall"], rows, tints)

    def _shown(self) -> np.ndarray:
        involved = self.mistakes.sum(0) + self.mistakes.sum(1)
        return np.sort(np.argsort(-involved, kind="stable")[:MOST_CLASSES_SHOWN])
