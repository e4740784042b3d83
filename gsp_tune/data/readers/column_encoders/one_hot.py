"""What categories, codes, sets and tags share: a feature of zeros and ones for each value."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gsp_tune.data.readers.column_encoders.base import IS_EMPTY, ColumnEncoder, Step, Transformed
from gsp_tune.data.readers.tables import composed, loosely, positions
from gsp_tune.wording import counted


class Items(NamedTuple):
    """The values in a column, one after another. A row may have none, one or several."""

    texts: pa.Array
    rows: np.ndarray
    """The row of each text."""

    @classmethod
    def one_per_cell(cls, cells: pa.Array) -> "Items":
        """Each cell that is not blank, in lower case."""
        rows = np.flatnonzero(np.asarray(pc.not_equal(cells, "")))
        return cls(pc.utf8_lower(composed(cells.take(rows))), rows)


class OneHotEncoder(ColumnEncoder[Items]):
    """A feature for each value that it was fitted on. A missing or unseen value sets none."""

    def fit(self, values: Items) -> None:
        """Spellings that differ only in spacing or a full stop are one, named by the shortest."""
        spellings = sorted(values.texts.unique().tolist(), key=lambda text: (len(text), text))
        categories: dict[str, str] = {}
        for spelling in spellings:
            categories.setdefault(loosely(spelling), spelling)
        self.step["categories"] = sorted(categories.values())

    def transform(self, values: Items) -> Transformed:
        index = self._index_of(values.texts)
        seen = index >= 0
        entries = (np.ones(seen.sum(), np.float32), (values.rows[seen], index[seen]))
        features = sp.csr_array(entries, (len(self.context.table), len(self.step["categories"])))
        features.data[:] = 1  # A value that a row has twice counts once.
        if not len(index):
            return Transformed(features, IS_EMPTY)
        if seen.all():
            return Transformed(features)
        unseen = values.texts[int(seen.argmin())].as_py()[:60]
        self.context.notes.append(
            f"In '{self.name}' the model has not seen {counted((~seen).sum(), 'value')}, such as "
            f"'{unseen}', and takes them as missing."
        )
        if seen.any():
            return Transformed(features)
        problem = f"has only values that the model has not seen, such as '{unseen}'"
        return Transformed(features, problem, problem_is_noted=True)

    def feature_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.step["categories"]]

    @classmethod
    def example(cls, step: Step) -> str | None:
        return next(iter(step["categories"]), None)

    def _index_of(self, texts: pa.Array) -> np.ndarray:
        """Each text's place among the categories, or -1."""
        exact = {category: i for i, category in enumerate(self.step["categories"])}
        loose = {loosely(category): i for category, i in exact.items()}
        spellings = texts.unique()
        places = [exact.get(text, loose.get(loosely(text), -1)) for text in spellings.tolist()]
        return np.array(places, int)[positions(texts, spellings)]
