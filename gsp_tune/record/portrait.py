"""What a model goes by and how it sees the data, kept so that a report needs neither of them."""

from typing import NamedTuple

from pydantic import BaseModel

from gsp_tune.record.documents import Document

# A smaller difference would not show in a score that is printed in whole percent.
LEAST_FALL = 0.01


class Finding(BaseModel):
    """Columns that speak for a class, with what the model itself scores when they are removed."""

    columns: list[str]
    score: float
    without: float
    without_others: float
    """The score once as many other columns are removed in their place."""

    @classmethod
    def if_borne_out(
        cls, columns: list[str], score: float, without: float, without_others: float
    ) -> "Finding | None":
        """Returns None unless removing the columns costs more than removing the others does."""
        if without > min(score, without_others) - LEAST_FALL:
            return None
        return cls(columns=columns, score=score, without=without, without_others=without_others)


class Point(NamedTuple):
    """An item on the map. It has no id."""

    x: float
    y: float
    answer: int
    is_labelled: bool


class Portrait(Document):
    """A file in `portraits/`, which is named as its model's is."""

    kind = "portrait"
    classes: list[str]
    counts: list[int]
    """How many items are predicted to be of each class."""
    findings: list[Finding | None]
    """For each class, what speaks for it. The scores are means over its items."""
    points: list[Point]
