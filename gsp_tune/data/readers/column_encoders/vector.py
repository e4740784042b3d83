"""A column whose cells hold equally many numbers, such as an embedding."""

from typing import NamedTuple

import numpy as np

from gsp_tune.data.readers.column_encoders.base import IS_EMPTY, ColumnEncoder, Step, Transformed
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.readers.lists import Lists
from gsp_tune.data.readers.missing_values import column_means, with_gaps_filled


class Vectors(NamedTuple):
    """A column of vectors, parsed."""

    matrix: np.ndarray
    """rows × coordinates, with NaN for what is missing."""
    is_empty: bool
    """Whether no cell has a vector."""


class VectorEncoder(ColumnEncoder[Vectors]):
    """The numbers as they are, since scaling each coordinate would bend an embedding. A missing
    one is its coordinate's mean."""

    declared_by = "numeric"
    is_multivalued = True

    @classmethod
    def recognise(cls, column: ColumnProfile) -> str | None:
        if not column.holds_lists:
            return None
        return "dataset.numeric" if column.declared else "lists of numbers"

    def read(self, column: int) -> Vectors:
        lists = Lists.of(self.context.table, column)
        width = max(lists.usual_length, 1) if self.context.fitting else len(self.step["fill"])
        return Vectors(lists.vectors(width), is_empty=not len(lists.items))

    def fit(self, values: Vectors) -> None:
        self.step["fill"] = column_means(values.matrix)

    def transform(self, values: Vectors) -> Transformed:
        features = with_gaps_filled(values.matrix, self.step["fill"])
        return Transformed(features, IS_EMPTY if values.is_empty else "")

    def feature_names(self) -> list[str]:
        return [f"{self.name}[{i}]" for i in range(len(self.step["fill"]))]

    @classmethod
    def example(cls, step: Step) -> list[float]:
        return [1.0] * len(step["fill"])
